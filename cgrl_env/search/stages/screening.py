"""The usual step: a mixed pool around the center, and the surrogate's pick from it."""

from cgrl_env.search.acquisition import Acquisition, best_candidate
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.pool import Kind, PoolBuilder
from cgrl_env.search.region import Region
from cgrl_env.search.stages.stage import Proposal, Step

_ELITES = 5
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
    rows = (rows if len(rows) else ranking.order)[:_ELITES]
    elites = ranking.points[rows]
    builder = PoolBuilder(step.space, region, step.stream)
    if beliefs is None:
        pool = builder.around(step.center, elites, settings.pool_size)
        return step.first_new(pool.take(step.rng.permutation(len(pool.kinds))))
    pending = step.known[len(ranking.points) :]
    beliefs.update(ranking, pending, focus=rows[0])
    center = step.center if follow and not _misleads(step, beliefs) else elites[0]
    beta = settings.beta_start + progress * (settings.beta_end - settings.beta_start)
    level = beliefs.targets[rows[0]] if settings.acquisition == "improvement" else None
    if level is not None and len(pending):
        # A gain that a pending trial is expected to make is no longer there to be had.
        level = min(level, beliefs.predict(pending)[0].min())
        level -= _PENDING_MARGIN / len(ranking.points)
    weights = settings.alpha, beta, settings.gamma
    acquisition = Acquisition(beliefs, step.known, step.space.distance_scales, *weights, level)
    pool = builder.around(center, elites, settings.pool_size)
    best = best_candidate(acquisition.scores, pool, builder, settings.refinements)
    if not len(best.kinds):
        return None
    step.center = center
    return Proposal(best.points[0], Kind(best.kinds[0]))


def _misleads(step: Step, beliefs: Beliefs) -> bool:
    """Whether a trained policy points where the losses so far promise less than the median."""
    if step.settings.center != "policy":
        return False
    median = beliefs.targets[step.ranking.order[len(step.ranking.order) // 2]]
    return beliefs.predict(step.space.legalise(step.center[None]).points)[0][0] > median
