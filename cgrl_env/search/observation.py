"""The state that a policy sees. Losses enter by rank or warped, so their unit can't matter.

Version 1 is the history, and version 2 adds the search's offers. A network is of no use with any
other version than it was trained on.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search.offers import FEATURES, OFFERS, SCALARS, make_offers
from cgrl_env.search.search import Search
from cgrl_env.search.winners import Winners

Observation = NDArray[np.float32]

HISTORY, WITH_OFFERS = OBSERVATION_VERSIONS = 1, 2
OPENING = 16
"""The first steps each have an indicator, and a slot for the rank of their loss."""
_RECENT = 5
_SCALARS = 5
INCUMBENT = 2 * OPENING + _SCALARS
"""Where the incumbent's coordinates start."""
BELIEFS = SCALARS + len(OFFERS) * FEATURES
"""How many numbers describe the offers. They follow the history, and the offers' points them."""
OFFERED_OPENING = 10
"""How many first centers of a policy that sees offers are evaluated as they are."""


def observation_size(dimensions: int, version: int = HISTORY) -> int:
    offers = BELIEFS + len(OFFERS) * dimensions if version == WITH_OFFERS else 0
    return INCUMBENT + 4 * dimensions + offers


def checked_action(action: ArrayLike, size: int) -> Floats:
    numbers = np.asarray(action, float)
    if numbers.shape != (size,):
        raise InputError(f"An action must have shape {(size,)}, not {numbers.shape}.")
    if np.isnan(numbers).any():
        raise InputError(f"An action can't hold NaN: {numbers}.")
    return numbers


def observe_with_offers(
    search: Search, winners: Winners | None, horizon: int | None = None
) -> Observation:
    """Version 2. It draws random numbers from the search, so call it once for each step."""
    history, (points, features, scalars) = observe(search, horizon), make_offers(search, winners)
    parts = history, scalars, features.ravel(), 2 * points.ravel() - 1
    return np.concatenate(parts, dtype=np.float32).clip(-1, 1)


def observe(search: Search, horizon: int | None = None) -> Observation:
    """Version 1, in [-1, 1], with 0 for whatever isn't known yet. `TuningEnv` lists its parts.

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
