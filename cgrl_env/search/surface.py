"""The surrogate's Gaussian process, fitted closely once, to explain a finished search."""

from typing import Self

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.models.cold_view import ColdView
from cgrl_env.search.models.covariance import thin_out
from cgrl_env.search.models.gaussian_process import GaussianProcess
from cgrl_env.search.ranking import Ranking
from cgrl_env.search.warps import TARGETS
from cgrl_env.space import Space

MAX_POINTS = 256
_ROUNDS = 25
LEAST_POINTS = 5


class Surface:
    """One objective over the space. It has no prior, so it shows only what these trials do.

    A search's warp of the losses resolves the best trials and blurs the worst, so a second process
    sees them almost unwarped.
    """

    def __init__(self, space: Space, ranking: Ranking) -> None:
        rows = ranking.order
        self.space, self.points, self.losses = space, ranking.points[rows], ranking.losses[rows]
        """Those that didn't fail, best first."""
        warps = TARGETS["auto"](Ranking(self.points, self.losses))
        process = GaussianProcess(ColdView(space))
        inputs = process.view(self.points)
        kept = thin_out(inputs, 0, min(len(rows), MAX_POINTS), process.weights, process.scales)
        inputs, fitted = inputs.take(kept, 1), warps.take(kept)
        process.fit(inputs, fitted.plainest, _ROUNDS)
        self._means = [(process.mean_function(), warps.plainest.targets[0])]
        process.fit(inputs, fitted, _ROUNDS)
        self._means.append((process.mean_function(), warps.targets[process.warp]))

    @classmethod
    def of(cls, space: Space, ranking: Ranking) -> Self | None:
        """None if the trials are too few, or all alike."""
        losses = ranking.losses[ranking.order]
        return (
            cls(space, ranking) if len(losses) >= LEAST_POINTS and losses[0] < losses[-1] else None
        )

    def expected_targets(self, points: Floats) -> Floats:
        """At the legal point nearest to each, under the warp that explains the losses best."""
        return self._means[-1][0](self.space.legalise(points).points)

    def expected_losses(self, points: Floats) -> Floats:
        """At the legal point nearest to each, and within the range of the losses seen."""
        legal = self.space.legalise(points).points
        first, second = (np.interp(f(legal), targets, self.losses) for f, targets in self._means)
        return first / 2 + second / 2
