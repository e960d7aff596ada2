"""What many tasks of one family taught: a network with an output for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search.models.network import Layer, Weights, forward, output_size
from cgrl_env.space import Space

FLOOR = 0.02
"""The network predicts log(regret + FLOOR), where a task's typical regret is 1."""


class Features:
    """A number runs from -1 to 1, a category is one-hot, and what is inactive or unknown is 0."""

    def __init__(self, space: Space) -> None:
        self._space = space
        sizes = np.where(space.categorical, space.levels, 1)
        self._columns = np.repeat(np.arange(len(space)), sizes)
        self._options = np.concatenate([np.arange(size) for size in sizes])
        self.size = len(self._columns)

    def __call__(self, numbers: Floats) -> Weights:
        """Beyond its range, a number counts as the range's end."""
        space, columns = self._space, self._columns
        points = space.points(numbers).clip(0, 1)
        present = space.legalise(points).active & ~np.isnan(numbers)
        is_option = numbers[:, columns] == self._options
        values = np.where(space.categorical[columns], is_option, 2 * points[:, columns] - 1)
        return (values * present[:, columns]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Prior:
    space: Space
    """As far as its records reach."""
    layers: Sequence[Layer]
    defaults: Floats
    """Rows of `Space.numbers`: guesses at how a user sets what they don't tune."""
    family: str = ""
    """The kind of model, for shipped knowledge. It says which other names the parameters have."""
    cost_layers: Sequence[Layer] = ()
    """A network for the log of each task's cost. Empty if that isn't known."""

    def __post_init__(self) -> None:
        output_size(self.layers, self._features.size)
        output_size(self.cost_layers, self._features.size)
        if (
            not self.layers
            or self.defaults.shape[1:] != (len(self.space),)
            or not self.defaults.size
        ):
            raise InputError("the prior doesn't fit its space")

    def __reduce__(self) -> tuple[Any, ...]:
        # By its arguments, so that a checkpoint holds none of the tables that may change.
        return Prior, (self.space, self.layers, self.defaults, self.family, self.cost_layers)

    def regrets(self, numbers: Floats) -> Weights:
        """Each task's, at natural values. The last axis of `numbers` runs over the parameters."""
        features = self._features(numbers.reshape(-1, len(self.space)))
        logs = forward(self.layers, features.reshape(*numbers.shape[:-1], self._features.size))
        return np.exp(np.minimum(logs, 10)) - np.float32(FLOOR)

    def log_costs(self, numbers: Floats) -> Weights:
        """A column for each task."""
        return forward(self.cost_layers, self._features(numbers))

    @cached_property
    def _features(self) -> Features:
        return Features(self.space)
