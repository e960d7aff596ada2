"""A small Gaussian process with a Matérn 5/2 kernel and one length scale for each parameter.

It is written without LAPACK: at this size plain loops are as fast, and start no threads.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgrl_env.jit import Floats, Ints, kernel
from cgrl_env.search.distance import gap
from cgrl_env.space import Space

Singles = NDArray[np.float32]

MAX_POINTS = 64
_MAX_PENDING = 64
# Priors. A weight is an inverse squared length scale, shared out among the active parameters.
_NUMBER_WEIGHT, _CATEGORY_WEIGHT, _LOG_NOISE = 15.0, 2.5, -6.0
_WEIGHT_PRECISION, _NOISE_PRECISION = 0.5, 0.1
_OPTIMISM = 0.25  # evaluated points cluster in one basin, and say too little for the rest
_FIRST_ROUNDS = 12


class GaussianProcess:
    """Its weights and noise take a step or two up their posterior at each fit."""

    def __init__(self, space: Space) -> None:
        self._scales = space.distance_scales
        draws = np.random.default_rng(0).random((64, len(space)))
        active = space.legalise(draws).active.sum() / len(draws)
        weights = np.where(space.categorical, _CATEGORY_WEIGHT, _NUMBER_WEIGHT) / (active + 2)
        logs = np.append(np.log(weights), _LOG_NOISE)
        precisions = np.append(np.full(len(space), _WEIGHT_PRECISION), _NOISE_PRECISION)
        self._prior = np.array([logs, precisions])
        self._weights = np.exp(logs)  # the noise comes last
        self._steps = np.full(len(logs), 0.3)
        self._model: tuple[Singles, ...] = ()
        self._mean = self._amplitude = 0.0

    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        self._mean = targets.sum() / len(targets) - _OPTIMISM
        columns, residuals = np.ascontiguousarray(points.T), targets - self._mean
        weights, scales = self._weights, self._scales
        if len(points) > MAX_POINTS:
            rows = _thin_out(columns, focus, weights, scales)
            columns, residuals = np.ascontiguousarray(columns[:, rows]), residuals[rows]
        count = len(residuals)
        for _ in range(_FIRST_ROUNDS if not self._model else 2 if count < MAX_POINTS / 2 else 1):
            whitener, slopes = _factorise(columns, weights, scales)
            gradient = _gradient(columns, residuals, whitener, slopes, weights, scales)
            _climb(weights, self._steps, gradient, self._prior)
        if len(pending):
            columns = np.ascontiguousarray(np.hstack([columns, pending[-_MAX_PENDING:].T]))
        whitener, _ = _factorise(columns, weights, scales)
        # A pending point is believed to score as predicted: it lowers the deviation, no more.
        whitened = np.zeros(len(whitener))
        whitened[:count] = whitener[:count, :count] @ residuals
        self._amplitude = math.sqrt(whitened @ whitened / count)
        parts = columns, whitener, whitened, weights, scales
        self._model = tuple(part.astype(np.float32) for part in parts)

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        mean, deviation = _predict(np.ascontiguousarray(candidates.T, np.float32), *self._model)
        return mean + self._mean, deviation * self._amplitude


@kernel
def _thin_out(columns: Floats, focus: Floats, weights: Floats, scales: Floats) -> Ints:
    """`MAX_POINTS` rows that cover all the points: densely near `focus`, sparsely far from it."""
    dimensions, count = columns.shape
    rows = np.zeros(MAX_POINTS, np.int64)
    to_focus, to_kept, squared = np.zeros(count), np.zeros(count), np.zeros(count)
    for kept in range(MAX_POINTS):
        for column in range(dimensions):
            value = columns[column, rows[kept - 1]] if kept else focus[column]
            weight, scale = weights[column], scales[column]
            for row in range(count):
                squared[row] += weight * gap(columns[column, row], value, scale)
        top = -np.inf
        for row in range(count):
            if kept == 0:
                to_focus[row], to_kept[row] = squared[row], np.inf
            else:
                to_kept[row] = -1.0 if row == rows[kept - 1] else min(to_kept[row], squared[row])
            need = to_kept[row] / (to_focus[row] + 0.1) if kept else -to_focus[row]
            if need > top:
                top, rows[kept] = need, row
            squared[row] = 0.0
    return rows


@kernel
def _climb(weights: Floats, steps: Floats, gradient: Floats, prior: Floats) -> None:
    """One step of Rprop on the logs of `weights`. It needs only the sign of each slope."""
    for index in range(len(weights)):
        log = math.log(weights[index])
        slope = gradient[index] - prior[1, index] * (log - prior[0, index])
        size = abs(steps[index]) * (1.3 if slope * steps[index] > 0 else 0.5)
        size = min(max(size, 0.05), 0.8) if abs(slope) > 1e-9 else 0.0
        steps[index] = size if slope > 0 else -size
        weights[index] = math.exp(min(max(log + steps[index], -12.0), 7.0))


@kernel
def _matern(squared: Any) -> tuple[Any, Any]:
    """The kernel at a squared distance, and its slope there."""
    one = np.float32(1)
    distance = np.sqrt(min(np.float32(5) * squared, np.float32(900)))
    # exp(-distance) as a power of a short series, since a call to exp can't be vectorised.
    x = distance * np.float32(1 / 16)
    series = x * np.float32(1 / 24) + x * x * np.float32(1 / 120) + np.float32(1 / 6)
    decay = one / (one + x * (one + x * (np.float32(0.5) + x * series)))
    decay *= decay
    decay *= decay
    decay *= decay
    decay *= decay
    value = (one + distance + distance * distance * np.float32(1 / 3)) * decay
    return value, np.float32(-5 / 6) * (one + distance) * decay


@kernel
def _factorise(columns: Floats, weights: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """The inverse of the covariance's Cholesky factor, and the kernel's slope at each pair."""
    dimensions, count = columns.shape
    factor, slopes = np.zeros((count, count)), np.zeros((count, count))
    whitener = np.zeros((count, count))
    for i in range(count):
        for column in range(dimensions):
            weight, value, scale = weights[column], columns[column, i], scales[column]
            for j in range(i):
                factor[i, j] += weight * gap(columns[column, j], value, scale)
        for j in range(i):
            factor[i, j], slopes[i, j] = _matern(factor[i, j])
        # With the first i rows inverted, the next row of the factor is a plain product.
        remainder = 1.0 + weights[dimensions]
        for j in range(i):
            entry = 0.0
            for k in range(j + 1):
                entry += whitener[j, k] * factor[i, k]
            remainder -= entry * entry
            for k in range(j + 1):
                whitener[i, k] -= entry * whitener[j, k]
        whitener[i, i] = 1.0
        # A row that rounding has made impossible is left out.
        inverse = remainder**-0.5 if remainder > weights[dimensions] / 2 else 0.0
        for k in range(i + 1):
            whitener[i, k] *= inverse
    return whitener, slopes


@kernel
def _gradient(
    columns: Floats,
    residuals: Floats,
    whitener: Floats,
    slopes: Floats,
    weights: Floats,
    scales: Floats,
) -> Floats:
    """The slope of the log marginal likelihood in the log of each weight, at the best amplitude."""
    dimensions, count = columns.shape
    solved, energy = np.zeros(count), 1e-12
    for i in range(count):
        whitened = 0.0
        for k in range(i + 1):
            whitened += whitener[i, k] * residuals[k]
        energy += whitened * whitened
        for k in range(i + 1):
            solved[k] += whitened * whitener[i, k]
    gradient, pull = np.zeros(dimensions + 1), np.zeros(count)
    for i in range(count):
        # Row i of (a aᵀ / amplitude - K⁻¹): Rasmussen and Williams, equation 5.9.
        for j in range(i + 1):
            pull[j] = solved[i] * solved[j] * count / energy
        for k in range(i, count):
            entry = whitener[k, i]
            for j in range(i + 1):
                pull[j] -= entry * whitener[k, j]
        gradient[dimensions] += pull[i] * weights[dimensions] / 2
        for column in range(dimensions):
            total, value, scale = 0.0, columns[column, i], scales[column]
            for j in range(i):
                total += pull[j] * slopes[i, j] * gap(columns[column, j], value, scale)
            gradient[column] += total * weights[column]
    return gradient


@kernel
def _predict(
    candidates: Singles,
    columns: Singles,
    whitener: Singles,
    whitened: Singles,
    weights: Singles,
    scales: Singles,
) -> tuple[Floats, Floats]:
    dimensions, count = candidates.shape
    covariances = np.zeros((len(whitener), count), np.float32)
    projection = np.zeros(count, np.float32)
    mean, deviation = np.zeros(count), np.zeros(count)
    for i in range(len(whitener)):
        for column in range(dimensions):
            weight, value, scale = weights[column], columns[column, i], scales[column]
            for index in range(count):
                covariances[i, index] += weight * gap(candidates[column, index], value, scale)
        for index in range(count):
            covariances[i, index] = _matern(covariances[i, index])[0]
        for j in range(i + 1):
            entry = whitener[i, j]
            for index in range(count):
                projection[index] += entry * covariances[j, index]
        for index in range(count):
            mean[index] += whitened[i] * projection[index]
            deviation[index] += projection[index] ** 2
            projection[index] = 0
    for index in range(count):
        deviation[index] = max(1.0 - deviation[index], 0.0) ** 0.5
    return mean, deviation
