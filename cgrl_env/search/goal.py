"""What is wanted of a search. Only the goal ranks trials."""

import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cgrl_env.errors import InputError, require_count, require_known, require_weight
from cgrl_env.search.ranking import JointRanking, Ranking
from cgrl_env.search.trials import MAX_TRIALS, Trials

DIRECTIONS = ("minimize", "maximize")
MAX_OBJECTIVES = MAX_LIMITS = 32
_TYPICAL_BUDGET = 50  # a search with no budget acts as if it were half-way here

Objectives = str | Sequence[str] | Mapping[str, str]
"""A metric's name, a list of names, or each name with its direction."""


class Limit(NamedTuple):
    metric: str
    relation: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            metric, relation, bound = map(str.strip, re.split("(<=|>=)", text))
            if metric and math.isfinite(float(bound)):
                return cls(metric, relation, float(bound))
        except TypeError, ValueError:
            pass
        raise InputError(f"A limit reads as 'latency <= 20' or 'recall >= 0.9', not {text!r}.")

    def excess(self, value: float) -> float:
        return value - self.bound if self.relation == "<=" else self.bound - value

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound!r}".removesuffix(".0")


@dataclass(frozen=True)
class Goal:
    budget: int | None = None
    directions: tuple[str, ...] = ("minimize",)
    names: tuple[str, ...] = ()
    """The objectives' names among a trial's metrics. Empty if trials give plain numbers."""
    limits: tuple[Limit, ...] = ()
    cost_budget: float | None = None
    started: float | None = None
    """With this reading of `time.monotonic`, the cost budget is spent by the clock."""
    noisy: bool = False
    """Whether a configuration's value differs from one trial to the next."""

    def __post_init__(self) -> None:
        require_count("The number of objectives", len(self.directions), high=MAX_OBJECTIVES)
        require_count("The number of limits", len(self.limits), low=0, high=MAX_LIMITS)
        for direction in self.directions:
            require_known("direction", direction, DIRECTIONS)
        if self.budget is not None:
            require_count("budget", self.budget, high=MAX_TRIALS)
        if self.cost_budget is not None:
            require_weight("cost_budget", self.cost_budget)
        if self.noisy and self.has_several:
            raise InputError("noisy=True names one best configuration, so it takes one objective.")

    @classmethod
    def named(
        cls,
        objectives: Objectives | None,
        limits: str | Iterable[str] = (),
        direction: str = "minimize",
        **fields: Any,
    ) -> Self:
        """As users write it. `direction` is for the objectives that have none of their own."""
        parsed = tuple(dict.fromkeys(map(Limit.parse, _listed(limits))))
        if objectives is None:
            if parsed:
                raise InputError("With limits, name the metric to optimise: objectives='loss'.")
            return cls(directions=(direction,), **fields)
        names = tuple(_listed(objectives))
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InputError(f"objectives must be distinct names of metrics, not {objectives!r}.")
        own = objectives if isinstance(objectives, Mapping) else dict.fromkeys(names, direction)
        return cls(directions=tuple(own.values()), names=names, limits=parsed, **fields)

    @property
    def has_several(self) -> bool:
        return len(self.directions) > 1

    @property
    def signs(self) -> list[int]:
        """What turns each objective's value into a loss, and back."""
        return [1 if direction == "minimize" else -1 for direction in self.directions]

    @property
    def sign(self) -> int:
        """The first objective's."""
        return 1 if self.directions[0] == "minimize" else -1

    def loss(self, value: float) -> float:
        return self.sign * value if math.isfinite(value) else math.inf

    def rank(self, trials: Trials) -> Ranking:
        points, doubts, constraints = trials.points, trials.doubts, trials.constraints
        objectives = [
            Ranking(points, np.fmin(sign * trials.values(index), math.inf), doubts)
            for index, sign in enumerate(self.signs)
        ]
        is_joint = self.has_several or constraints
        return JointRanking(objectives, constraints) if is_joint else objectives[0]

    def cost_left(self, trials: Trials) -> float:
        if self.cost_budget is None:
            return math.inf
        spent = trials.spent if self.started is None else time.monotonic() - self.started
        return max(self.cost_budget - spent, 0.0)

    def progress(self, trials: Trials) -> float:
        """The share of the budget that the trials spend: the greater one, if there are two."""
        count = len(trials)
        by_count = min(count / self.budget, 1.0) if self.budget else 0.0
        if self.cost_budget is None:
            return by_count if self.budget else count / (count + _TYPICAL_BUDGET)
        return max(by_count, 1 - self.cost_left(trials) / (self.cost_budget or 1))

    def is_ending(self, progress: float, fraction: float) -> bool:
        """Whether `progress` lies in that last fraction of a budget, and not past its end."""
        return bool(self.budget or self.cost_budget) and 1 - fraction <= progress < 1


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
