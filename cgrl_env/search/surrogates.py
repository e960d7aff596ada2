"""The models that screen a pool."""

from typing import Any, Protocol

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.draws import Stream, below
from cgrl_env.search.forest import Forest
from cgrl_env.search.process import MAX_POINTS, GaussianProcess
from cgrl_env.search.settings import SearchSettings
from cgrl_env.space import Space

_FOREST_SHARE = 0.3


class Surrogate(Protocol):
    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        """Learn from `points`, which only ever grow. `pending` are being evaluated, and most
        candidates will be near `focus`."""

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Each candidate's mean and deviation."""


class SklearnForest:
    """scikit-learn's random forest, grown anew at each fit."""

    def __init__(self, trees: int, stream: Stream) -> None:
        self._size = trees
        self._stream = stream
        self._trees: list[Any] = []

    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(self._size, random_state=below(self._stream, 2**31))
        self._trees = forest.fit(points, targets).estimators_

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        singles = candidates.astype(np.float32)
        predictions = np.array([tree.predict(singles, check_input=False) for tree in self._trees])
        return predictions.mean(axis=0), predictions.std(axis=0)


class Blend:
    """A Gaussian process for smooth slopes, with the forest for branches and plateaus.

    The forest's share grows with the history: it needs data, and it sees all of it.
    """

    def __init__(self, forest: Forest, process: GaussianProcess) -> None:
        self._forest, self._process = forest, process
        self._share = 0.0

    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        self._share = _FOREST_SHARE * len(points) / (len(points) + MAX_POINTS)
        self._forest.fit(points, targets, pending, focus)
        self._process.fit(points, targets, pending, focus)

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        rough, smooth = self._forest.predict(candidates), self._process.predict(candidates)
        mean, deviation = (b + self._share * (a - b) for a, b in zip(rough, smooth, strict=True))
        return mean, deviation


def make_surrogate(space: Space, settings: SearchSettings, stream: Stream) -> Surrogate | None:
    if settings.surrogate == "none":
        return None
    if settings.surrogate == "sklearn":
        return SklearnForest(settings.trees, stream)
    forest = Forest(settings.trees, space.categorical, stream)
    if settings.surrogate == "forest":
        return forest
    return Blend(forest, GaussianProcess(space))
