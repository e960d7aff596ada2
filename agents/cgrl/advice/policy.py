"""What one training taught, in a file of plain arrays: priors, and a network of centers."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cgrl.advice.recognition import family_view, own_names, own_view
from cgrl.advice.vocabulary import FAMILIES
from cgrl_env.errors import InputError, require_count, require_known, unknown
from cgrl_env.files import Migrations, as_path, reading_arrays, write_arrays
from cgrl_env.jit import Floats
from cgrl_env.search import Search
from cgrl_env.search.models.network import Layer, forward, output_size
from cgrl_env.search.models.prior import Prior
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.observation import (
    HISTORY,
    INCUMBENT,
    OBSERVATION_VERSIONS,
    OPENING,
    WITH_OFFERS,
    Observation,
    observation_size,
    observe,
    observe_with_offers,
)
from cgrl_env.search.steering import INPUTS, OUTPUTS, steer, without_points
from cgrl_env.search.winners import Winners
from cgrl_env.space import Space
from cgrl_env.space.matching import Transfer, align, same_domain
from cgrl_env.space.stored import dump_space, load_space

_FORMAT = "policy", 2
_MIGRATIONS: Migrations = {1: lambda header: header | {"observation": 1, "priors": []}}
MAX_BYTES = 256 * 2**20
SHIPPED = Path(__file__).with_name("pretrained")

_logger = logging.getLogger("cgrl")


@dataclass(frozen=True, eq=False)
class Policy:
    space: Space
    layers: Sequence[Layer]
    """They map observation 1 to a center in [-1, 1]^d, or steer by the offers of observation 2.
    A policy with no horizon needs none."""
    opening: int
    """How many of its first centers are evaluated as they are, with no screening."""
    horizon: int
    """How many evaluations it was trained for. After those, the search goes on without it."""
    adapts: bool = False
    """Whether its centers carry over to any space that shares most parameters, as past studies
    differ too. Otherwise they are for its own space alone."""
    priors: Sequence[Prior] = ()
    """They serve any ranges of the parameters that they know."""
    observation: int = HISTORY
    """The version that its network was trained on."""
    winners: Winners | None = None
    """Of its past tasks, in its own space. Observation 2 offers them as centers."""

    def __post_init__(self) -> None:
        require_count("opening", self.opening, low=0)
        require_count("horizon", self.horizon, low=0)
        require_count("observation", self.observation, high=max(OBSERVATION_VERSIONS))
        size, steers = len(self.space), self.observation == WITH_OFFERS
        width = output_size(self.layers, INPUTS if steers else observation_size(size))
        if self.horizon and width != (OUTPUTS if steers else size):
            raise InputError("the policy's last layer doesn't fit its space")
        if self.winners and self.winners.points.shape[1] != size:
            raise InputError("the past winners don't fit the policy's space")
        for prior in self.priors:
            require_known("family", prior.family, ["", *FAMILIES])

    @classmethod
    def from_priors(cls, space: Space, priors: Sequence[Prior]) -> Policy:
        """The policy that has no centers to offer."""
        return cls(space, [], opening=0, horizon=0, adapts=True, priors=priors)

    @property
    def is_strict(self) -> bool:
        """Whether it is of no use in any space but its own."""
        return not (self.adapts or self.priors)

    @classmethod
    def from_points(cls, space: Space, points: Floats) -> Policy:
        """The policy that tries up to 16 points in order, and then steps aside."""
        points = points[:OPENING]
        weight = np.zeros((len(space), observation_size(len(space))), np.float32)
        weight[:, : len(points)] = 2 * points.T - 1
        layer = Layer(weight, np.zeros(len(space), np.float32), "identity")
        return cls(space, [layer], opening=len(points), horizon=len(points))

    def __call__(self, observation: Observation) -> Floats:
        """The environment's action, in [0, 1]^d, for one observation or a batch."""
        if self.observation == WITH_OFFERS:
            return self._steer(observation, self.space)
        return (forward(self.layers, observation).clip(-1, 1).astype(float) + 1) / 2

    def _steer(self, observation: Observation, space: Space) -> Floats:
        outputs = forward(self.layers, without_points(observation, len(space)))
        return steer(observation, outputs.astype(float), space.categorical)

    def center(self, search: Search) -> Floats | None:
        if len(search.trials) >= self.horizon or not self._has_centers_for(search.space):
            return None
        if self.observation == WITH_OFFERS:
            if not follows_centers(search):  # making offers would disturb its random numbers
                return None
            winners = self.winners_in(search.space)
            return self._steer(observe_with_offers(search, winners, self.horizon), search.space)
        observation = observe(search, self.horizon)
        if self.is_strict or search.space is self.space:
            return self(observation)
        inward, outward = _transfers(self.space, search.space)
        middle = np.full(len(self.space), 0.5)
        points = (observation[INCUMBENT:].reshape(-1, len(search.space)) + 1) / 2
        own = [inward(point, middle) if search.trials.ended else middle for point in points]
        observation = np.append(observation[:INCUMBENT], 2 * np.array(own, np.float32) - 1)
        # What it knows nothing of is explored in the opening, and then held at its best.
        exploring = len(search.trials) < self.opening
        return outward(self(observation), search.random_point() if exploring else search.incumbent)

    def fit(self, space: Space) -> Space:
        """The space to search, for a user's `space`. Raises if the policy is for another one."""
        if self.is_strict:
            return align(space, self.space)
        outward = _transfers(self.space, space)[1]
        outward.require_overlap()
        if outward.unknown:
            _logger.warning("The policy gives no advice on %s.", ", ".join(outward.unknown))
        return space

    def views(self, space: Space) -> list[PriorView]:
        return _views(self, space)

    def winners_in(self, space: Space) -> Winners | None:
        return _winners(self, space) if self._has_centers_for(space) else None

    def opening_in(self, space: Space) -> int:
        return self.opening if self._has_centers_for(space) else 0

    def _has_centers_for(self, space: Space) -> bool:
        return self.adapts or self.is_strict or _is_part(space, self.space)

    def save(self, path: str | os.PathLike[str]) -> None:
        header: dict[str, Any] = {
            "space": dump_space(self.space),
            "observation": self.observation,
            "opening": self.opening,
            "horizon": self.horizon,
            "adapts": self.adapts,
            "priors": [],
        }
        arrays: dict[str, Any] = {}
        header["activations"] = _store_layers(self.layers, "", arrays)
        if self.winners:
            arrays["winner_points"] = self.winners.points
            arrays["winner_regrets"] = self.winners.regrets
        for index, prior in enumerate(self.priors):
            arrays[f"prior_{index}_defaults"] = prior.defaults
            activations = _store_layers(prior.layers, f"prior_{index}_", arrays)
            entry: dict[str, Any] = {"space": dump_space(prior.space), "family": prior.family}
            costs = _store_layers(prior.cost_layers, f"prior_{index}_cost_", arrays)
            entry["cost"] = {"activations": costs}
            header["priors"].append(entry | {"activations": activations})
        write_arrays(as_path(path), *_FORMAT, header, arrays)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> Policy:
        """A shipped policy by its name, a policy file, or a run folder. No code in it is run."""
        path = find_policy(source)
        with reading_arrays(path, *_FORMAT, MAX_BYTES, _MIGRATIONS) as (header, arrays):
            if (observation := header["observation"]) in OBSERVATION_VERSIONS:
                priors = [
                    Prior(
                        load_space(entry["space"]),
                        _stored_layers(entry, f"prior_{index}_", arrays),
                        arrays[f"prior_{index}_defaults"],
                        entry["family"],
                        _stored_layers(entry.get("cost", {}), f"prior_{index}_cost_", arrays),
                    )
                    for index, entry in enumerate(header["priors"])
                ]
                space, layers = load_space(header["space"]), _stored_layers(header, "", arrays)
                opening, horizon = header["opening"], header["horizon"]
                winners = None
                if "winner_points" in arrays:
                    winners = Winners(arrays["winner_points"], arrays["winner_regrets"])
                adapts = header["adapts"]
                return cls(space, layers, opening, horizon, adapts, priors, observation, winners)
        raise InputError(
            f"{path} was trained on observation version {observation!r}, and this release has "
            f"versions up to {max(OBSERVATION_VERSIONS)}. Upgrade CGRL, or train it again."
        )


