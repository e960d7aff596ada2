"""Steering by the offers: inputs and outputs of a network that are the same for every space."""

from typing import Any

import numpy as np

from cgrl_env.jit import Floats, Mask
from cgrl_env.search.observation import BELIEFS, INCUMBENT, Observation, observation_size
from cgrl_env.search.offers import OFFERS

INPUTS, OUTPUTS = INCUMBENT + BELIEFS, len(OFFERS) + 1
_HEAD_START = 0.3 * np.eye(len(OFFERS))[0]  # so that outputs near 0 leave the search as it is
_LEAST_MOVE = 0.5  # below this an offer is taken exactly, so noise can't push it off its ridge


def without_points(observation: Observation, dimensions: int) -> Observation:
    """All of version 2 but the coordinates, for one observation or a batch."""
    beliefs = observation[..., observation_size(dimensions) :][..., :BELIEFS]
    return np.concatenate([observation[..., :INCUMBENT], beliefs], axis=-1)


def chosen_offer(outputs: Floats) -> Any:
    return (outputs[..., :-1].clip(-1, 1) + _HEAD_START).argmax(axis=-1)


def steer(observation: Observation, outputs: Floats, categorical: Mask) -> Floats:
    """The center for a network's outputs in [-1, 1], for one observation or a batch.

    They are a score for each offer, and a move. The center is the offer with the highest score,
    with its numbers moved up to half-way to the incumbent.
    """
    size, outputs = len(categorical), outputs.clip(-1, 1)
    offers = observation[..., -len(OFFERS) * size :].reshape(*outputs.shape[:-1], -1, size)
    choice = chosen_offer(outputs)
    chosen = np.take_along_axis(offers, choice[..., None, None], -2)[..., 0, :].astype(float)
    share = np.maximum(outputs[..., -1:] - _LEAST_MOVE, 0) * ~categorical
    return (chosen + share * (observation[..., INCUMBENT : INCUMBENT + size] - chosen) + 1) / 2
