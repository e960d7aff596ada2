"""The state that a policy sees. Losses enter only by rank, so their unit can't matter."""

import numpy as np
from numpy.typing import NDArray

from cgrl_env.search.search import Search

Observation = NDArray[np.float32]

OPENING = 16
"""The first steps each have an indicator, and a slot for the rank of their loss."""
_RECENT = 5
_SCALARS = 5
INCUMBENT = 2 * OPENING + _SCALARS
"""Where the incumbent's coordinates start."""


def observation_size(dimensions: int) -> int:
    return INCUMBENT + 4 * dimensions


def observe(search: Search, pending: int = 0, horizon: int | None = None) -> Observation:
    """A vector in [-1, 1], with 0 for whatever isn't known yet. `TuningEnv` lists its parts.

    A policy that steps aside at `horizon` is shown a budget that ends there at the latest.
    """
    history, dimensions = search.history, len(search.space)
    step = len(history) + pending
    observation = np.zeros(observation_size(dimensions), np.float32)
    scalars = observation[2 * OPENING : INCUMBENT]
    points = observation[INCUMBENT:].reshape(4, dimensions)
    if step < OPENING:
        observation[step] = 1
    scalars[0] = step / (step + 25)
    scalars[1] = 1 - max(search.progress(step), step / horizon if horizon else 0)
    if not history.steps:
        return observation
    rows = [row for row, _ in history.steps[:OPENING] + history.steps[-_RECENT:]]
    merits = (1 - 2 * history.ranks[rows]).tolist()
    opening = min(len(history), OPENING)
    observation[OPENING : OPENING + opening] = merits[:opening]
    scalars[2] = merits[-1]
    scalars[3] = sum(merits[opening:]) / _RECENT
    scalars[4] = history.stalled / (history.stalled + _RECENT)
    elites = history.points[history.ranking[:_RECENT]]
    points[0] = search.incumbent
    points[1] = history.points[rows[-1]]
    points[2] = search.last_center
    points[3] = elites.sum(axis=0) / len(elites) if len(elites) else search.incumbent
    points *= 2
    points -= 1
    return observation.clip(-1, 1, out=observation)
