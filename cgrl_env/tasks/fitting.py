"""Fitting one network to the regrets of many tasks, so that each fills the gaps of the others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.models.network import Layer, Weights
from cgrl_env.search.models.prior import FLOOR, Features, Prior
from cgrl_env.space import Space

UPDATES = 3_000
_WIDTHS = (64, 64, 20)  # the last is the rank of the tasks' differences
_COST_WIDTHS = (24, 4)
_BATCH, _RATE, _DECAY = 256, 8e-3, 0.1
_HEAD_PENALTY = 3e-3  # on how far a task strays from the mean of all
_WORST = 3.0


def fit_prior(
    space: Space, numbers: Floats, regrets: Floats, defaults: Floats, updates: int = UPDATES
) -> Prior:
    """`regrets` has a row for each of `numbers`, a column for each task, and NaN for no record."""
    is_known = ~np.isnan(regrets)
    targets = np.log(np.nan_to_num(regrets).clip(0, _WORST) + FLOOR).astype(np.float32)
    # Each task counts alike, and its good configurations count more than its poor ones.
    importance = is_known / (1 + np.exp(targets)) / is_known.sum(axis=0)
    layers = _fit_network(Features(space)(numbers), targets, importance, _WIDTHS, updates)
    return Prior(space, layers, defaults)


def with_costs(prior: Prior, numbers: Floats, costs: Floats) -> Prior:
    """`costs` is laid out as `fit_prior`'s regrets are."""
    is_known, logs = costs > 0, np.log(costs.clip(1e-300))
    means = np.nanmean(np.where(is_known, logs, np.nan), axis=0)
    targets = np.where(is_known, logs - means, 0).astype(np.float32)
    features, importance = Features(prior.space)(numbers), is_known / is_known.sum(axis=0)
    *hidden, head = _fit_network(features, targets, importance, _COST_WIDTHS, UPDATES)
    head = head._replace(bias=(head.bias + means).astype(np.float32))
    return replace(prior, cost_layers=[*hidden, head])


def _fit_network(
    features: Weights, targets: Weights, importance: Floats, widths: Sequence[int], updates: int
) -> list[Layer]:
    rng, is_known = np.random.default_rng(0), importance > 0
    importance = (importance * (len(features) / importance.sum())).astype(np.float32)
    sizes = [features.shape[1], *widths, targets.shape[1]]
    shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise(sizes)]  # the bias comes last
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    flat, gradient, momentum, power = np.zeros((4, ends[-1]), np.float32)
    matrices, slopes = (
        [
            part.reshape(shape)
            for part, shape in zip(np.split(whole, ends[:-1]), shapes, strict=True)
        ]
        for whole in (flat, gradient)
    )
    for matrix in matrices[:-1]:
        matrix[:] = rng.normal(0, (1.5 * matrix.shape[1]) ** -0.5, matrix.shape)
    head, hidden = matrices[-1], len(widths) - 1
    head[:, 0], head[:, -1] = 1, targets[is_known].mean()
    head += rng.normal(0, 0.02, head.shape)

    for update in range(1, updates + 1):
        rows = rng.integers(len(features), size=_BATCH)
        values, inputs, gains = features[rows], [], []
        for index, matrix in enumerate(matrices):
            inputs.append(values)
            values = values @ matrix[:, :-1].T + matrix[:, -1]
            if index < hidden:
                gate = np.tanh(values)
                gains.append((1 + gate) * (1 + values * (1 - gate)))
                values = values * (1 + gate)
        # Clipped errors keep a diverged run from bending its surroundings.
        error = (values - targets[rows]).clip(-1, 1) * importance[rows] / _BATCH
        for index in reversed(range(len(matrices))):
            error = error * gains[index] if index < hidden else error
            slopes[index][:, :-1], slopes[index][:, -1] = error.T @ inputs[index], error.sum(axis=0)
            error = error @ matrices[index][:, :-1]
        slopes[-1] += _HEAD_PENALTY / len(head) * (head - head.mean(axis=0))
        # AdamW, with a rate that falls linearly.
        rate = _RATE * min(update / 50, 1 - (update - 1) / updates)
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient * gradient - power)
        flat -= rate * (momentum / (np.sqrt(power) + 1e-8) + _DECAY * flat)
    return [
        Layer(matrix[:, :-1].copy(), matrix[:, -1].copy(), "swish" if i < hidden else "identity")
        for i, matrix in enumerate(matrices)
    ]


def side_by_side(tasks: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The arrays for `fit_prior`, from each task's own numbers and regrets."""
    owners = np.repeat(np.arange(len(tasks)), [len(regrets) for _, regrets in tasks])
    table = np.full((len(owners), len(tasks)), np.nan)
    table[np.arange(len(owners)), owners] = np.concatenate([regrets for _, regrets in tasks])
    return np.vstack([numbers for numbers, _ in tasks]), table
