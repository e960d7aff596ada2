"""A trained center policy: a small network that NumPy runs, in a file of plain arrays."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cgrl_env.errors import InputError, require_count, require_known, unknown
from cgrl_env.files import Migrations, as_path, reading_arrays, write_arrays
from cgrl_env.jit import Floats
from cgrl_env.search import Search
from cgrl_env.search.observation import (
    INCUMBENT,
    OBSERVATION_VERSION,
    OPENING,
    Observation,
    observation_size,
    observe,
)
from cgrl_env.space import Space
from cgrl_env.space.matching import Transfer, align
from cgrl_env.space.stored import dump_space, load_space

_FORMAT = "policy", 2
_MIGRATIONS: Migrations = {1: lambda header: header | {"observation": 1}}
MAX_BYTES = 256 * 2**20
_COLD_CHECK = 15  # evaluations, spent only where they are at most a fifth of the budget
SHIPPED = Path(__file__).with_name("pretrained")

_logger = logging.getLogger("cgrl")

Weights = NDArray[np.float32]
ACTIVATIONS: dict[str, Callable[[Weights], Weights]] = {
    "identity": lambda values: values,
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
}


class Layer(NamedTuple):
    weight: Weights
    """Shaped (outputs, inputs)."""
    bias: Weights
    activation: str


@dataclass(frozen=True, eq=False)
class Policy:
    space: Space
    layers: Sequence[Layer]
    """They map an observation to a center in [-1, 1]^d."""
    opening: int
    """How many of its first centers are evaluated as they are, with no screening."""
    horizon: int
    """How many evaluations it was trained for. After those, the search goes on without it."""
    adapts: bool = False
    """Whether it advises on any space that shares most parameters, as past studies differ too.
    Otherwise the space must be its own."""

    def __post_init__(self) -> None:
        require_count("opening", self.opening, low=0)
        require_count("horizon", self.horizon, low=0)
        width = observation_size(len(self.space))
        for weight, bias, activation in self.layers:
            require_known("activation", activation, ACTIVATIONS)
            if bias.ndim != 1 or weight.shape != (len(bias), width):
                raise InputError("the policy's layers don't fit together")
            if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
                raise InputError("the policy's weights aren't all finite")
            width = len(bias)
        if width != len(self.space):
            raise InputError("the policy's last layer doesn't fit its space")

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
        values = observation
        for weight, bias, activation in self.layers:
            values = ACTIVATIONS[activation](values @ weight.T + bias)
        return (values.clip(-1, 1).astype(float) + 1) / 2

    def center(self, search: Search) -> Floats | None:
        if len(search.trials) >= self.horizon:
            return None
        observation = observe(search, self.horizon)
        if not self.adapts:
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
        if not self.adapts:
            return align(space, self.space)
        outward = Transfer(self.space, space)
        outward.require_overlap()
        if outward.unknown:
            _logger.warning("The policy gives no advice on %s.", ", ".join(outward.unknown))
        return space

    def default_settings(self, budget: int | None) -> dict[str, Any]:
        """Its opening takes the place of the initial design."""
        cold_check = _COLD_CHECK if budget and budget >= 5 * _COLD_CHECK else 0
        return {"initial_design": self.opening, "cold_check": cold_check} if self.opening else {}

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {
            "space": dump_space(self.space),
            "observation": OBSERVATION_VERSION,
            "opening": self.opening,
            "horizon": self.horizon,
            "adapts": self.adapts,
            "activations": [layer.activation for layer in self.layers],
        }
        arrays = {}
        for index, layer in enumerate(self.layers):
            arrays[f"weight_{index}"], arrays[f"bias_{index}"] = layer.weight, layer.bias
        write_arrays(as_path(path), *_FORMAT, header, arrays)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> Policy:
        """A shipped policy by its name, a policy file, or a run folder. No code in it is run."""
        path = find_policy(source)
        with reading_arrays(path, *_FORMAT, MAX_BYTES, _MIGRATIONS) as (header, arrays):
            if (observation := header["observation"]) == OBSERVATION_VERSION:
                layers = [
                    Layer(arrays[f"weight_{index}"], arrays[f"bias_{index}"], activation)
                    for index, activation in enumerate(header["activations"])
                ]
                space = load_space(header["space"])
                return cls(space, layers, header["opening"], header["horizon"], header["adapts"])
        raise InputError(
            f"{path} was trained on observation version {observation!r}, and this release has "
            f"version {OBSERVATION_VERSION}. Upgrade CGRL, or train it again."
        )


@lru_cache(8)
def _transfers(own: Space, searched: Space) -> tuple[Transfer, Transfer]:
    return Transfer(searched, own), Transfer(own, searched)


PolicySource = Policy | str | os.PathLike[str]


def as_policy(source: PolicySource | None) -> Policy | None:
    return source if source is None or isinstance(source, Policy) else Policy.load(source)


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.npz"))}


def find_policy(source: str | os.PathLike[str]) -> Path:
    shipped = shipped_policies()
    path = shipped[source] if isinstance(source, str) and source in shipped else as_path(source)
    path = path / "policy.npz" if path.is_dir() else path
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"There is no policy file at {path}.")
    raise unknown("policy", str(source), shipped)
