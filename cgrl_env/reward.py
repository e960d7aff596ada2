"""The process-aware reward: five terms on the utility of each loss."""

import math
from dataclasses import dataclass, fields
from typing import Any

from cgrl_env.errors import require_known, require_weight
from cgrl_env.search.ranking import Ranking
from cgrl_env.tasks import Scale

_FLOOR, _CEILING = 3.0, 300.0  # the regrets below and above which utility flattens


@dataclass(frozen=True)
class RewardWeights:
    """With `progress` equal to `degradation`, and `stagnation` at most `improvement`, an episode
    whose loss is no higher at any step never earns less in total."""

    improvement: float = 1.0
    progress: float = 0.1
    near_best: float = 0.05
    degradation: float = 0.1
    stagnation: float = 0.02

    def __post_init__(self) -> None:
        for name, weight in vars(self).items():
            require_weight(f"The reward weight {name}", weight)


TERMS = tuple(field.name for field in fields(RewardWeights))


def reward_weights(**changes: Any) -> RewardWeights:
    for name in changes:
        require_known("reward term", name, TERMS)
    return RewardWeights(**changes)


def utility(loss: float, scale: Scale) -> float:
    """Minus the log of the regret, from 0 (a failure, or far worse than random) to 1 (the best)."""
    regret = min(max(scale.regret(loss), 0.0), _CEILING) if math.isfinite(loss) else _CEILING
    return math.log((_CEILING + _FLOOR) / (regret + _FLOOR)) / math.log(_CEILING / _FLOOR + 1)


def running_scale(ranking: Ranking) -> Scale:
    """A reference from the run's own losses, which assumes some room below the best of them."""
    losses = ranking.losses[ranking.order]
    if not len(losses):
        return Scale(0.0, 1.0)
    best, median = float(losses[0]), float(losses[len(losses) // 2])
    return Scale(best - 0.1 * (median - best), median)


class Reward:
    """The reward of one episode."""

    def __init__(self, weights: RewardWeights, budget: int) -> None:
        self._weights = weights
        self._budget = self._remaining = budget
        self._best_loss = self._last_loss = math.inf

    def terms(self, loss: float, scale: Scale) -> dict[str, float]:
        """The weighted terms for the next loss. Their sum is the reward."""
        now, last, earlier_best = (
            utility(value, scale) for value in (loss, self._last_loss, self._best_loss)
        )
        best = max(now, earlier_best)
        gap, earlier_gap = 1 - best, 1 - earlier_best
        raw = (
            # A new best counts for each step that it will stand, so an early one is worth more.
            (best - earlier_best) * self._remaining,
            max(now - last, 0.0),
            # Scaled by the level reached: staying near a poor best earns little.
            best * math.exp(now - best),
            min(now - last, 0.0),
            # The gap that is left, by the share of it that this step failed to close.
            -gap * gap / earlier_gap if gap > 0 else 0.0,
        )
        self._remaining -= 1
        self._last_loss = loss
        self._best_loss = loss if now > earlier_best else self._best_loss
        weights = vars(self._weights).items()
        return {n: w * term / self._budget for (n, w), term in zip(weights, raw, strict=True)}
