"""The surrogate, fitted to the trials: a forest, alone or blended with Gaussian processes."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.draws import Stream
from cgrl_env.search.goal import Ranking
from cgrl_env.search.models import Model
from cgrl_env.search.models.cold_view import ColdView
from cgrl_env.search.models.forest import Forest
from cgrl_env.search.models.hypotheses import Hypotheses
from cgrl_env.search.models.sklearn_forest import SklearnForest
from cgrl_env.search.models.terms import View
from cgrl_env.search.settings import SearchSettings
from cgrl_env.search.warps import TARGETS
from cgrl_env.space import Space

MODELS: dict[str, Callable[[Space, int, Stream], Model]] = {
    "blend": lambda space, trees, stream: Forest(trees, space.categorical, stream),
    "forest": lambda space, trees, stream: Forest(trees, space.categorical, stream),
    "sklearn": lambda space, trees, stream: SklearnForest(trees, stream),
}
# The forest's share of a blend grows with the trials, since it needs data and sees all of it, and
# with the noise: where the process explains everything, the forest would only blur it.
_FOREST_SHARE, _HALF_AT_TRIALS, _HALF_AT_NOISE = 0.2, 64, 1e-3
_cold_view = lru_cache(8)(ColdView)  # every episode of an environment has the same


class Beliefs:
    """What the models expect of the loss, on the scale of their targets."""

    def __init__(
        self, space: Space, settings: SearchSettings, priors: Sequence[View], stream: Stream
    ) -> None:
        self._model = MODELS[settings.surrogate](space, settings.trees, stream)
        self._warps = TARGETS[settings.target]
        is_blend = settings.surrogate == "blend"
        self.hypotheses = Hypotheses([_cold_view(space), *priors], stream) if is_blend else None
        self._share = 0.0
        self.targets = np.zeros(0)
        """One for each row of the ranking."""

    def update(self, ranking: Ranking, pending: Floats, focus: int) -> None:
        """Most candidates will be near the row `focus` of the ranking."""
        points, warps = ranking.points, self._warps(ranking)
        self.targets = warps.targets[0]
        if self.hypotheses:
            self.targets = self.hypotheses.fit(points, warps, pending, focus)
            count, noise = len(points), self.hypotheses.chosen.noise
            self._share = (
                _FOREST_SHARE / (1 + _HALF_AT_TRIALS / count) / (1 + _HALF_AT_NOISE / noise)
            )
        self._model.fit(points, self.targets)

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Each candidate's mean and deviation."""
        rough = self._model.predict(candidates)
        if not self.hypotheses:
            return rough
        smooth = self.hypotheses.predict(candidates)
        mean, deviation = (b + self._share * (a - b) for a, b in zip(rough, smooth, strict=True))
        return mean, deviation
