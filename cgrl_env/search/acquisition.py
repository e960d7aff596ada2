"""One score for each candidate, and the local search that raises it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats, kernel
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.distance import SAME, nearest
from cgrl_env.search.pool import Pool, PoolBuilder

_KEPT = 4
_NEIGHBOURS = 64
_STEP_TOWARDS = 0.5  # on the scale of the targets
_STRICTNESS = 1.0

Score = Callable[[Floats], Floats]
"""From candidates to a number for each. Higher is better."""


class Acquisition(NamedTuple):
    """Scores a candidate as the sum of `terms`, plus `gamma` times its novelty."""

    terms: Sequence[Score]
    known: Floats
    """The points that are evaluated or pending."""
    distance_scales: Floats
    gamma: float

    def scores(self, candidates: Floats) -> Floats:
        """A known point scores minus infinity."""
        novelty = nearest(candidates, self.known, self.distance_scales)
        scores = self.gamma * novelty
        for term in self.terms:
            scores += term(candidates)
        scores[novelty <= SAME] = -np.inf
        return scores


def bound(beliefs: Beliefs, alpha: float, beta: float) -> Score:
    """`alpha * merit + beta * deviation`, as published."""

    def score(candidates: Floats) -> Floats:
        mean, deviation = beliefs.predict(candidates)
        return beta * deviation - alpha * mean

    return score


def improvement(beliefs: Beliefs, level: float, alpha: float, beta: float) -> Score:
    """The log of the expected improvement on `level`."""

    def score(candidates: Floats) -> Floats:
        mean, deviation = beliefs.predict(candidates)
        return log_improvement(alpha * (level - mean), beta * deviation)

    return score


def feasibility(beliefs: Beliefs) -> Score:
    """The log of the chance that a constraint's excess is at most 0.

    While that is far off, a step towards it will do.
    """
    level = max(beliefs.warp(np.zeros(1))[0], beliefs.targets.min() - _STEP_TOWARDS)

    def score(candidates: Floats) -> Floats:
        mean, deviation = beliefs.predict(candidates)
        return _STRICTNESS * _log_chance((level - mean) / (deviation + 1e-12))

    return score


def best_candidate(score: Score, pool: Pool, builder: PoolBuilder, refinements: int) -> Pool:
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


@kernel
def _log_chance(z: Floats) -> Floats:
    """The log of the standard normal distribution function. It never underflows."""
    logs = np.empty(len(z))
    for index, x in enumerate(z):
        if x > -20:
            logs[index] = math.log(math.erfc(-x / math.sqrt(2)) / 2)
        else:
            logs[index] = -x * x / 2 - math.log(-x * math.sqrt(2 * math.pi))
    return logs
