"""What happened: the trials of one search."""

import enum
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search.pool import Kind

MAX_TRIALS = 100_000
_LEAST_DOUBT = 1e-6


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


class Reading(NamedTuple):
    """What a trial came to."""

    values: tuple[float, ...]
    """One for each objective."""
    constraints: Mapping[str, float] = {}
    """By how much each limit is exceeded. At 0 or below, it holds."""

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.values))


@dataclass(eq=False, slots=True)
class Trial:
    id: int
    point: Floats
    origin: Kind | None = None
    """The kind of candidate that it was; None if it came from outside."""
    state: State = State.PENDING
    measurements: list[Measurement] = field(default_factory=list)
    value: float = math.nan
    """The first objective's final value, or its estimate for a stopped trial. NaN for none."""
    reading: Reading | None = None
    """That value with all the others. None if there is none."""
    doubt: float = 0.0
    """The variance of an estimate's error, as a share of the variance of all final values."""
    cost: float | None = None


class Means:
    """For each row, the mean of the numbers that it was given. NaN if it was given none."""

    def __init__(self) -> None:
        self._means, self._counts = np.full(64, math.nan), [0] * 64

    def add(self, row: int, number: float) -> None:
        self._reserve(row + 1)
        count = self._counts[row] = self._counts[row] + 1
        earlier = self._means[row] * ((count - 1) / count) if count > 1 else 0.0
        self._means[row] = earlier + number / count

    def first(self, rows: int) -> Floats:
        self._reserve(rows)
        return self._means[:rows]

    def _reserve(self, rows: int) -> None:
        while rows > len(self._counts):
            self._means = np.append(self._means, np.full(len(self._counts), math.nan))
            self._counts += [0] * len(self._counts)


class Trials:
    """Trials that ended are also kept as arrays, with one row for each distinct point."""

    def __init__(self, dimensions: int) -> None:
        self.pending: dict[int, Trial] = {}
        self.ended: list[Trial] = []
        self.rows: list[int] = []
        """The row of each trial in `ended`."""
        self.spent = 0.0
        """The sum of their costs."""
        self._points = np.zeros((64, dimensions))
        self._values: dict[int, Means] = defaultdict(Means)
        self._constraints: dict[str, Means] = defaultdict(Means)
        self._costs = Means()
        self._doubts: Means | None = None
        self._row_of: dict[bytes, int] = {}
        self._started = 0

    def __len__(self) -> int:
        return len(self.ended) + len(self.pending)

    @property
    def points(self) -> Floats:
        return self._points[: len(self._row_of)]

    def values(self, objective: int = 0) -> Floats:
        """Each point's mean over its repeats; NaN if none of them has a value."""
        return self._values[objective].first(len(self._row_of))

    @property
    def constraints(self) -> dict[str, Floats]:
        return {name: means.first(len(self._row_of)) for name, means in self._constraints.items()}

    @property
    def costs(self) -> Floats:
        """What it costs to finish a trial at each point; NaN if that isn't known."""
        return self._costs.first(len(self._row_of))

    @property
    def doubts(self) -> Floats | None:
        """0 for a point that wasn't stopped. None if no point was."""
        return np.nan_to_num(self._doubts.first(len(self._row_of))) if self._doubts else None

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

    def end(self, trial: Trial, state: State, reading: Reading | float) -> None:
        """A reading in which any value isn't finite counts as none."""
        reading = reading if isinstance(reading, Reading) else Reading((reading,))
        del self.pending[trial.id]
        trial.state = state
        row = self._row_of.setdefault(trial.point.tobytes(), len(self._row_of))
        if row == len(self._points):
            self._points = np.concatenate([self._points, np.zeros_like(self._points)])
        self._points[row] = trial.point
        self.ended.append(trial)
        self.rows.append(row)
        self.spent += trial.cost or 0.0
        if not reading.is_finite:
            return
        trial.value, trial.reading = reading.values[0], reading
        for objective, value in enumerate(reading.values):
            self._values[objective].add(row, value)
        for name, excess in reading.constraints.items():
            self._constraints[name].add(row, excess)
        if state is State.STOPPED:
            self._doubts = self._doubts or Means()
            self._doubts.add(row, max(trial.doubt, _LEAST_DOUBT))
        elif trial.cost is not None:
            self._costs.add(row, trial.cost)
