"""The surrogate, fitted to the trials."""

from collections.abc import Callable

from cgrl_env.jit import Floats
from cgrl_env.search.draws import Stream
from cgrl_env.search.goal import Ranking
from cgrl_env.search.models import Model
from cgrl_env.search.models.blend import Blend
from cgrl_env.search.models.forest import Forest
from cgrl_env.search.models.gaussian_process import GaussianProcess
from cgrl_env.search.models.sklearn_forest import SklearnForest
from cgrl_env.search.warps import TARGETS
from cgrl_env.space import Space

MODELS: dict[str, Callable[[Space, int, Stream], Model]] = {
    "blend": lambda space, trees, stream: Blend(
        Forest(trees, space.categorical, stream), GaussianProcess(space)
    ),
    "forest": lambda space, trees, stream: Forest(trees, space.categorical, stream),
    "sklearn": lambda space, trees, stream: SklearnForest(trees, stream),
}


class Beliefs:
    """What a model expects of the loss, on the scale of `targets`."""

    def __init__(self, model: Model, target: str) -> None:
        self._model, self._warp = model, TARGETS[target]
        self.predict = model.predict
        self.median = 0.0
        """The target of the median trial."""

    def update(self, ranking: Ranking, pending: Floats, focus: Floats) -> None:
        targets = self._warp(ranking)
        self.median = targets[ranking.order[len(ranking.order) // 2]]
        self._model.fit(ranking.points, targets, pending, focus)
