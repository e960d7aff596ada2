"""What is wanted of a search. Only the goal ranks trials and names the best."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgrl_env.errors import require_count, require_known
from cgrl_env.jit import Floats
from cgrl_env.search.trials import MAX_TRIALS, Trials

DIRECTIONS = ("minimize", "maximize")
_TYPICAL_BUDGET = 50  # a search with no budget acts as if it were half-way here


class Ranking:
    """The distinct points of some trials, by their mean loss."""

    def __init__(self, points: Floats, losses: Floats) -> None:
        self.points, self.losses = points, losses
        """A failure's loss is +inf."""
        order = losses.argsort(kind="stable")
        self._sorted = losses[order]
        self.order = order[: self._sorted.searchsorted(math.inf)]
        """The rows that didn't fail, best first. Of equals, the earliest is first."""
        self.best_loss = float(self._sorted[0]) if len(losses) else math.inf

    @property
    def best(self) -> int | None:
        return int(self.order[0]) if len(self.order) else None

    @cached_property
    def ranks(self) -> Floats:
        """For each row, the share of successes that are better, ties counting half."""
        ordered = self._sorted[: len(self.order)]
        places = ordered.searchsorted(self.losses) + ordered.searchsorted(self.losses, "right")
        return places / (2 * max(len(ordered), 1))


@dataclass(frozen=True)
class Goal:
    budget: int | None = None
    direction: str = "minimize"

    def __post_init__(self) -> None:
        require_known("direction", self.direction, DIRECTIONS)
        if self.budget is not None:
            require_count("budget", self.budget, high=MAX_TRIALS)

    @property
    def sign(self) -> int:
        """What turns a value into a loss, and back."""
        return 1 if self.direction == "minimize" else -1

    def loss(self, value: float) -> float:
        return self.sign * value if math.isfinite(value) else math.inf

    def rank(self, trials: Trials) -> Ranking:
        return Ranking(trials.points, np.fmin(self.sign * trials.values, math.inf))

    def progress(self, trials: int) -> float:
        """The share of the budget that so many trials spend."""
        if self.budget is None:
            return trials / (trials + _TYPICAL_BUDGET)
        return min(trials / self.budget, 1.0)