def follows_centers(search: Search) -> bool:
    return search.settings.center in ("policy", "online")


def _store_layers(layers: Sequence[Layer], prefix: str, arrays: dict[str, Any]) -> list[str]:
    for index, (weight, bias, _) in enumerate(layers):
        arrays[f"{prefix}weight_{index}"], arrays[f"{prefix}bias_{index}"] = weight, bias
    return [layer.activation for layer in layers]


def _stored_layers(entry: Mapping[str, Any], prefix: str, arrays: Mapping[str, Any]) -> list[Layer]:
    return [
        Layer(arrays[f"{prefix}weight_{index}"], arrays[f"{prefix}bias_{index}"], activation)
        for index, activation in enumerate(entry.get("activations", ()))
    ]


@lru_cache(8)
def _transfers(own: Space, searched: Space) -> tuple[Transfer, Transfer]:
    names = own_names(searched, own)
    return Transfer(searched, own, names), Transfer(own, searched, [(b, a) for a, b in names])


@lru_cache(8)
def _winners(policy: Policy, space: Space) -> Winners | None:
    """Its winners in `space`, without those that are forbidden there."""
    if not policy.winners or space is policy.space:
        return policy.winners
    outward, middle = _transfers(policy.space, space)[1], np.full(len(space), 0.5)
    moved = np.array([outward(point, middle) for point in policy.winners.points])
    points, _, allowed = space.legalise(moved)
    return Winners(points[allowed], policy.winners.regrets[allowed]) if allowed.any() else None


@lru_cache(8)
def _is_part(space: Space, own: Space) -> bool:
    """A sampler sees only a part of its study's space at first."""
    return space.parameters.keys() <= own.parameters.keys() and all(
        same_domain(parameter, own.parameters[name]) for name, parameter in space.parameters.items()
    )


@lru_cache(8)
def _views(policy: Policy, space: Space) -> list[PriorView]:
    shipped = {prior.family: prior for prior in policy.priors if prior.family}
    views = [own_view(prior, space) for prior in policy.priors if not prior.family]
    return [view for view in (*views, family_view(space, shipped, shipped.__getitem__)) if view]


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.npz"))}


def find_policy(source: str | os.PathLike[str]) -> Path:
    shipped = shipped_policies()
    path = shipped[source] if isinstance(source, str) and source in shipped else as_path(source)
    path = path / "policy.npz" if path.is_dir() else path
    if path.suffix == ".zip":
        raise InputError(
            f"{path} would be an SB3 model, which is a pickle: loading it runs code. If you trust "
            f"it, name its algorithm (--policy ppo:{path}), or in Python pass the loaded model."
        )
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no policy file at {path}.")
    raise unknown("policy", str(source), shipped)
