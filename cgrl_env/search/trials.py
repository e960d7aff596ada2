"""What happened: the trials of one search."""

import enum
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search.pool import Kind

MAX_TRIALS = 100_000


class State(enum.Enum):
    PENDING = enum.auto()
    FINISHED = enum.auto()
    FAILED = enum.auto()
    STOPPED = enum.auto()
    """Ended early, by a pruner or a scheduler."""


class Measurement(NamedTuple):
    """What a running trial reported after `fidelity` steps."""

    fidelity: float
    value: float


@dataclass(eq=False, slots=True)
class Trial:
    id: int
    point: Floats
    origin: Kind | None = None
    """The kind of candidate that it was; None if it came from outside."""
    state: State = State.PENDING
    measurements: list[Measurement] = field(default_factory=list)
    value: float = math.nan
    """The final value, or an estimate of it for a stopped trial. NaN if there is none."""


class Trials:
    """Trials that ended are also kept as arrays, with one row for each distinct point."""

    def __init__(self, dimensions: int) -> None:
        self.pending: dict[int, Trial] = {}
        self.ended: list[Trial] = []
        self.rows: list[int] = []
        """The row of each trial in `ended`."""
        self._points, self._values = np.zeros((64, dimensions)), np.zeros(64)
        self._row_of: dict[bytes, int] = {}
        self._successes: list[int] = []
        self._started = 0

    def __len__(self) -> int:
        return len(self.ended) + len(self.pending)

    @property
    def points(self) -> Floats:
        return self._points[: len(self._row_of)]

    @property
    def values(self) -> Floats:
        """Each point's mean over its repeats; NaN if none of them has a value."""
        return self._values[: len(self._row_of)]

    @property
    def known_points(self) -> Floats:
        """`points`, and then those of the pending trials."""
        pending = [trial.point for trial in self.pending.values()]
        return np.vstack([self.points, *pending]) if pending else self.points

    def start(self, point: Floats, origin: Kind | None) -> Trial:
        if len(self) >= MAX_TRIALS:
            raise InputError(f"A search can hold at most {MAX_TRIALS:,} trials.")
        trial = self.pending[self._started] = Trial(self._started, point, origin)
        self._started += 1
        return trial

    def end(self, trial: Trial, state: State, value: float) -> None:
        del self.pending[trial.id]
        trial.state, trial.value = state, value if math.isfinite(value) else math.nan
        row = self._row_of.setdefault(trial.point.tobytes(), len(self._row_of))
        if row == len(self._successes):
            if row == len(self._values):
                self._points = np.concatenate([self._points, np.zeros_like(self._points)])
                self._values = np.concatenate([self._values, np.zeros_like(self._values)])
            self._points[row], self._values[row] = trial.point, math.nan
            self._successes.append(0)
        if math.isfinite(value):
            count = self._successes[row] = self._successes[row] + 1
            earlier = self._values[row] * ((count - 1) / count) if count > 1 else 0.0
            self._values[row] = earlier + value / count
        self.ended.append(trial)
        self.rows.append(row)
