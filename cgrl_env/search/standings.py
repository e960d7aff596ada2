"""Naming the best of the finished trials, or their front."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search.goal import Goal
from cgrl_env.search.noise import honest_best
from cgrl_env.search.trials import Reading, State, Trials
from cgrl_env.space import Config, Space


class Outcome(NamedTuple):
    config: Config
    metrics: dict[str, Any]
    """All that it returned, with each objective as the mean over its repeats."""


class Best(NamedTuple):
    config: Config
    value: float
    error: float
    """The value's standard error in a noisy search, and otherwise NaN."""
    metrics: dict[str, Any]


class Standings:
    """`describe` gives the configuration at a point."""

    def __init__(self, space: Space, goal: Goal, describe: Callable[[Floats], Config]) -> None:
        self.space, self.goal, self.trials = space, goal, Trials(len(space))
        self._describe = describe
        self._metrics: dict[int, dict[str, Any]] = {}

    def add(self, point: Floats, reading: Reading, metrics: Mapping[str, Any]) -> None:
        if reading.is_finite:
            self.trials.end(self.trials.start(point, None), State.FINISHED, reading)
            self._metrics[self.trials.rows[-1]] = dict(metrics)

    @property
    def names(self) -> tuple[str, ...]:
        """The objectives' names. Those that have none are called as in Optuna's tables."""
        several = tuple(f"values_{index}" for index in range(len(self.goal.directions)))
        return self.goal.names or (several if self.goal.has_several else ("value",))

    def front(self) -> list[Outcome]:
        """The configurations that meet every limit and that no other beats on all objectives."""
        rows = self.goal.rank(self.trials).front
        if self.goal.noisy and len(rows):
            best = self.best()
            return [Outcome(best.config, best.metrics)]
        return list(map(self._outcome, rows))

    def best(self) -> Best:
        """Raises unless there is one objective, and a trial that meets every limit."""
        if problem := self.shortfall():
            raise InputError(problem)
        ranking = self.goal.rank(self.trials)
        if self.goal.has_several:
            raise InputError(
                f"With {len(self.names)} objectives no one configuration is best. Choose among the "
                f"{len(ranking.front)} in `front`, each a `config` with its `metrics`, or keep one "
                "objective and put limits on the others."
            )
        row = ranking.front[0]
        value, error = float(self.trials.values()[row]), math.nan
        if self.goal.noisy:
            row, value, error = honest_best(self.space, self.goal, self.trials)
        config, metrics = self._outcome(row)
        return Best(config, value, error, metrics | {self.names[0]: value})

    def headline(self) -> str:
        """A few words on how the search stands."""
        rows = self.goal.rank(self.trials).front
        if self.goal.has_several:
            return f"front={len(rows)}"
        return f"best={self.trials.values()[rows[0]]:.6g}" if len(rows) else ""

    def shortfall(self) -> str | None:
        """Why the front is empty, if it is."""
        ranking = self.goal.rank(self.trials)
        if len(ranking.front):
            return None
        if (row := ranking.best) is None:
            return "No trial so far has a finite loss within the space."
        misses = [
            f"{name} by {excesses[row]:.6g}"
            for name, excesses in self.trials.constraints.items()
            if excesses[row] > 0
        ]
        return (
            f"None of the {len(self.trials)} finished trials meets every limit. The closest, "
            f"{self._outcome(row).config}, misses {' and '.join(misses)}."
        )

    def _outcome(self, row: int) -> Outcome:
        means = {name: float(self.trials.values(i)[row]) for i, name in enumerate(self.names)}
        return Outcome(self._describe(self.trials.points[row]), self._metrics[row] | means)
