"""The state that a policy sees. Losses enter only by rank, so their unit can't matter."""

import numpy as np
from numpy.typing import NDArray

from cgrl_env.search.search import Search

Observation = NDArray[np.float32]

OBSERVATION_VERSION = 1
"""Of what `observe` returns. A network is of no use with any other than it was trained on."""
OPENING = 16
"""The first steps each have an indicator, and a slot for the rank of their loss."""
_RECENT = 5
_SCALARS = 5
INCUMBENT = 2 * OPENING + _SCALARS
"""Where the incumbent's coordinates start."""


def observation_size(dimensions: int) -> int:
    return INCUMBENT + 4 * dimensions


def observe(search: Search, horizon: int | None = None) -> Observation:
    """A vector in [-1, 1], with 0 for whatever isn't known yet. `TuningEnv` lists its parts.

    A policy that steps aside at `horizon` is shown a budget that ends there at the latest.
    """
    ranking, ended, dimensions = search.ranking, search.trials.rows, len(search.space)
    step = len(search.trials)
    observation = np.zeros(observation_size(dimensions), np.float32)
    scalars = observation[2 * OPENING : INCUMBENT]
    points = observation[INCUMBENT:].reshape(4, dimensions)
    if step < OPENING:
        observation[step] = 1
    scalars[0] = step / (step + 25)
    scalars[1] = 1 - max(search.progress, step / horizon if horizon else 0)
    if not ended:
        return observation
    merits = (1 - 2 * ranking.ranks[ended[:OPENING] + ended[-_RECENT:]]).tolist()
    opening = min(len(ended), OPENING)
    observation[OPENING : OPENING + opening] = merits[:opening]
    scalars[2] = merits[-1]
    scalars[3] = sum(merits[opening:]) / _RECENT
    stalled = len(ended) - (0 if ranking.best is None else 1 + ended.index(ranking.best))
    scalars[4] = stalled / (stalled + _RECENT)
    elites = ranking.points[ranking.order[:_RECENT]]
    points[0] = search.incumbent
    points[1] = ranking.points[ended[-1]]
    points[2] = search.last_center
    points[3] = elites.sum(axis=0) / len(elites) if len(elites) else search.incumbent
    points *= 2
    points -= 1
    return observation.clip(-1, 1, out=observation)
