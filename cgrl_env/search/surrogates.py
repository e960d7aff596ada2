"""The models that screen a pool."""

from typing import Any, Protocol

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search._x import X
from cgrl_env.search.distance import stretches
from cgrl_env.search.draws import Stream, below
from cgrl_env.search.forest import Forest
from cgrl_env.search.process import GaussianProcess
from cgrl_env.search.settings import SearchSettings
from cgrl_env.space import Space


class Surrogate(Protocol):
    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        """Learn from `points`, which only ever grow. `pending` are being evaluated."""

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
    """The forest, for branches and plateaus, with a Gaussian process for smooth slopes."""

    def __init__(self, forest: Forest, process: GaussianProcess) -> None:
        self._forest, self._process = forest, process

    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        if X.get("fw", 0.15):
            self._forest.fit(points, targets, pending, focus)
        self.n = len(points)
        self._process.fit(points, targets, pending, focus)

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        w = X.get("fw", 0.15) * (self.n / (self.n + X["fn"]) if X.get("fn") else 1)
        gm, gd = self._process.predict(candidates)
        if not w:
            return gm, gd
        fm, fd = self._forest.predict(candidates)
        v = X.get("fv", w)
        return w * fm + (1 - w) * gm, v * fd + (1 - v) * gd


def make_surrogate(space: Space, settings: SearchSettings, stream: Stream) -> Surrogate | None:
    if settings.surrogate == "none":
        return None
    if settings.surrogate == "sklearn":
        return SklearnForest(settings.trees, stream)
    forest = Forest(settings.trees, space.categorical, stream)
    if settings.surrogate == "forest":
        return forest
    return Blend(
        forest,
        GaussianProcess(
            stretches(space),
            space.legalise(np.random.default_rng(0).random((64, len(space)))).active.sum(1).mean(),
        ),
    )
