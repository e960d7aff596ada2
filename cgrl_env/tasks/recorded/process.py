"""A Gaussian process over several studies: a surface that they share, and one of each's own.

Its covariance is `(shared + own * same) * matern + offset * same + noise`, where `same` is 1
for two trials of one study.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from cgrl_env.jit import Floats, Ints

_PRIOR_VARIANCES = (1.0, 0.5, 0.3, 0.02)  # shared, own, offset, noise
_PRIOR_WEIGHT = 6.0  # an inverse squared length scale, shared out among the parameters
_PRIOR_PRECISION = 0.25  # of each log
_LOG_BOUNDS = (-9.0, 7.0)
_ITERATIONS = 25
_CHUNK = 256


class Surface(NamedTuple):
    """A weighted sum of kernels."""

    anchors: Floats
    weights: Floats

    def __call__(self, inputs: Floats) -> Floats:
        chunks = (inputs[start : start + _CHUNK] for start in range(0, len(inputs) or 1, _CHUNK))
        return np.concatenate([matern(chunk, self.anchors)[0] @ self.weights for chunk in chunks])


class Covariance(NamedTuple):
    stretch: Floats
    """What turns features into inputs, on which every length scale is 1."""
    shared: float
    own: float
    offset: float
    noise: float

    def matrix(self, kernel: Floats, same: Floats) -> Floats:
        scaled = (self.shared + self.own * same) * kernel
        return scaled + self.offset * same + self.noise * np.eye(len(kernel))

    def weights(self, inputs: Floats, targets: Floats, studies: Ints) -> Floats:
        matrix = self.matrix(matern(inputs, inputs)[0], _same(studies))
        return linalg.cho_solve(linalg.cho_factor(matrix), targets)


def matern(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The Matérn 5/2 kernel of each pair, and its slope in their squared distance."""
    distance = np.sqrt(5 * cdist(first, second, "sqeuclidean"))
    decay = np.exp(-distance)
    linear = (1 + distance) * decay
    return linear + distance * distance * decay / 3, -5 / 6 * linear


def fit_covariance(features: Floats, targets: Floats, studies: Ints, owners: Ints) -> Covariance:
    """The most probable one. `owners` is each feature's parameter, which has one length scale."""
    count, same = owners.max() + 1, _same(studies)
    prior = np.log([*[_PRIOR_WEIGHT / count] * count, *_PRIOR_VARIANCES])

    def unpack(logs: Floats) -> Covariance:
        return Covariance(np.exp(logs[owners] / 2), *np.exp(logs[count:]).tolist())

    def cost(logs: Floats) -> tuple[float, Floats]:
        covariance = unpack(logs)
        inputs = features * covariance.stretch
        kernel, slope = matern(inputs, inputs)
        factor = linalg.cho_factor(covariance.matrix(kernel, same))
        inverse = linalg.cho_solve(factor, np.eye(len(targets)))
        solved = inverse @ targets
        # Each slope is the sum of `pull` times that of the matrix: Rasmussen and Williams, 5.9.
        pull = (inverse - np.outer(solved, solved)) / 2
        tension = pull * (covariance.shared + covariance.own * same) * slope
        by_feature = 2 * (tension.sum(axis=1) @ inputs**2 - (tension @ inputs * inputs).sum(axis=0))
        by_variance = [np.vdot(pull, part) for part in (kernel, kernel * same, same)]
        by_variance.append(pull.trace())
        gradient = np.append(np.bincount(owners, by_feature), np.exp(logs[count:]) * by_variance)
        gap = logs - prior
        value = targets @ solved / 2 + np.log(factor[0].diagonal()).sum()
        return value + _PRIOR_PRECISION * gap @ gap / 2, gradient + _PRIOR_PRECISION * gap

    bounds, options = [_LOG_BOUNDS] * len(prior), {"maxiter": _ITERATIONS}
    return unpack(optimize.minimize(cost, prior, jac=True, bounds=bounds, options=options).x)


def _same(studies: Ints) -> Floats:
    return np.equal.outer(studies, studies).astype(float)
