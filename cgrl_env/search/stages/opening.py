"""The first points of a search, before there is anything to model."""

from collections.abc import Sequence

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.acquisition import best_candidate
from cgrl_env.search.distance import SAME, nearest
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.pool import Kind, Pool, PoolBuilder
from cgrl_env.search.region import Region
from cgrl_env.search.stages.stage import Proposal, Step

_DRAWS = 64
_CONTENDERS = 10  # with more, the farthest would always be a corner
_PORTFOLIO_REFINEMENTS = 4
_DESIGN_THRIFT, _PORTFOLIO_THRIFT = 0.5, 0.4  # what cost counts for, beside distance and regret


class CenterItself:
    """A trained policy's first centers are evaluated as they are. So is any, with no pool."""

    def is_due(self, step: Step) -> bool:
        is_trained = step.is_advised and step.settings.center == "policy"
        return step.settings.pool_size == 1 or (step.is_opening and is_trained)

    def propose(self, step: Step) -> Proposal | None:
        builder = PoolBuilder(step.space, step.region, step.stream)
        return step.first_new(builder.around(step.center, step.known[:0], 1))


class InitialDesign:
    """Random points of the least visited branches, each far from the known ones.

    The very first point has its numbers at the middle of their ranges.
    """

    def is_due(self, step: Step) -> bool:
        return not step.can_screen

    def is_first(self, step: Step) -> bool:
        return not len(step.known)

    def propose(self, step: Step) -> Proposal | None:
        space, known, region = step.space, step.known, step.region
        draws = step.rng.random((_DRAWS, len(space)))
        reach = 0.0 if self.is_first(step) else step.settings.design_reach
        numeric = ~space.categorical & ~(space.has_children & (space.levels > 0) & bool(reach))
        if reach < 1:
            draws[:, numeric] = 0.5 + reach * (draws[:, numeric] - 0.5)
        if region:
            draws = region.low + draws * (region.high - region.low)
        points, active, allowed = space.legalise(draws)
        points, active = points[allowed], active[allowed]
        visits = space.legalise(known).active.sum(axis=0)
        rarity = (active / (1 + visits) ** 2).sum(axis=1) / active.sum(axis=1)
        points = points[rarity >= 0.95 * rarity.max(initial=0)][:_CONTENDERS]
        merits = nearest(points, known, space.distance_scales)
        if step.thrift:
            merits = np.log(merits.clip(SAME, 1e9)) + _DESIGN_THRIFT * step.thrift(points)
        order = np.argsort(-merits, kind="stable")
        return step.first_new(Pool(points[order], np.full(len(points), Kind.RANDOM)))


class Controls(InitialDesign):
    """An advised opening lies in one kind of place, so alone it can't show that it misleads."""

    def is_first(self, step: Step) -> bool:
        return len(step.trials) == step.settings.initial_design

    def is_due(self, step: Step) -> bool:
        opening = step.settings.initial_design
        if not opening < len(step.trials) < opening + step.settings.controls:
            return self.is_first(step)
        losses = {trial.id: step.goal.loss(trial.value) for trial in step.trials.ended}
        *advised, control = sorted([*losses, *step.trials.pending])[: opening + 1]
        return losses.get(control, np.inf) < min(losses.get(i, np.inf) for i in advised)


class Portfolio:
    """The point that adds most, on a prior's tasks, to the points so far.

    The initial design picks the branch, and the values of whatever the prior doesn't know.
    """

    def __init__(self, priors: Sequence[PriorView]) -> None:
        self._priors = priors

    def is_due(self, step: Step) -> bool:
        return not step.can_screen and len(step.trials) < step.settings.initial_design

    def propose(self, step: Step) -> Proposal | None:
        prior, space = self._priors[len(step.trials) % len(self._priors)], step.space
        design = InitialDesign().propose(step)
        if not design or not (branch := prior.branch_of(design.point)):
            return design
        low, high = step.region or (0.0, 1.0)
        region = Region(*(np.where(branch.columns, end, design.point) for end in (low, high)))
        earlier = step.known[prior.members(step.known)[prior.branches.index(branch)]]
        best = branch.log_regrets(earlier).min(axis=0, initial=np.inf)

        def score(candidates: Floats) -> Floats:
            regrets = branch.log_regrets(candidates)
            # Of two that add nothing, the better all-rounder wins.
            scores = -np.minimum(regrets, best).mean(axis=1) - 0.02 * regrets.mean(axis=1)
            if step.thrift:
                scores = scores + _PORTFOLIO_THRIFT * step.thrift(candidates)
            is_new = nearest(candidates, step.known, space.distance_scales) > SAME
            return np.where(is_new, scores, -np.inf)

        builder = PoolBuilder(space, region, step.stream)
        pool = builder.around(branch.winners[0], branch.winners, step.settings.pool_size)
        points = best_candidate(score, pool, builder, _PORTFOLIO_REFINEMENTS).points
        return Proposal(points[0], Kind.CENTER) if len(points) else design
