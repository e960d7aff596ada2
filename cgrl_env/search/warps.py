"""Losses on scales that no change of unit or offset affects. Lower is better."""

import math
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats, Ints, kernel
from cgrl_env.search.ranking import Ranking

_CUT_OFF = 2.0
# A logarithmic warp is log(gap to the best + floor). The floor is a quantile of the gaps, scaled.
# The last is almost linear.
_FLOORS = np.array([(0.5, 1.0), (0.75, 4.0), (0.25, 0.7), (0.1, 0.5), (0.0, 0.3), (1.0, 100.0)])
_LOG_ODDS = np.array([0.0, 1.0, -2.0, -4.0, -5.0, 0.0, -4.0])  # of those, and then of the ranks
_ODDS_TRIALS = 25
_RANK_TOLL = 0.27  # ranks are evenly spaced, which flatters their likelihood by this much a point


class Warps(NamedTuple):
    """The losses under some rising functions, with a row for each. The first is the usual one."""

    targets: Floats
    log_slopes: Floats
    """Each function's, at each loss: what makes their likelihoods comparable."""
    log_odds: Floats

    @classmethod
    def only(cls, targets: Floats) -> Warps:
        return cls(targets[None], np.zeros((1, len(targets))), np.zeros(1))

    @property
    def log_densities(self) -> Floats:
        count = self.targets.shape[1]
        # A sharper warp explores less, so it has to fit better by some margin for each trial.
        odds = self.log_odds * max(1, count / _ODDS_TRIALS)
        return odds + self.log_slopes.sum(axis=1) * ((count - 1) / count)

    @property
    def plainest(self) -> Warps:
        row = min(len(self.targets), len(_FLOORS)) - 1
        return Warps.only(self.targets[row])

    def take(self, rows: Ints) -> Warps:
        return Warps(self.targets.take(rows, 1), self.log_slopes.take(rows, 1), self.log_odds)


def relative_gaps(losses: Floats, quantile: float) -> Floats:
    """0 at the best loss, and 1 at that quantile of the worse ones. Outliers are cut off at 2."""
    gaps = losses / 4 - losses.min() / 4  # so that nothing overflows
    worse = np.sort(gaps[(gaps > 0) & (gaps < math.inf)])
    typical = worse[int((len(worse) - 1) * quantile)] if len(worse) else 1.0
    return np.minimum(gaps, _CUT_OFF * typical) / typical


def _all_warps(ranking: Ranking) -> Warps:
    gaps = ranking.losses / 4 - ranking.best_loss / 4
    return Warps(*_warp(gaps, ranking.order, _FLOORS, _RANK_TOLL), _LOG_ODDS)


def _loss_warp(ranking: Ranking) -> Warps:
    targets = relative_gaps(ranking.losses, 0.75)
    return Warps.only(
        ((targets - targets.mean()) / (targets.std() or 1)).astype("f4").astype(float)
    )


TARGETS = {"auto": _all_warps, "loss": _loss_warp, "rank": lambda r: Warps.only(r.ranks)}


@kernel
def _warp(gaps: Floats, order: Ints, floors: Floats, rank_toll: float) -> tuple[Floats, Floats]:
    """Standardised targets and their log slopes. A failure stands a little above the worst."""
    count, size = len(gaps), 0
    levels, ranks, places = np.zeros(count + 1), np.zeros(count + 1), np.full(count, -1)
    for position, row in enumerate(order):
        if position and gaps[row] != gaps[order[position - 1]]:
            size += 1
        levels[size], places[row] = math.log(gaps[row]) if size else -np.inf, size
        ranks[size] = size + 1
    distinct = size + 1
    size = distinct + (len(order) < count)
    targets, log_slopes = np.zeros((len(floors) + 1, count)), np.zeros((len(floors) + 1, count))
    warped = np.zeros(size)
    for warp in range(len(targets) if size > 1 else 0):
        for level in range(distinct):
            warped[level] = -math.log(1 - ranks[level] / (1.3 * distinct + 1))
        if warp < len(floors) and distinct > 1:
            place = 1 + floors[warp, 0] * (distinct - 2)
            below, above = levels[int(place)], levels[min(int(place) + 1, distinct - 1)]
            floor = below + (place - int(place)) * (above - below) + math.log(floors[warp, 1])
            for level in range(distinct):
                excess = levels[level] - floor
                warped[level] = excess if excess > 40 else math.log1p(math.exp(excess))
        if size > distinct:
            warped[-1] = warped[-2] + 0.2 * (warped[-2] - warped[0] or 1.0)
        mean = spread = 0.0
        for row in range(count):
            mean += warped[places[row]] / count
        for row in range(count):
            spread += (warped[places[row]] - mean) ** 2 / count
        for row in range(count):
            place = places[row] % size
            # Rounding removes what a change of unit leaves in the last digits.
            targets[warp, row] = np.float32((warped[place] - mean) / spread**0.5)
            # Slopes from neighbours stay bounded at the best loss, and exist for ranks.
            rise = warped[min(place + 1, size - 1)] - warped[max(place - 1, 0)]
            toll = rank_toll if warp == len(floors) else 0.0
            log_slopes[warp, row] = np.float32(math.log(rise / spread**0.5 + 1e-300) - toll)
    return targets, log_slopes
