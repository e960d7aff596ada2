"""What a Gaussian process is told of its inputs, before any trial."""

import enum
from typing import NamedTuple, Protocol

import numpy as np

from cgrl_env.jit import Floats


class Group(enum.IntEnum):
    """Terms whose weights are learned together."""

    FIXED = 0
    COORDINATES = enum.auto()
    CURVES = enum.auto()
    LINEAR = enum.auto()
    """What is measured on a linear scale, where a logarithmic one is offered too."""
    PRIOR_MEAN = enum.auto()
    PRIOR_FEATURES = enum.auto()
    PRIOR_COORDINATES = enum.auto()
    STUDIES = enum.auto()
    AMPLITUDE = enum.auto()
    NOISE = enum.auto()


class Term(NamedTuple):
    """One row of the inputs: a coordinate of the Matérn kernel, or a feature of a linear model."""

    weight: float
    """A coordinate's inverse squared length scale, or the variance of a feature's coefficient."""
    group: Group = Group.FIXED
    scale: float = 0.0
    """As in `Space.distance_scales` for a coordinate, and 0 for a feature."""
    lean: float = 0.0
    """The mean of a feature's coefficient, in deviations."""
    column: int = -1
    """The parameter whose relevance multiplies the weight."""
    subgroup: Group = Group.FIXED


class View(Protocol):
    """One way to look at a space."""

    terms: list[Term]
    """One for each row of the inputs, and then the amplitude and the noise."""

    def __call__(self, points: Floats) -> Floats:
        """The inputs of legal points, with a column for each."""


def closing_terms(amplitude: float, log_noise: float) -> list[Term]:
    return [Term(amplitude, Group.AMPLITUDE), Term(np.exp(log_noise), Group.NOISE)]
