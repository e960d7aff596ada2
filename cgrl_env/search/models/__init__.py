"""Surrogate models: arrays in, mean and deviation out."""

from typing import Protocol

from cgrl_env.jit import Floats


class Model(Protocol):
    def fit(self, points: Floats, targets: Floats) -> None:
        """`points` start with those of the last fit."""

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Each candidate's mean and deviation."""
