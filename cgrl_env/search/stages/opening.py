"""The first points of a search, before there is anything to model."""

import numpy as np

from cgrl_env.search.distance import nearest
from cgrl_env.search.pool import Kind, Pool, PoolBuilder
from cgrl_env.search.stages.stage import Proposal, Step

_DRAWS = 64
_CONTENDERS = 10  # with more, the farthest would always be a corner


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

    def propose(self, step: Step) -> Proposal | None:
        space, known, region = step.space, step.known, step.region
        draws = step.rng.random((_DRAWS, len(space)))
        if not len(known):
            draws[:, ~space.categorical] = 0.5
        if region:
            draws = region.low + draws * (region.high - region.low)
        points, active, allowed = space.legalise(draws)
        points, active = points[allowed], active[allowed]
        visits = space.legalise(known).active.sum(axis=0)
        rarity = (active / (1 + visits) ** 2).sum(axis=1) / active.sum(axis=1)
        points = points[rarity >= 0.95 * rarity.max(initial=0)][:_CONTENDERS]
        order = np.argsort(-nearest(points, known, space.distance_scales), kind="stable")
        return step.first_new(Pool(points[order], np.full(len(points), Kind.RANDOM)))
