"""Several views of one space, each with its Gaussian process, weighed by their evidence."""

from collections.abc import Sequence

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.draws import Stream, uniform
from cgrl_env.search.models.covariance import thin_out
from cgrl_env.search.models.gaussian_process import GaussianProcess
from cgrl_env.search.models.terms import View
from cgrl_env.search.warps import Warps

MAX_POINTS = 100
_MAX_PENDING = 64
_FIRST_ROUNDS, _ROUNDS = 12, 3
_PRIOR_LOG_ODDS = 1.5  # of each other view against the cold one
_REFUTED = 1e-4


class Hypotheses:
    """Each fit draws the one that predicts. The first view is the cold one."""

    def __init__(self, views: Sequence[View], stream: Stream) -> None:
        self.processes = [GaussianProcess(view) for view in views]
        self.chosen = self.processes[0]
        self.chances = np.full(len(views), 1 / len(views))
        self._stream, self._is_fitted = stream, False

    def fit(
        self,
        points: Floats,
        warps: Warps,
        pending: Floats,
        focus: int,
        doubts: Floats | None = None,
    ) -> Floats:
        """Returns the targets that it predicts. Most candidates will be near the row `focus`."""
        cold, kept, count = self.processes[0], warps, len(points)
        if count > MAX_POINTS:
            rows = thin_out(cold.view(points), focus, MAX_POINTS, cold.weights, cold.scales)
            points, kept = points[rows], warps.take(rows)
            doubts = None if doubts is None else doubts[rows]
        if len(pending):
            points = np.vstack([points, pending[-_MAX_PENDING:]])
        rounds = _ROUNDS if count < MAX_POINTS / 2 else 1
        for process in self.processes:
            inputs = process.view(points)
            if not self._is_fitted and count > _FIRST_ROUNDS:
                # On a resumed search's crowded points, ranks would win before the weights settle.
                process.fit(inputs, kept.plainest, _FIRST_ROUNDS, doubts)
            process.fit(inputs, kept, rounds if self._is_fitted else _FIRST_ROUNDS, doubts)
        self._is_fitted = True
        if len(self.processes) > 1:
            logs = np.array([process.evidence for process in self.processes])
            logs[0] -= _PRIOR_LOG_ODDS
            odds = np.exp(logs - logs.max())
            self.chances = odds / odds.sum()
            drawn = self.chances.cumsum()[:-1].searchsorted(uniform(self._stream))
            self.chosen = self.processes[drawn]
        return warps.targets[self.chosen.warp]

    def drop_refuted(self) -> None:
        """Stop fitting the views, but for the cold one, that the evidence has all but ruled out."""
        kept = np.flatnonzero((self.chances > _REFUTED) | (np.arange(len(self.chances)) == 0))
        self.processes, self.chances = [self.processes[i] for i in kept], self.chances[kept]
        self.chosen = self.chosen if self.chosen in self.processes else self.processes[0]

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        return self.chosen.predict(candidates)
