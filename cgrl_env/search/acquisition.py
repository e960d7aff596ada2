"""One score for each candidate, and the local search that raises it."""

from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.distance import SAME, nearest
from cgrl_env.search.pool import Pool, PoolBuilder

_KEPT = 4
_NEIGHBOURS = 64


class Acquisition(NamedTuple):
    """Scores a candidate as `alpha * merit + beta * deviation + gamma * novelty`."""

    beliefs: Beliefs
    known: Floats
    """The points that are evaluated or pending."""
    distance_scales: Floats
    alpha: float
    beta: float
    gamma: float

    def scores(self, candidates: Floats) -> Floats:
        """Higher is better. A known point scores minus infinity."""
        mean, deviation = self.beliefs.predict(candidates)
        novelty = nearest(candidates, self.known, self.distance_scales)
        scores = self.beta * deviation - self.alpha * mean + self.gamma * novelty
        scores[novelty <= SAME] = -np.inf
        return scores

    def best(self, pool: Pool, builder: PoolBuilder, refinements: int) -> Pool:
        """The best new candidate after some rounds of local search; empty if none is new."""
        scores = self.scores(pool.points)
        for _ in range(refinements if len(scores) else 0):
            kept = (-scores).argsort(kind="stable")[:_KEPT]
            leaders = pool.take(kept)
            neighbours = builder.neighbours(leaders, _NEIGHBOURS)
            pool = leaders.join(neighbours)
            scores = np.concatenate([scores[kept], self.scores(neighbours.points)])
        if not len(scores) or scores.max() == -np.inf:
            return pool.take(slice(0))
        return pool.take([scores.argmax()])
