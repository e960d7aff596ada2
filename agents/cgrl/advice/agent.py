"""A researcher's own agent as advice: a Stable-Baselines3 model, or any function."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cgrl.advice import Advice
from cgrl.advice.policy import Policy, follows_centers
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search import Search, SearchSettings
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.observation import (
    HISTORY,
    OBSERVATION_VERSIONS,
    OFFERED_OPENING,
    WITH_OFFERS,
    Observation,
    checked_action,
    observation_size,
    observe,
    observe_with_offers,
)
from cgrl_env.search.steering import INPUTS, OUTPUTS, steer, without_points
from cgrl_env.space import Space


def is_agent(source: Any) -> bool:
    return not isinstance(source, type) and (hasattr(source, "predict") or callable(source))


class Agent:
    """It is shown the observation of its `observation_space`, or without one, that of `-v1`.

    Its actions are mapped from its `action_space` to the cube, so it may have been trained behind
    `RescaleAction` or `Steered`.

    Args:
        model: anything with SB3's `predict`, or a function from an observation to an action.
        knowledge: the priors and past winners of the search that it guides.
    """

    def __init__(self, model: Any, knowledge: Advice | None = None) -> None:
        self.model, self.knowledge = model, knowledge
        self._shapes = [
            getattr(getattr(model, name, None), "shape", None)
            for name in ("observation_space", "action_space")
        ]
        self._steers = self._shapes == [(INPUTS,), (OUTPUTS,)]
        self._states = WeakKeyDictionary[Search, Any]()  # a recurrent model's, in each search

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_states": dict(self._states)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _states=WeakKeyDictionary(state["_states"]))

    def version_in(self, space: Space) -> int | None:
        """Of the observation that it takes there. None if it is for a space of another size."""
        observations, actions = self._shapes
        if self._steers:
            return WITH_OFFERS
        versions = {(observation_size(len(space), v),): v for v in OBSERVATION_VERSIONS}
        version = versions.get(observations) if observations else WITH_OFFERS
        return version if actions in (None, (len(space),)) else None

    def fit(self, space: Space) -> Space:
        if not self.version_in(space):
            sizes = " or ".join(str(observation_size(len(space), v)) for v in OBSERVATION_VERSIONS)
            raise InputError(
                f"The agent was trained for another space. Its observations and actions have the "
                f"shapes {self._shapes[0]} and {self._shapes[1]}, where this space's have {sizes} "
                f"and {len(space)} numbers."
            )
        return self.knowledge.fit(space) if self.knowledge else space

    def views(self, space: Space) -> list[PriorView]:
        return self.knowledge.views(space) if self.knowledge else []

    def opening_in(self, space: Space) -> int:
        openings = {HISTORY: SearchSettings.initial_design, WITH_OFFERS: OFFERED_OPENING}
        return openings.get(self.version_in(space) or 0, 0)

    def center(self, search: Search) -> Floats | None:
        space, version = search.space, self.version_in(search.space)
        if not (version and follows_centers(search)):
            return None
        if version == HISTORY:
            observation = observe(search)
        else:
            known = self.knowledge
            winners = known.winners_in(space) if isinstance(known, Policy) else None
            observation = observe_with_offers(search, winners)
        if self._steers:
            outputs = self._act(search, without_points(observation, len(space)), OUTPUTS)
            return steer(observation, outputs, space.categorical)
        action, box = self._act(search, observation, len(space)), self._shapes[1]
        low, high = (self.model.action_space.low, self.model.action_space.high) if box else (0, 1)
        return np.clip((action - low) / (high - low), 0, 1)

    def _act(self, search: Search, observation: Observation, size: int) -> Floats:
        if not hasattr(self.model, "predict"):
            return checked_action(self.model(observation), size)
        action, self._states[search] = self.model.predict(
            observation,
            state=self._states.get(search),
            episode_start=np.array([search not in self._states]),
            deterministic=True,
        )
        return checked_action(action, size)
