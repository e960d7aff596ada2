"""Surrogate models: arrays in, mean and deviation out."""

from typing import Protocol

from cgrl_env.jit import Floats


class Model(Protocol):
    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        """Learn from `points`, which only ever grow. `pending` are being evaluated, and most
        candidates will be near `focus`."""

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Each candidate's mean and deviation."""
