"""A Gaussian process on one view of a space. It chooses the warp of the losses as it fits."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from cgrl_env.jit import Floats, Ints, kernel
from cgrl_env.search.models import covariance
from cgrl_env.search.models.terms import Group, View
from cgrl_env.search.warps import Warps

# The prior deviation of each learned log weight.
_SPREADS = {
    Group.COORDINATES: 0.7,
    Group.CURVES: 1.0,
    Group.LINEAR: 1.5,
    Group.PRIOR_MEAN: 0.5,
    Group.PRIOR_FEATURES: 0.7,
    Group.PRIOR_COORDINATES: 0.7,
    Group.STUDIES: 2.0,
    Group.AMPLITUDE: 1.0,
    Group.NOISE: 3.0,
}
_LEAST_NOISE = 1e-8


class GaussianProcess:
    """Its weights take a few steps up their posterior at each fit."""

    def __init__(self, view: View) -> None:
        self.view = view
        weights, groups, scales, leans, columns, subgroups = np.array(view.terms, float).T.copy()
        self.weights, self.scales = weights.copy(), scales[:-2]
        self._logs, self._leans = np.log(weights), leans[:-2]
        relevances = np.where(columns < 0, Group.FIXED, len(Group) + columns)
        self._owners = np.column_stack([groups, subgroups, relevances]).astype(int)
        spreads = [_SPREADS.get(group, 0.0) for group in Group]
        count = int(columns.max()) + 1
        # The more parameters there are, the likelier it is that most of them are idle.
        self._spreads = np.append(spreads, np.full(count, 0.7 + 0.45 * math.log(max(count, 4))))
        self._shifts, self._steps = np.zeros(len(self._spreads)), np.full(len(self._spreads), 0.3)
        self.evidence = 0.0
        """The log density of the losses and the weights, up to a term that all views share."""
        self.warp, self.unit = 0, 1.0
        """It predicts `unit` times the targets of that warp."""

    def fit(self, inputs: Floats, warps: Warps, rounds: int, doubts: Floats | None = None) -> None:
        """Columns of `inputs` beyond the targets are pending. They lower the deviation, no more.

        `doubts` are variances that add to the noise of each target.
        """
        self._inputs = inputs
        for remaining in range(rounds, -1, -1):
            weights, scales = self.weights, self.scales
            self._means = means = self._leans * np.sqrt(weights[:-2])
            lower, slopes = covariance.covariances(inputs, inputs, weights, scales, True)
            if doubts is not None:
                lower[np.diag_indices(len(doubts))] += doubts * self.unit**2
            self._whitener = whitener = covariance.whitener_of(lower, weights[covariance.NOISE])
            self.warp, self.unit, self.evidence, self._whitened = _likeliest_warp(
                whitener, inputs, means, warps.targets, warps.log_densities
            )
            if remaining:
                gradient = covariance.likelihood_slopes(
                    inputs, self._whitened, whitener, slopes, weights, scales, means
                )
                if doubts is not None:
                    gradient[covariance.AMPLITUDE] -= self._doubt_slope(doubts)
                _climb(self._shifts, self._steps, self._spreads, self._owners, gradient)
                self.weights = np.exp(self._logs + self._shifts[self._owners].sum(axis=1))
                self.weights[covariance.NOISE] += _LEAST_NOISE
        self.evidence -= ((self._shifts / (self._spreads + 1e-9)) ** 2).sum() / 2

    def _doubt_slope(self, doubts: Floats) -> float:
        """The doubts' part of the likelihood's slope if the whole covariance is scaled."""
        whitener = self._whitener[: len(doubts), : len(doubts)]
        pulls = (self._whitened @ whitener) ** 2 - (whitener**2).sum(axis=0)
        return float(pulls @ doubts) * self.unit**2 / 2

    @property
    def noise(self) -> float:
        """The variance of what it can't explain, on the scale of its warp's targets."""
        return self.weights[covariance.NOISE] / self.unit**2

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Each candidate's mean and deviation, on the scale of its warp's targets."""
        inputs, weights, scales = self.view(candidates), self.weights, self.scales
        cross, _ = covariance.covariances(self._inputs, inputs, weights, scales, False)
        mean, deviation = covariance.posterior(
            inputs, cross, self._whitener, self._whitened, weights, scales, self._means
        )
        return mean / self.unit, deviation / self.unit

    def mean_function(self) -> Callable[[Floats], Floats]:
        """The mean as `predict` has it now. With many points it is far smaller and faster."""
        count = len(self._whitened)
        solved = self._whitened @ self._whitener[:count, :count] / self.unit
        known, means = self._inputs[:, :count].copy(), self._means / self.unit
        return partial(_mean, self.view, known, self.weights, self.scales, means, solved)


def _mean(
    view: View,
    known: Floats,
    weights: Floats,
    scales: Floats,
    means: Floats,
    solved: Floats,
    points: Floats,
) -> Floats:
    inputs = view(points)
    return (
        means @ inputs + covariance.covariances(inputs, known, weights, scales, False)[0] @ solved
    )


@kernel
def _likeliest_warp(
    whitener: Floats, inputs: Floats, means: Floats, targets: Floats, log_densities: Floats
) -> tuple[int, float, float, Floats]:
    """Its row, its likeliest unit, their log likelihood, and the whitened residuals."""
    count = targets.shape[1]
    prior_mean = np.zeros((1, count))
    for row in range(len(means)):
        for i in range(count):
            prior_mean[0, i] += means[row] * inputs[row, i]
    expected = covariance.whiten(whitener, prior_mean)[0]
    whitened, freedom = covariance.whiten(whitener, targets), max(count - 1, 1)
    best, best_unit, top = 0, 1.0, -np.inf
    for warp in range(len(targets)):
        energy = agreement = 0.0
        for i in range(count):
            energy += whitened[warp, i] ** 2
            agreement += whitened[warp, i] * expected[i]
        root = math.sqrt(agreement**2 + 4 * energy * freedom)
        unit = (agreement + root) / (2 * energy) if energy else 1.0
        score = unit * (agreement - unit * energy / 2) + freedom * math.log(unit)
        if score + log_densities[warp] > top:
            best, best_unit, top = warp, unit, score + log_densities[warp]
    for i in range(count):
        top += math.log(whitener[i, i]) - expected[i] ** 2 / 2
        expected[i] = best_unit * whitened[best, i] - expected[i]
    return best, best_unit, top, expected


@kernel
def _climb(shifts: Floats, steps: Floats, spreads: Floats, owners: Ints, gradient: Floats) -> None:
    """One step of Rprop, which needs only the sign of each slope."""
    slopes = np.zeros(len(shifts))
    for term in range(len(owners)):
        for owner in owners[term]:
            slopes[owner] += gradient[term]
    for index in range(len(shifts)):
        if spreads[index]:
            slope = slopes[index] - shifts[index] / spreads[index] ** 2
            size = abs(steps[index]) * (1.3 if slope * steps[index] > 0 else 0.5)
            size = min(max(size, 0.05), 0.8) if abs(slope) > 1e-6 else 0.0
            steps[index] = size if slope > 0 else -size
            shifts[index] = min(max(shifts[index] + steps[index], -14.0), 9.0)
