"""A Gaussian process for smooth slopes, with the forest for branches and plateaus."""

from cgrl_env.jit import Floats
from cgrl_env.search.models.forest import Forest
from cgrl_env.search.models.gaussian_process import MAX_POINTS, GaussianProcess

_FOREST_SHARE = 0.3


class Blend:
    """The forest's share grows with the trials: it needs data, and it sees all of it."""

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
