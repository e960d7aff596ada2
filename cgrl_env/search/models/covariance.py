"""The inner loops of a Gaussian process whose covariance is a sum of three parts:

    amplitude * matern(sum of weight * gap in each coordinate) + sum of weight * feature * feature
    + noise

Inputs have a row for each coordinate or feature, and a column for each point. The loops use no
LAPACK: at this size they are about as fast, and start no threads.
"""

from typing import Any

import numpy as np

from cgrl_env.jit import Floats, Ints, kernel
from cgrl_env.search.distance import gap

AMPLITUDE, NOISE = -2, -1
"""Where those two stand among the weights, after one for each row of the inputs."""


@kernel
def _matern(squared: Any) -> tuple[Any, Any]:
    """The Matérn 5/2 kernel at a squared distance, and its slope there."""
    distance = np.sqrt(min(5 * squared, 900.0))
    # exp(-distance) as a power of a short series, since a call to exp can't be vectorised.
    x = distance * (1 / 32)
    decay = 1 / (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120))))))
    for _ in range(5):
        decay *= decay
    return (1 + distance + distance * distance * (1 / 3)) * decay, -5 / 6 * (1 + distance) * decay


@kernel
def covariances(
    first: Floats, second: Floats, weights: Floats, scales: Floats, is_square: bool
) -> tuple[Floats, Floats]:
    """Without the noise. A row's scale is as for `gap`, or 0 for a feature.

    For a square, only the lower half is filled, and the Matérn part's slopes come with it.
    """
    count, others = first.shape[1], second.shape[1]
    values, slopes = np.zeros((count, others)), np.zeros((count * is_square, others))
    squared, amplitude = np.zeros(others), weights[AMPLITUDE]
    for i in range(count):
        end = i + 1 if is_square else others
        for row in range(len(scales)):
            weight, value, scale = weights[row], first[row, i], scales[row]
            if scale:
                for j in range(end):
                    squared[j] += weight * gap(second[row, j], value, scale)
            elif value:
                for j in range(end):
                    values[i, j] += weight * value * second[row, j]
        for j in range(end):
            value, squared[j] = _matern(squared[j])
            values[i, j] += amplitude * value
        for j in range(end * is_square):
            slopes[i, j] = amplitude * squared[j]
        for j in range(end):
            squared[j] = 0.0
    return values, slopes


@kernel
def whitener_of(lower: Floats, noise: float) -> Floats:
    """The inverse of the Cholesky factor of a covariance, from its lower half."""
    count = len(lower)
    whitener = np.zeros((count, count))
    for i in range(count):
        # With the first i rows inverted, the next row of the factor is a plain product.
        remainder = lower[i, i] + noise
        for j in range(i):
            entry = 0.0
            for k in range(j + 1):
                entry += whitener[j, k] * lower[i, k]
            remainder -= entry * entry
            for k in range(j + 1):
                whitener[i, k] -= entry * whitener[j, k]
        whitener[i, i] = 1.0
        # A row that rounding has made impossible counts for almost nothing.
        inverse = remainder**-0.5 if remainder > noise / 2 else 1e-3
        for k in range(i + 1):
            whitener[i, k] *= inverse
    return whitener


@kernel
def whiten(whitener: Floats, rows: Floats) -> Floats:
    """Each of `rows`, multiplied by as much of `whitener` as it is long."""
    whitened = np.empty_like(rows)
    for row in range(len(rows)):
        for i in range(rows.shape[1]):
            total = 0.0
            for k in range(i + 1):
                total += whitener[i, k] * rows[row, k]
            whitened[row, i] = total
    return whitened


