"""The surrogate, fitted to the trials: a forest, alone or blended with Gaussian processes."""

from collections.abc import Callable, Sequence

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
# The forest's share of a blend grows with the trials: it needs data, and it sees all of it.
_FOREST_SHARE, _HALF_SHARE_AT = 0.15, 64


class Beliefs:
    """What the models expect of the loss, on the scale of their targets."""

    def __init__(
        self, space: Space, settings: SearchSettings, priors: Sequence[View], stream: Stream
    ) -> None:
        self._model = MODELS[settings.surrogate](space, settings.trees, stream)
        self._warps = TARGETS[settings.target]
        is_blend = settings.surrogate == "blend"
        self.hypotheses = Hypotheses([ColdView(space), *priors], stream) if is_blend else None
        self._share = self.median = 0.0
        """The target of the median trial."""

    def update(self, ranking: Ranking, pending: Floats, focus: int) -> None:
        """Most candidates will be near the row `focus` of the ranking."""
        points, warps = ranking.points, self._warps(ranking)
        targets = warps.targets[0]
        if self.hypotheses:
            targets = self.hypotheses.fit(points, warps, pending, focus)
            self._share = _FOREST_SHARE * len(points) / (len(points) + _HALF_SHARE_AT)
        self.median = targets[ranking.order[len(ranking.order) // 2]]
        self._model.fit(points, targets)

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Each candidate's mean and deviation."""
        rough = self._model.predict(candidates)
        if not self.hypotheses:
            return rough
        smooth = self.hypotheses.predict(candidates)
        mean, deviation = (b + self._share * (a - b) for a, b in zip(rough, smooth, strict=True))
        return mean, deviation
