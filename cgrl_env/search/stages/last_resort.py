"""For when no stage has a new point: random draws, and then every point in turn."""

from itertools import islice

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.search.pool import Kind, Pool
from cgrl_env.search.stages.stage import Proposal, Step

_CHUNK = 64


def any_point(step: Step) -> Proposal:
    space, rng = step.space, step.rng
    low, high = step.region or (np.zeros(len(space)), np.ones(len(space)))
    draws = space.legalise(rng.uniform(low, high, (_CHUNK, len(low))))
    points, walk = draws.points[draws.allowed], space.walk(low, high, rng)
    repeats = points
    while not (new := step.first_new(Pool(points, np.full(len(points), Kind.RANDOM)))):
        repeats = repeats if len(repeats) else points
        if not len(points := np.array(list(islice(walk, _CHUNK)))):
            if not len(repeats):
                raise InputError("Every configuration that was tried breaks a forbidden clause.")
            return Proposal(repeats[0], Kind.RANDOM, is_new=False)
    return new
