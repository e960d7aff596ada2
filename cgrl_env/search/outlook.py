"""Whether a search should go on: with more trials, or with wider ranges."""

import math

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.ranking import Ranking
from cgrl_env.search.surface import LEAST_POINTS, Surface
from cgrl_env.space import Choice, Space

# Fitted on train and validation instances. `python benchmarks/outlook.py --fit` fits them anew.
GAIN_FACTOR = 0.39
OPTIMISM = 2.6
"""Nine searches in ten gain less than this many times their expected gain."""
_MOST_PARAMETERS = 16  # the fit has seen no more

_NEAR_EDGE, _INWARD = 0.02, 0.25  # of a range
_LEAST_RISE, _SURE_AT_TRIALS = 0.02, 100  # in deviations of the warped losses; more before then


def expected_gain(space: Space, ranking: Ranking, trials: int) -> float:
    """By how much as many trials again lower the best loss, on average. NaN if too few tell.

    A search that has converged has many losses close to its best. That predicts the gain much
    better than the surrogate's expected improvement, which looks only one trial ahead.
    """
    losses, counts = np.unique(ranking.objectives[0].losses[ranking.feasible], return_counts=True)
    if len(losses) < LEAST_POINTS:
        return math.nan
    gap = np.sqrt(np.quantile(losses - losses[0], [0.1, 0.5])).prod()
    gap /= counts[0]  # a best loss that keeps coming back is a floor
    active = space.legalise(ranking.points[ranking.front]).active[0] & (space.levels != 1)
    return float(GAIN_FACTOR * gap * min(active.sum(), _MOST_PARAMETERS) / math.sqrt(trials))


def edges(surface: Surface, best: Floats) -> dict[str, str]:
    """Each number that is "low" or "high" at the point `best`, and that is worse further in."""
    space, found = surface.space, {}
    least_rise = _LEAST_RISE * max(_SURE_AT_TRIALS / len(surface.points), 1)
    corners = space.numbers(best[None]).repeat(2, axis=0)
    for column in np.flatnonzero(~np.isnan(corners[0])):
        parameter = space.parameters[space.names[column]]
        if isinstance(parameter, Choice) or space.levels[column] in (1, 2):
            continue
        ends = corners.copy()
        ends[:, column] = parameter.axis[:2]
        distances = abs(space.points(ends)[:, column] - best[column])
        if distances[end := distances.argmin()] > _NEAR_EDGE:
            continue
        pair = np.array([best, best])
        pair[1, column] += max(_INWARD, 1 / (space.levels[column] or math.inf)) * (1, -1)[end]
        here, inward = surface.expected_targets(pair)
        if inward - here > least_rise:
            found[space.names[column]] = ("low", "high")[end]
    return found
