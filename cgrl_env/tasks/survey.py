"""A thorough search of an instance that is cheap to evaluate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.space import Space


class Survey(NamedTuple):
    median: float
    """The median loss of a random configuration."""
    best: float
    winners: Floats
    """The best point after each round: from a good random draw to a finely tuned one."""


def survey(
    space: Space, objective: Callable[[Floats], Floats], starts: Floats | None = None
) -> Survey:
    """4,000 random draws, then a shrinking local search from the best of them and of `starts`."""
    rng = np.random.default_rng(0)
    points = space.sample(4000, rng)
    losses = objective(points)
    finite = np.isfinite(losses)
    if not finite.any():
        raise InputError("None of 4,000 random configurations has a finite loss.")
    points, losses = points[finite], losses[finite]
    median, winners = float(np.median(losses)), []
    if starts is not None:
        points, losses = np.vstack([points, starts]), np.append(losses, objective(starts))
    for width in np.geomspace(0.4, 0.02, 20):
        ranked = np.argsort(losses)
        # The leaders of other branches too, since a branch's best may lie in a narrow basin.
        branches = space.legalise(points[ranked]).active
        leaders = np.sort(np.unique(branches, axis=0, return_index=True)[1])[:8]
        elites = ranked[np.union1d(leaders, np.arange(min(8, len(ranked))))]
        parents = np.repeat(points[elites], 15, axis=0)
        moves = rng.normal(0, width, parents.shape) * (rng.random(parents.shape) < 0.4)
        children, _, allowed = space.legalise(parents + moves)
        found = objective(children[allowed])
        points = np.vstack([points[elites], children[allowed]])
        losses = np.concatenate([losses[elites], np.where(np.isfinite(found), found, np.inf)])
        winners.append(points[losses.argmin()])
    return Survey(median, float(losses.min()), np.array(winners))
