"""A common axis for curves that report at different steps.

A *position* is a step counted from 1, in units of the study's reporting interval. The *rungs* are
the positions at which trials are compared: 1 to 8, and then four to each doubling.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats, exact_kernel

RUNGS = np.array([1, 2, 3, *(m * 2**power for power in range(30) for m in (4, 5, 6, 7))], float)
POSITION, LOWEST, LATEST, RUNG = range(4)
"""The columns of a report. `RUNG` is the highest that it has reached, or -1."""
_LARGEST = 1e300  # so that differences don't overflow


class Axis(NamedTuple):
    first: float
    unit: float

    @classmethod
    def of(cls, steps: Sequence[float] | Floats) -> Axis:
        """From one trial's steps, in order. They may count from 0, from 1 or from a checkpoint."""
        first = float(steps[0])
        gap = float(steps[1]) - first if len(steps) > 1 else max(first, 1.0)
        return cls(first, min(first, gap) if first > 0 else gap)

    def positions(self, steps: Floats) -> Floats:
        # Rounding keeps a fractional unit from leaving a report just short of its rung.
        return ((steps - self.first) / self.unit + 1).round(9)


@exact_kernel
def climb(positions: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """A curve's finite reports, and its lowest loss so far at each rung.

    Between reports that is interpolated. It is NaN before the first, and stays level after the
    last.
    """
    reports, lows = np.empty((len(losses), 4)), np.full(len(RUNGS), np.nan)
    count, rung, lowest, before = 0, 0, math.inf, 0.0
    for index, position in enumerate(positions):
        if not math.isfinite(losses[index]):
            continue
        latest = min(max(losses[index], -_LARGEST), _LARGEST)
        earlier, lowest = lowest, min(lowest, latest)
        while rung < len(RUNGS) and RUNGS[rung] <= position:
            if RUNGS[rung] == position:
                lows[rung] = lowest
            elif before > 0:
                share = math.log(RUNGS[rung] / before) / math.log(position / before)
                lows[rung] = earlier + share * (lowest - earlier)
            rung += 1
        reports[count] = position, lowest, latest, rung - 1.0
        count, before = count + 1, position
    lows[rung:] = lowest
    return reports[:count], lows
