"""The first points of a search that has no trained policy."""

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.distance import nearest, stretches
from cgrl_env.search.region import Region
from cgrl_env.space import Space

_DRAWS = 64
_CONTENDERS = 10  # with more, the farthest would always be a corner


def spread_candidates(
    space: Space, known: Floats, region: Region | None, rng: np.random.Generator
) -> Floats:
    """Random points of the least visited branches, the farthest from `known` first.

    The very first point has its numbers at the middle of their ranges.
    """
    draws = rng.random((_DRAWS, len(space)))
    if not len(known):
        draws[:, ~space.categorical] = 0.5
    if region:
        draws = region.low + draws * (region.high - region.low)
    points, active, allowed = space.legalise(draws)
    points, active = points[allowed], active[allowed]
    visits = space.legalise(known).active.sum(axis=0)
    rarity = (active / (1 + visits) ** 2).sum(axis=1) / active.sum(axis=1)
    points = points[rarity >= 0.95 * rarity.max(initial=0)][:_CONTENDERS]
    return points[np.argsort(-nearest(points, known, stretches(space)), kind="stable")]
