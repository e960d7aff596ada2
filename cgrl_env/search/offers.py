"""The centers that a search offers to a policy, with what it believes of each."""

from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.acquisition import log_improvement
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.distance import SAME, nearest
from cgrl_env.search.draws import new_stream
from cgrl_env.search.pool import PoolBuilder
from cgrl_env.search.search import Search
from cgrl_env.search.winners import Winners

OFFERS = ("usual", "safe", "bold", "winner", "like winner")
"""What the search would pick by itself; the same with less and with more weight on the deviation;
the past winner that adds most on all past tasks; and that on the tasks which are like this one."""
FEATURES, SCALARS = 5, 6
_DEVIATION_FACTORS = np.array([1.0, 0.25, 2.5])
_SCREENED = len(_DEVIATION_FACTORS)
_ENOUGH_TO_COMPARE, _ENOUGH_TO_MODEL = 2, 3
_ELITES, _NEIGHBOURS = 5, 96
_LEADERS = (4, 2, 2)  # how many candidates of each screened offer are refined


class Offers(NamedTuple):
    """All numbers are in [-1, 1], and 0 where nothing is known."""

    points: Floats
    """A row for each of `OFFERS`. One that can't be made repeats the first."""
    features: Floats
    """For each: whether it could be made, its mean against the incumbent's, its deviation, its
    expected improvement, and its distance to the nearest trial."""
    scalars: Floats
    """The chance that the prior holds, and the surrogate's noise. Then, on all past tasks and on
    the like ones, the regret that the tried winners leave and the share that the offer removes."""


def make_offers(search: Search, winners: Winners | None) -> Offers:
    """This fits the surrogate, and the step that follows uses that fit."""
    ranking, known = search.ranking.objectives[0], search.trials.known_points
    scales = search.space.distance_scales
    points = np.zeros((len(OFFERS), len(search.space)))
    features, scalars = np.zeros((len(OFFERS), FEATURES)), np.zeros(SCALARS)
    ended = len(search.trials.ended)
    beliefs = search.beliefs if ended >= _ENOUGH_TO_COMPARE and ranking.best is not None else None
    screened = points[:0]
    if beliefs:
        beliefs.update(ranking, known[len(ranking.points) :], ranking.order[0], keep=True)
        screened = _screened(search, beliefs)
    if len(screened) and ended >= _ENOUGH_TO_MODEL:
        points[:] = screened[0]
    else:
        last_center = search.last_center
        points[:] = search.propose().point
        search.last_center = last_center
    features[0, 0] = 1
    if len(screened):
        points[1:_SCREENED], features[1:_SCREENED, 0] = screened[1:], 1
    if winners:
        own, rows = winners.tried(known, scales)
        tasks = winners.regrets.shape[1]
        weightings = np.full(tasks, 1 / tasks), winners.likeness(ranking, own, rows)
        for index, weights in enumerate(weightings):
            row, before, after = winners.next(own, weights)
            if row is not None:
                points[_SCREENED + index], features[_SCREENED + index, 0] = winners.points[row], 1
                left = 1 + np.log10(max(before, 0) + 1e-3) / 1.5
                scalars[2 + 2 * index :][:2] = left, 1 - after / before if before > 0 else 0
    if len(known):
        features[:, 4] = np.tanh(nearest(points, known, scales))
    if beliefs:
        mean, deviation = beliefs.predict(points)
        gains = beliefs.targets[ranking.order[0]] - mean
        features[:, 1], features[:, 2] = np.tanh(gains), np.tanh(deviation)
        features[:, 3] = np.tanh(1 + log_improvement(gains, deviation) / 3)
        if hypotheses := beliefs.hypotheses:
            scalars[0] = 1 - hypotheses.chances[0]
            scalars[1] = np.tanh(1 + np.log(hypotheses.chosen.noise) / 5)
    return Offers(points, features, scalars.clip(-1, 1))


def _screened(search: Search, beliefs: Beliefs) -> Floats:
    """The best new candidate for each weight of the deviation; none if no candidate is new.

    They share one pool and one local search, so the three cost little more than one.
    """
    settings, known = search.settings, search.trials.known_points
    ranking = search.ranking.objectives[0]
    beta = settings.beta_start + search.progress * (settings.beta_end - settings.beta_start)
    level = beliefs.targets[ranking.order[0]]

    def score(candidates: Floats) -> Floats:
        mean, deviation = beliefs.predict(candidates)
        scores = [log_improvement(level - mean, f * beta * deviation) for f in _DEVIATION_FACTORS]
        is_new = nearest(candidates, known, search.space.distance_scales) > SAME
        return np.where(is_new, scores, -np.inf)

    stream = new_stream(np.random.default_rng(search.random_point().view(np.uint64)))
    builder = PoolBuilder(search.space, None, stream)
    elites = ranking.points[ranking.order[:_ELITES]]
    pool = builder.around(elites[0], elites, settings.pool_size)
    if not len(pool.kinds):
        return pool.points
    # After the opening, the step itself refines whichever center it is given.
    rounds = settings.refinements if len(search.trials) < settings.initial_design else 0
    scores = score(pool.points)
    for refinement in range(rounds):
        ranked = (-scores).argsort(axis=1, kind="stable")
        kept = np.concatenate([row[:count] for row, count in zip(ranked, _LEADERS, strict=True)])
        leaders = pool.take(kept)
        neighbours = builder.neighbours(leaders, _NEIGHBOURS, refinement / max(rounds - 1, 1))
        pool = leaders.join(neighbours)
        scores = np.hstack([scores[:, kept], score(neighbours.points)])
    return pool.points[scores.argmax(axis=1)] if scores.max() > -np.inf else pool.points[:0]
