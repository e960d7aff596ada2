"""A stopping policy, and its file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.files import as_path, reading_arrays, write_arrays
from cgrl_env.jit import Floats
from cgrl_env.search.models.network import Layer, Weights, forward, output_size
from cgrl_env.stopping.board import OBSERVATION_VERSION, SIZE

_FORMAT = "stopping-policy", 1
_MAX_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class StoppingPolicy:
    """A network from an observation to one score. A trial is stopped if that is above 0."""

    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        if (outputs := output_size(self.layers, SIZE)) != 1:
            raise InputError(f"a stopping policy has one output, not {outputs}")

    def stops(self, observation: Floats) -> bool:
        return bool(forward(self.layers, observation.astype(np.float32))[0] > 0)

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {
            "observation": OBSERVATION_VERSION,
            "activations": [layer.activation for layer in self.layers],
        }
        arrays: dict[str, Weights] = {}
        for index, (weight, bias, _) in enumerate(self.layers):
            arrays |= {f"weight_{index}": weight, f"bias_{index}": bias}
        write_arrays(as_path(path), *_FORMAT, header, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> StoppingPolicy:
        """The file holds only arrays and JSON, so loading it runs no code."""
        file = as_path(path)
        if not file.is_file():
            raise InputError(f"There is no stopping policy file {file}.")
        with reading_arrays(file, *_FORMAT, _MAX_BYTES) as (header, arrays):
            if (version := header["observation"]) == OBSERVATION_VERSION:
                return cls(
                    [
                        Layer(arrays[f"weight_{index}"], arrays[f"bias_{index}"], activation)
                        for index, activation in enumerate(header["activations"])
                    ]
                )
        raise InputError(
            f"{file} reads version {version} of the observation, and this release has version "
            f"{OBSERVATION_VERSION}. Train it again."
        )
