"""Which parameters mattered, and how. Both come from the model, not from where trials crowd."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.ranking import Ranking
from cgrl_env.search.surface import Surface
from cgrl_env.space import Config, Space

_MOST_DRAWS, _LEAST_DRAWS = 2_048, 16
_WORK = 1_000_000  # draws times the square of the parameters, which the time is proportional to
_GRID = 48


class Effect(NamedTuple):
    """The expected loss along one parameter, with the others as in the best trial that has it."""

    numbers: Floats
    """In natural units: an index for a choice."""
    losses: Floats


def importances(space: Space, surfaces: Sequence[Surface]) -> dict[str, float]:
    """Shares that add up to 1, the largest first: their mean, if there are several surfaces.

    With nothing to tell them apart, the parameters that can vary share equally.
    """
    effects = [effects for effects in map(_total_effects, surfaces) if effects.any()]
    varies = (space.levels != 1) | (space.levels == 1).all()
    shares = np.mean([row / row.sum() for row in effects or [varies]], axis=0)
    return {space.names[c]: float(shares[c]) for c in np.argsort(-shares, kind="stable")}


def importances_of(space: Space, trials: Sequence[tuple[Config, float]]) -> dict[str, float]:
    """From configurations and their scores, where higher is better. Empty if they can't tell."""
    points = np.reshape([space.encode(config) for config, _ in trials], (-1, len(space)))
    losses = np.array([-score if np.isfinite(score) else np.inf for _, score in trials])
    surface = Surface.of(space, Ranking(points, losses))
    return importances(space, [surface]) if surface else {}


def effect(surface: Surface, column: int) -> Effect:
    """Empty if no trial had the parameter."""
    space = surface.space
    having = surface.points[space.legalise(surface.points).active[:, column]]
    points = np.repeat(having[:1], _GRID, axis=0)
    points[:, column] = np.linspace(0, 1, len(points))
    points = points[space.legalise(points).allowed]
    numbers, rows = np.unique(space.numbers(points)[:, column], return_index=True)
    return Effect(numbers, surface.expected_losses(points[rows]))


def _total_effects(surface: Surface) -> Floats:
    """Sobol's total indices, unscaled, by Jansen's estimator: redraw one parameter at a time."""
    space, rng = surface.space, np.random.default_rng(0)
    count = int(np.clip(_WORK // len(space) ** 2, _LEAST_DRAWS, _MOST_DRAWS))
    first, second = rng.random((2, count, len(space)))
    unit = np.abs(surface.losses).max()  # so that no square overflows

    def losses(points: Floats) -> Floats:
        return np.where(space.legalise(points).allowed, surface.expected_losses(points), np.nan)

    before, effects = losses(first) / unit, np.zeros(len(space))
    for column in np.flatnonzero(space.levels != 1):
        changed = first.copy()
        changed[:, column] = second[:, column]
        effects[column] = np.nansum((losses(changed) / unit - before) ** 2)
    return effects
