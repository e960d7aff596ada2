"""The usual step: a mixed pool around the center, and the surrogate's pick from it."""

import numpy as np

from cgrl_env.search.acquisition import (
    Acquisition,
    Score,
    best_candidate,
    bound,
    feasibility,
    improvement,
)
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.hypervolume import hypervolume_gain
from cgrl_env.search.noise import contenders
from cgrl_env.search.pool import Kind, PoolBuilder
from cgrl_env.search.region import Region
from cgrl_env.search.stages.stage import Proposal, Step

_ELITES, _FRONT_ELITES = 5, 12
_DRAWS = 64
_STOPPING_BOOST = 1.0  # of the weight of the deviation, if all trials were stopped
_FAILURE = "cgrl:failure"
_PENDING_MARGIN = 1.5  # a model of few trials is too sure of itself, and would crowd one spot


class Screening:
    def is_due(self, step: Step) -> bool:
        return step.can_screen

    def propose(self, step: Step) -> Proposal | None:
        return screen(step, step.region, step.progress, step.is_advised)


def screen(step: Step, region: Region | None, progress: float, follow: bool) -> Proposal | None:
    """The best new candidate in `region`, around the step's center if that is to be followed."""
    settings, ranking, beliefs = step.settings, step.ranking, step.beliefs
    rows = step.rows_inside(region) if region else ranking.order
    rows = rows if len(rows) else ranking.order
    if step.goal.has_several and len(ranking.front):
        on_front = ranking.losses[rows] == ranking.losses[rows[0]]
        rows = step.rng.permutation(rows[on_front])[:_FRONT_ELITES]
    else:
        rows = rows[:_ELITES]
    elites = ranking.points[rows]
    builder = PoolBuilder(step.space, region, step.stream)
    if beliefs is None:
        pool = builder.around(step.center, elites, settings.pool_size)
        return step.first_new(pool.take(step.rng.permutation(len(pool.kinds))))
    beta = settings.beta_start + progress * (settings.beta_end - settings.beta_start)
    # Where poor trials are stopped, exploring costs less. The published bound keeps its schedule.
    if ranking.doubts is not None and settings.acquisition != "bound":
        beta *= 1 + _STOPPING_BOOST * np.count_nonzero(ranking.doubts) / len(ranking.doubts)
    center, terms, excesses = elites[0], [], dict(ranking.constraints)
    if step.goal.has_several:
        terms += [_front_gain(step, rows[0], beta)] if len(ranking.front) else []
        # As the worst of every objective, a chance failure would bend all their models.
        if (has_failed := np.isinf(ranking.losses)).any():
            excesses[_FAILURE] = np.where(has_failed, 1.0, -1.0)
    else:
        beliefs.update(ranking.objectives[0], step.pending, focus=rows[0])
        center = step.center if follow and not _misleads(step, beliefs) else center
        terms += [_gain(step, beliefs, rows[0], beta)] if len(ranking.front) else []
    for name, excess in excesses.items():
        terms.append(feasibility(step.joint.about(name, excess, ranking, step.pending, rows[0])))
    terms += [step.thrift] if step.thrift else []
    acquisition = Acquisition(terms, step.known, step.space.distance_scales, settings.gamma)
    pool = builder.around(center, elites, settings.pool_size)
    best = best_candidate(acquisition.scores, pool, builder, settings.refinements)
    if not len(best.kinds):
        return None
    step.center = center
    return Proposal(best.points[0], Kind(best.kinds[0]))


def _front_gain(step: Step, focus: int, beta: float) -> Score:
    ranking, pending = step.ranking, step.pending
    columns = (np.where(np.isinf(o.losses), np.nan, o.losses) for o in ranking.objectives)
    beliefs = [step.joint.about(*column, ranking, pending, focus) for column in enumerate(columns)]
    draws = step.space.legalise(step.rng.random((_DRAWS, len(step.space)))).points
    return hypervolume_gain(beliefs, ranking, pending, draws, beta, step.rng)


def _gain(step: Step, beliefs: Beliefs, row: int, beta: float) -> Score:
    """What a candidate promises over the ranking's `row`."""
    settings, ranking, pending = step.settings, step.ranking, step.pending
    if settings.acquisition == "bound":
        return bound(beliefs, settings.alpha, beta)
    level = beliefs.targets[row]
    if step.goal.noisy:  # the lowest value was partly luck
        level = max(level, contenders(ranking, step.trials, beliefs)[1].min())
    if len(pending):
        # A gain that a pending trial is expected to make is no longer there to be had.
        if not ranking.constraints:
            level = min(level, beliefs.predict(pending)[0].min())
        level -= _PENDING_MARGIN / len(ranking.points)
    return improvement(beliefs, level, settings.alpha, beta)


def _misleads(step: Step, beliefs: Beliefs) -> bool:
    """Whether a trained policy points where the losses so far promise less than the median."""
    if step.settings.center != "policy":
        return False
    if step.ranking.constraints:
        return True  # it was trained with no limit
    median = beliefs.targets[step.ranking.order[len(step.ranking.order) // 2]]
    return beliefs.predict(step.space.legalise(step.center[None]).points)[0][0] > median
