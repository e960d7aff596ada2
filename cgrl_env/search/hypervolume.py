"""The hypervolume that a candidate is expected to add to the front.

It is the integral, over the region that the front doesn't dominate, of the chance that the
candidate dominates each point there. We sum over points on random rays from a reference point
(Golovin and Zhang, 2020), so one method serves any number of objectives.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats, kernel
from cgrl_env.search.acquisition import Score
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.ranking import Ranking

_RAYS, _WIDE_RAYS = 32, 12
# How far beyond the front each cell of a ray ends, as a share of the way from the reference.
_CELL_ENDS = np.array([0.0, 0.002, 0.01, 0.035, 0.1, 0.25, 0.6])
_TYPICAL = 0.7  # the quantile of random configurations that a useful one should beat
_POOR = 0.9  # a second reference point there takes in the ends of the front
_WIDE_SHARE = 0.3  # of the gain that is measured from it
_MARGIN = 0.1  # of the front's extent
_MAX_FRONT = 512


class _Cells(NamedTuple):
    losses: Floats
    """A row for each cell's middle."""
    volumes: Floats


def hypervolume_gain(
    beliefs: Sequence[Beliefs],
    ranking: Ranking,
    pending: Floats,
    draws: Floats,
    beta: float,
    rng: np.random.Generator,
) -> Score:
    """The log of that gain. `draws` are random points, and `beta` widens the deviations."""
    rows = rng.permutation(ranking.front)[:_MAX_FRONT]
    front = np.column_stack([objective.losses[rows] for objective in ranking.objectives])
    ideal, nadir = front.min(axis=0), front.max(axis=0)
    expected = np.column_stack(
        [each.unwarp(each.predict(np.vstack([draws, pending]))[0]) for each in beliefs]
    )
    # A gain that a pending trial is expected to make is no longer there to be had.
    front = np.vstack([front, expected[len(draws) :]])
    spans = np.array([each.unwarp(np.ones(1))[0] - each.unwarp(np.zeros(1))[0] for each in beliefs])
    quantiles = np.sort(expected[: len(draws)], axis=0)
    typical, poor = (quantiles[int(share * len(draws))] for share in (_TYPICAL, _POOR))
    typical = np.maximum(typical, ideal + _MARGIN * spans)
    wide = np.maximum(np.maximum(typical, poor), nadir + _MARGIN * (nadir - ideal))
    near, far = (
        _cells(front, ideal, reference, rays, rng)
        for reference, rays in ((typical, _RAYS), (wide, _WIDE_RAYS))
    )
    losses = np.vstack([near.losses, far.losses])
    levels = np.array([each.warp(column) for each, column in zip(beliefs, losses.T, strict=True)])
    volumes = np.concatenate([near.volumes, _WIDE_SHARE * far.volumes])

    def score(candidates: Floats) -> Floats:
        means, deviations = np.array([each.predict(candidates) for each in beliefs]).swapaxes(0, 1)
        return _log_dominated(means.copy(), beta * deviations + 1e-9, levels, volumes)

    return score


def _cells(
    front: Floats, ideal: Floats, reference: Floats, count: int, rng: np.random.Generator
) -> _Cells:
    """Volumes are in units of the box between `ideal` and `reference`."""
    objectives, size = len(ideal), np.where(reference > ideal, reference - ideal, 1.0)
    rays = abs(rng.normal(size=(count, objectives)))
    if objectives == 2:  # evenly spread rays leave no gap in the front unseen
        angles = (np.arange(count) + rng.random(count)) * (np.pi / 2 / count)
        rays = np.column_stack([np.cos(angles), np.sin(angles)])
    lengths = np.linalg.norm(rays, axis=1) / rays.max(axis=1)
    rays = rays / rays.max(axis=1, keepdims=True) + 1e-9  # each leaves the box at 1
    reach = (((reference - front) / size)[:, None] / rays).min(axis=2).max(axis=0).clip(0)
    ends = reach[:, None] + _CELL_ENDS
    middles = ends[:, :-1] + np.diff(_CELL_ENDS) * 0.4
    volumes = np.diff(ends**objectives) * (lengths[:, None] ** objectives / count)
    losses = reference - middles[:, :, None] * rays[:, None] * size
    return _Cells(losses.reshape(-1, objectives), volumes.ravel())


@kernel
def _log_dominated(means: Floats, deviations: Floats, levels: Floats, volumes: Floats) -> Floats:
    """For each candidate, the log of the sum of each volume by the chance to be below its level."""
    scores, odds = np.empty(means.shape[1]), np.empty(len(volumes))
    for index in range(len(scores)):
        odds[:] = 1.0
        for objective in range(len(means)):
            mean, precision = means[objective, index], 1 / deviations[objective, index]
            for cell in range(len(volumes)):
                # Bowling's logistic form of the normal distribution, with exp as a power, since
                # neither erf nor exp can be vectorised.
                z = min((mean - levels[objective, cell]) * precision, 30.0)
                x = max(z * (1.5976 + 0.070566 * z * z) / 32, -1.0)
                power = 1 + x * (1 + x / 2)
                for _ in range(5):
                    power *= power
                odds[cell] *= 1 + power
        total = 1e-300
        for cell in range(len(volumes)):
            total += volumes[cell] / odds[cell]
        scores[index] = np.log(total)
    return scores
