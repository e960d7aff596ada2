"""The surrogate, fitted to the trials: a forest, alone or blended with Gaussian processes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.draws import Stream
from cgrl_env.search.models import Model
from cgrl_env.search.models.cold_view import ColdView
from cgrl_env.search.models.forest import Forest
from cgrl_env.search.models.hypotheses import Hypotheses
from cgrl_env.search.models.sklearn_forest import SklearnForest
from cgrl_env.search.models.terms import View
from cgrl_env.search.ranking import Ranking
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
_SLOPE_QUANTILE = 0.1  # of the distinct losses at each end, by which a warp is continued
_HUGE = 1e290
_FAR = 1e3  # in targets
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
        self._kept: tuple[Ranking, int] | None = None
        self._ranking = Ranking(np.zeros((0, len(space))), np.zeros(0))
        self.targets = np.zeros(0)
        """One for each row of the ranking."""

    def update(self, ranking: Ranking, pending: Floats, focus: int, keep: bool = False) -> None:
        """Most candidates will be near the row `focus` of the ranking.

        With `keep`, this fit also serves later calls for the same trials.
        """
        if self._kept == (ranking, len(pending)):
            return
        self._kept = (ranking, len(pending)) if keep else None
        points, warps = ranking.points, self._warps(ranking)
        self._ranking, self.targets = ranking, warps.targets[0]
        vars(self).pop("_knots", None)
        if self.hypotheses:
            self.targets = self.hypotheses.fit(points, warps, pending, focus, ranking.doubts)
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

    def warp(self, losses: Floats) -> Floats:
        """Any losses on the scale of the targets."""
        return np.interp(losses, *self._knots)

    def unwarp(self, targets: Floats) -> Floats:
        return np.interp(targets, *self._knots[::-1])

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        """The distinct losses and their targets, continued in a straight line at both ends."""
        order = self._ranking.order
        losses, first = np.unique(self._ranking.losses[order], return_index=True)
        targets, inner = self.targets[order[first]], max(1, int(_SLOPE_QUANTILE * len(first)))
        slopes = np.full(2, abs(losses[0]) or 1.0)
        if len(losses) > 1:
            ends, inners = [0, -1], [inner, -1 - inner]
            rises = abs(targets[inners] - targets[ends])
            slopes = abs(losses[inners] - losses[ends]) / np.maximum(rises, 1e-6)
        return (
            np.concatenate([losses[:1] - _FAR * slopes[0], losses, losses[-1:] + _FAR * slopes[1]]),
            np.concatenate([targets[:1] - _FAR, targets, targets[-1:] + _FAR]),
        )


class JointBeliefs:
    """Beliefs about each of several objectives, and about each constraint."""

    def __init__(self, new_beliefs: Callable[[], Beliefs]) -> None:
        self._beliefs: dict[Hashable, Beliefs] = defaultdict(new_beliefs)

    def about(
        self, key: Hashable, losses: Floats, ranking: Ranking, pending: Floats, focus: int
    ) -> Beliefs:
        """`losses` has one for each row of `ranking`. Those that are NaN are left out."""
        rows, beliefs = np.flatnonzero(~np.isnan(losses)), self._beliefs[key]
        doubts = None if ranking.doubts is None else ranking.doubts[rows]
        measured = Ranking(ranking.points[rows], losses[rows].clip(-_HUGE, _HUGE), doubts)
        if beliefs.hypotheses:
            beliefs.hypotheses.drop_refuted()  # a prior knows one quantity, and we don't know which
        beliefs.update(measured, pending, int(abs(rows - focus).argmin()))
        return beliefs
