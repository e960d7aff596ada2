"""One score for each candidate, and the local search that raises it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats, kernel
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.distance import SAME, nearest
from cgrl_env.search.pool import Pool, PoolBuilder

_KEPT = 4
_NEIGHBOURS = 64


class Acquisition(NamedTuple):
    """Scores a candidate as `alpha * merit + beta * deviation + gamma * novelty`.

    With a `level`, the first two give way to the log of the expected improvement on it.
    """

    beliefs: Beliefs
    known: Floats
    """The points that are evaluated or pending."""
    distance_scales: Floats
    alpha: float
    beta: float
    gamma: float
    level: float | None = None

    def scores(self, candidates: Floats) -> Floats:
        """Higher is better. A known point scores minus infinity."""
        mean, deviation = self.beliefs.predict(candidates)
        novelty = nearest(candidates, self.known, self.distance_scales)
        if self.level is None:
            scores = self.beta * deviation - self.alpha * mean
        else:
            scores = log_improvement(self.alpha * (self.level - mean), self.beta * deviation)
        scores += self.gamma * novelty
        scores[novelty <= SAME] = -np.inf
        return scores


def best_candidate(
    score: Callable[[Floats], Floats], pool: Pool, builder: PoolBuilder, refinements: int
) -> Pool:
    """The best after some rounds of local search; empty if all score minus infinity."""
    scores = score(pool.points)
    for refinement in range(refinements if len(scores) else 0):
        kept = (-scores).argsort(kind="stable")[:_KEPT]
        leaders = pool.take(kept)
        neighbours = builder.neighbours(leaders, _NEIGHBOURS, refinement / max(refinements - 1, 1))
        pool = leaders.join(neighbours)
        scores = np.concatenate([scores[kept], score(neighbours.points)])
    if not len(scores) or scores.max() == -np.inf:
        return pool.take(slice(0))
    return pool.take([scores.argmax()])


@kernel
def log_improvement(gains: Floats, deviations: Floats) -> Floats:
    """The log of the mean of max(gain, 0), for normal gains. It never underflows."""
    scores = np.empty(len(gains))
    for index in range(len(gains)):
        deviation = deviations[index] + 1e-12
        z = gains[index] / deviation
        if z > -20:
            density, chance = math.exp(-z * z / 2), math.erfc(-z / math.sqrt(2)) / 2
            scores[index] = math.log(deviation * (density / math.sqrt(2 * math.pi) + z * chance))
        else:
            scores[index] = math.log(deviation / (math.sqrt(2 * math.pi) * (z * z + 3))) - z * z / 2
    return scores