@kernel
def likelihood_slopes(
    inputs: Floats,
    whitened: Floats,
    whitener: Floats,
    slopes: Floats,
    weights: Floats,
    scales: Floats,
    means: Floats,
) -> Floats:
    """Of the log marginal likelihood, in the log of each weight: Rasmussen and Williams, 5.9.

    `whitened` are the residuals. The mean of each feature's coefficient is in `means`, and grows
    with the root of its weight.
    """
    count = len(whitened)
    solved, pull = np.zeros(count), np.zeros(count)
    gradient, total = np.zeros(len(weights)), 0.0
    for i in range(count):
        total += (whitened[i] ** 2 - 1) / 2  # the slope if the whole covariance is scaled
        for k in range(i + 1):
            solved[k] += whitened[i] * whitener[i, k]
    for i in range(count):
        for j in range(i + 1):  # row i of (solved solvedᵀ - K⁻¹)
            pull[j] = solved[i] * solved[j]
        for k in range(i, count):
            entry = whitener[k, i]
            for j in range(i + 1):
                pull[j] -= entry * whitener[k, j]
        gradient[NOISE] += pull[i] * weights[NOISE] / 2
        for row in range(len(scales)):
            part, value, scale = 0.0, inputs[row, i], scales[row]
            if scale:
                for j in range(i):
                    part += pull[j] * slopes[i, j] * gap(inputs[row, j], value, scale)
                gradient[row] += weights[row] * part
            elif value:
                for j in range(i):
                    part += pull[j] * inputs[row, j]
                part = weights[row] * value * (part + pull[i] * value / 2)
                gradient[row] += part + means[row] * value * solved[i] / 2
                total -= part
    gradient[AMPLITUDE] = total - gradient[NOISE]
    return gradient


@kernel
def posterior(
    candidates: Floats,
    cross: Floats,
    whitener: Floats,
    whitened: Floats,
    weights: Floats,
    scales: Floats,
    means: Floats,
) -> tuple[Floats, Floats]:
    """Each candidate's mean and deviation, from its covariances with the known points."""
    count = candidates.shape[1]
    mean, variance, projection = np.zeros(count), np.zeros(count), np.zeros(count)
    for row in range(len(scales)):
        for index in range(0 if scales[row] else count):
            mean[index] += means[row] * candidates[row, index]
            variance[index] += weights[row] * candidates[row, index] ** 2
    for i in range(len(whitener)):
        for j in range(0, i - 2, 4):  # four rows at a time halve the traffic to memory
            a, b, c, d = whitener[i, j], whitener[i, j + 1], whitener[i, j + 2], whitener[i, j + 3]
            for index in range(count):
                pair = a * cross[j, index] + b * cross[j + 1, index]
                projection[index] += pair + c * cross[j + 2, index] + d * cross[j + 3, index]
        for j in range((i + 1) // 4 * 4, i + 1):
            for index in range(count):
                projection[index] += whitener[i, j] * cross[j, index]
        known = whitened[i] if i < len(whitened) else 0.0
        for index in range(count):
            mean[index] += known * projection[index]
            variance[index] -= projection[index] ** 2
            projection[index] = 0.0
    for index in range(count):
        variance[index] = max(variance[index] + weights[AMPLITUDE], 1e-18) ** 0.5
    return mean, variance


@kernel
def thin_out(inputs: Floats, focus: int, size: int, weights: Floats, scales: Floats) -> Ints:
    """`size` columns that cover them all: densely near `focus`, sparsely far from it."""
    count = inputs.shape[1]
    kept = np.zeros(size, np.int64)
    to_focus, to_kept, squared = np.zeros(count), np.zeros(count), np.zeros(count)
    kept[0] = focus
    for place in range(1, size):
        last = kept[place - 1]
        for row in range(len(scales)):
            weight, value, scale = weights[row], inputs[row, last], scales[row]
            for j in range(count if scale else 0):
                squared[j] += weight * gap(inputs[row, j], value, scale)
        top = -np.inf
        for j in range(count):
            if place == 1:
                to_focus[j], to_kept[j] = squared[j], np.inf
            to_kept[j] = -1.0 if j == last else min(to_kept[j], squared[j])
            need = to_kept[j] / (to_focus[j] + 1e-3)
            if need > top:
                top, kept[place] = need, j
            squared[j] = 0.0
    return kept
