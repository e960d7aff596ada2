"""Small networks that NumPy runs, as lists of plain arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cgrl_env.errors import InputError, require_known

Weights = NDArray[np.float32]
ACTIVATIONS: dict[str, Callable[[Weights], Weights]] = {
    "identity": lambda values: values,
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
    "swish": lambda values: values * (1 + np.tanh(values)),
}


class Layer(NamedTuple):
    weight: Weights
    """Shaped (outputs, inputs)."""
    bias: Weights
    activation: str


def forward(layers: Sequence[Layer], values: Weights) -> Weights:
    for weight, bias, activation in layers:
        values = ACTIVATIONS[activation](values @ weight.T + bias)
    return values


def output_size(layers: Sequence[Layer], width: int) -> int:
    """For inputs of that width. Raises if the layers aren't a network."""
    for weight, bias, activation in layers:
        require_known("activation", activation, ACTIVATIONS)
        if bias.ndim != 1 or weight.shape != (len(bias), width):
            raise InputError("the network's layers don't fit together")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise InputError("the network's weights aren't all finite")
        width = len(bias)
    return width
