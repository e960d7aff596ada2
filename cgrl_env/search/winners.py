"""The best configurations of past tasks. They hold the narrow optima that a prior smooths over."""

from dataclasses import dataclass

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats, Ints
from cgrl_env.search.distance import nearest
from cgrl_env.search.ranking import Ranking

_TRIED = 1e-5  # an action has single precision, so a trial lies a little off its winner
_TIE = 0.02  # a gap in regret below which a past task hardly orders two points
_SHARPNESS = 1.5  # of the weights, for each tried winner beyond the first
_ALL_ROUNDER = 0.01


@dataclass(frozen=True, eq=False)
class Winners:
    points: Floats
    regrets: Floats
    """A row for each point and a column for each past task, where a typical regret is 1."""

    def __post_init__(self) -> None:
        points, regrets = self.points, self.regrets
        if not (points.ndim == regrets.ndim == 2 and len(points) == len(regrets) and regrets.size):
            raise InputError("the past winners don't fit their regrets")
        if not (np.isfinite(points).all() and np.isfinite(regrets).all()):
            raise InputError("the past winners aren't all finite")

    def tried(self, known: Floats, scales: Floats) -> tuple[Ints, Ints]:
        """The rows of the winners that are among `known`, and their rows there."""
        own = np.flatnonzero(nearest(self.points, known, scales) < _TRIED)
        gaps = abs(self.points[own, None] - known).sum(axis=2)
        return own, gaps.argmin(axis=1) if len(own) else own

    def likeness(self, ranking: Ranking, own: Ints, rows: Ints) -> Floats:
        """A weight for each past task, by how well it orders the winners that were evaluated."""
        ended = rows < len(ranking.points)
        ranks, regrets = ranking.ranks[rows[ended]], self.regrets[own[ended]]
        order = np.sign(ranks[:, None] - ranks)[..., None]
        discord = abs(np.tanh((regrets[:, None] - regrets) / _TIE) - order).sum(axis=(0, 1))
        weights = np.exp(-_SHARPNESS * (discord - discord.min()) / max(len(ranks), 1))
        return weights / weights.sum()

    def next(self, own: Ints, weights: Floats) -> tuple[int | None, float, float]:
        """The row that adds most to the rows `own`, and the mean regret before and after it."""
        best = self.regrets[own].min(axis=0, initial=1.0)
        after = np.minimum(self.regrets, best) @ weights
        # Of two that add nothing, the better all-rounder wins.
        scores = after + _ALL_ROUNDER * (self.regrets @ weights)
        scores[own] = np.inf
        row = int(scores.argmin())
        return row if scores[row] < np.inf else None, float(best @ weights), float(after[row])


def greedy_rows(regrets: Floats, size: int) -> list[int]:
    """Repeatedly take the row that most lowers the mean of the columns' best regrets."""
    best = np.full(regrets.shape[1], np.inf)
    rows: list[int] = []
    for _ in range(min(size, len(regrets))):
        means = np.minimum(regrets, best).mean(axis=1)
        means[rows] = np.inf
        rows.append(int(np.lexsort((regrets.mean(axis=1), means))[0]))
        best = np.minimum(best, regrets[rows[-1]])
    return rows
