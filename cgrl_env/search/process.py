"""A small Gaussian process with a Matérn 5/2 kernel and one length scale for each parameter.

It is written without LAPACK: at this size plain loops are as fast, and start no threads.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgrl_env.jit import Floats, kernel
from cgrl_env.search._x import X
from cgrl_env.search.distance import gap

Singles = NDArray[np.float32]


class GaussianProcess:
    def __init__(self, stretch: Floats, dact) -> None:
        self._stretch = stretch
        dimensions = len(stretch)
        # The logs of each column's inverse squared length scale, then the log of the noise.
        self._prior = np.append(
            np.log(
                np.where(stretch > 1, X.get("wc", 2.0), X.get("w0", 12.0))
                / (dact + 2) ** X.get("wp", 1)
            ),
            X.get("n0", -6.0),
        )
        self._firm = np.append(np.full(dimensions, X.get("firm", 0.25)), X.get("nfirm", 0.1))
        self._logs = self._prior.copy()
        self._steps = np.full(dimensions + 1, 0.3)
        self._fits = 0

    def fit(self, points: Floats, targets: Floats, pending: Floats, focus: Floats) -> None:
        M = X.get("M", 64)
        self._mean = float(targets.mean()) + X.get("pess", 0.0)
        if len(points) > M:
            order = targets.argsort()
            mode = X.get("sub", "piv")
            if mode == "mix":
                rest = order[M // 2 :]
                rows = np.concatenate(
                    [order[: M // 2], rest[np.linspace(0, len(rest) - 1, M // 2).astype(int)]]
                )
            elif mode == "near":
                w = np.exp(self._logs[:-1])
                dist = np.minimum(((points - focus) * self._stretch) ** 2, 1) @ w
                rows = dist.argsort()[:M]
            elif mode == "piv":
                w = np.exp(self._logs[:-1])
                dist = np.minimum(((points - focus) * self._stretch) ** 2, 1) @ w
                rows = _spread(
                    np.ascontiguousarray(points.T), dist, w, self._stretch, M, X.get("eps", 0.1)
                )
            points, targets = points[rows], targets[rows]
        columns = np.ascontiguousarray(points.T)
        residuals = targets - self._mean
        rounds = 12 if self._fits == 0 else X.get("r", 2) if len(points) < 32 else X.get("r2", 1)
        self._fits += 1
        for _ in range(rounds):
            whitener, slopes = _factorise(columns, np.exp(self._logs), self._stretch)
            gradient = _gradient(
                columns, residuals, whitener, slopes, np.exp(self._logs), self._stretch
            )
            gradient -= self._firm * (self._logs - self._prior)
            same = gradient * self._steps > 0
            self._steps = np.copysign(
                np.clip(np.abs(self._steps) * np.where(same, 1.3, 0.5), 0.05, 0.8), gradient
            )
            self._logs = np.clip(self._logs + self._steps, -12, 7)
        self._weights = np.exp(self._logs)
        if len(pending):
            columns = np.ascontiguousarray(np.vstack([points, pending[-M:]]).T)
        whitener, _ = _factorise(columns, self._weights, self._stretch)
        # A pending point is believed to score as predicted: it lowers the deviation, no more.
        whitened = np.zeros(len(whitener))
        whitened[: len(points)] = whitener[: len(points), : len(points)] @ residuals
        self._scale = math.sqrt(whitened @ whitened / len(points))
        self._model = tuple(
            a.astype(np.float32)
            for a in (columns, whitener, whitened, self._weights, self._stretch)
        )

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        mean, deviation = _predict(np.ascontiguousarray(candidates.T, np.float32), *self._model)
        return mean + self._mean, deviation * self._scale


@kernel
def _spread(columns, dist, weights, stretch, M, eps):
    n = columns.shape[1]
    least = np.full(n, 1e9)
    rows = np.empty(M, np.int64)
    row = dist.argmin()
    sq = np.empty(n)
    for k in range(M):
        rows[k] = row
        sq[:] = 0
        for c in range(len(columns)):
            v = columns[c, row]
            for i in range(n):
                sq[i] += weights[c] * gap(columns[c, i], v, stretch[c])
        least[row] = -1.0
        top = -1.0
        for i in range(n):
            least[i] = min(least[i], sq[i])
            s = least[i] / (dist[i] + eps)
            if s > top:
                top, row = s, i
    return rows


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
def _factorise(columns: Floats, weights: Floats, stretch: Floats) -> tuple[Floats, Floats]:
    """The inverse of the covariance's Cholesky factor, and the kernel's slope at each pair."""
    dimensions, count = columns.shape
    factor, slopes = np.zeros((count, count)), np.zeros((count, count))
    whitener = np.zeros((count, count))
    for i in range(count):
        for column in range(dimensions):
            weight, value, scale = weights[column], columns[column, i], stretch[column]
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
    stretch: Floats,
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
            total, value, scale = 0.0, columns[column, i], stretch[column]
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
    stretch: Singles,
) -> tuple[Floats, Floats]:
    dimensions, count = candidates.shape
    covariances = np.zeros((len(whitener), count), np.float32)
    projection = np.zeros(count, np.float32)
    mean, deviation = np.zeros(count), np.zeros(count)
    for i in range(len(whitener)):
        for column in range(dimensions):
            weight, value, scale = weights[column], columns[column, i], stretch[column]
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
