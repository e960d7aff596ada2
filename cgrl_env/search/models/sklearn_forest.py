"""scikit-learn's random forest, grown anew at each fit."""

from typing import Any

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.draws import Stream, below


class SklearnForest:
    def __init__(self, trees: int, stream: Stream) -> None:
        self._size = trees
        self._stream = stream
        self._trees: list[Any] = []

    def fit(self, points: Floats, targets: Floats) -> None:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(self._size, random_state=below(self._stream, 2**31))
        self._trees = forest.fit(points, targets).estimators_

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        singles = candidates.astype(np.float32)
        predictions = np.array([tree.predict(singles, check_input=False) for tree in self._trees])
        return predictions.mean(axis=0), predictions.std(axis=0)
