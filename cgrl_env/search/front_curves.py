"""Stopping a trial by its distance from the front of those that finished."""

from collections.abc import Mapping, Sequence

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.goal import Goal

Curve = Mapping[int, Sequence[float]]
"""The objectives' values at each step."""

_ENOUGH_TRIALS = 3
_MARGIN = 0.8  # in ranks as a share of the trials, at a curve's start
_MAX_CURVES = 256


class FrontCurves:
    """The curves of finished trials that met every limit. Only ranks count, so no unit does."""

    def __init__(self, goal: Goal) -> None:
        self._signs = np.array(goal.signs)
        self._steps: list[Floats] = []
        self._losses: list[Floats] = []

    def add(self, curve: Curve) -> None:
        if curve:
            steps = sorted(curve)
            self._steps.append(np.array(steps, float))
            self._losses.append(self._signs * np.array([curve[step] for step in steps], float))
            del self._steps[:-_MAX_CURVES], self._losses[:-_MAX_CURVES]

    def is_hopeless(self, step: int, values: Sequence[float]) -> bool:
        """Whether a finished trial was ahead on every objective by more than is likely to change.

        The margin shrinks as the curve nears its end. At the end nothing is left to save.
        """
        early, _ = self._at(step)
        if len(early) < _ENOUGH_TRIALS:
            return False
        done = step / np.median([steps[-1] for steps in self._steps])
        losses = np.nan_to_num(self._signs * values, nan=np.inf)
        ranks = (early[:, None] > early).mean(axis=1)
        distance = ((losses > early).mean(axis=0) - ranks).min(axis=1).max()
        return bool(done < 1 and distance > _MARGIN * (1 - done**0.5) ** 2)

    def estimate(self, step: int, values: Sequence[float]) -> tuple[float, ...]:
        """For each objective, the final value of the trial that ranked as this one does."""
        early, final = (np.sort(losses, axis=0).T for losses in self._at(step))
        pairs = zip(self._signs * values, early, final, self._signs, strict=True)
        return tuple(float(sign * np.interp(loss, then, end)) for loss, then, end, sign in pairs)

    def _at(self, step: int) -> tuple[Floats, Floats]:
        """The losses at `step` and at the end, of the curves that had begun by then."""
        pairs = [
            (losses[steps.searchsorted(step, "right") - 1], losses[-1])
            for steps, losses in zip(self._steps, self._losses, strict=True)
            if steps[0] <= step
        ]
        both = np.array(pairs).reshape(-1, 2, len(self._signs))
        both = both[np.isfinite(both).all(axis=(1, 2))]
        return both[:, 0], both[:, 1]
