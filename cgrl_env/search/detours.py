"""Exploration that returns when progress stalls.

A surrogate that has seen one good basin rates every other one below it, however little it knows
of them. So a stalled search holds one parameter away from the incumbent's value, and optimises
the rest there for as long as that pays.
"""

import math

import numpy as np

from cgrl_env.jit import Ints
from cgrl_env.search.history import History
from cgrl_env.search.region import Region
from cgrl_env.space import Space

_THIRDS = 3  # a numeric range is judged in this many parts
_BRANCH_PRIORITY = 10.0  # another branch is far likelier than another value to hide a new basin
_REAL_GAIN = 0.01  # of the spread of the losses
_CATCHING_UP = 0.1  # of a detour's gap to the incumbent
_DETOUR_PATIENCE = 5
_STEPS_AT_HOME = 6


class Detours:
    def __init__(self, space: Space, patience: int) -> None:
        self._space, self._patience = space, patience
        self._region: Region | None = None
        self._best = self._detour_best = math.inf
        self._due = self._ends = 0

    def region(self, history: History, rng: np.random.Generator) -> Region | None:
        """Where the next point has to lie, if anywhere."""
        step, losses = len(history), history.losses[history.ranking]
        best = losses[0]
        gain = _REAL_GAIN * (losses[3 * len(losses) // 4] - best)
        if best < self._best - gain:
            active = self._space.legalise(history.points[history.ranking[:1]]).active
            self._best, self._region = best, None
            self._due = step + self._patience + int(active.sum())
        if self._region and history.steps[-1][1] == math.inf:
            self.end(history)
        if self._region is None and step >= self._due:
            self._region, self._detour_best = self._choose(history, rng), math.inf
            self._ends = self._due = step + _DETOUR_PATIENCE
        if self._region is None:
            return None
        inside = rows_inside(history, self._region)
        level = history.losses[inside[0]] if len(inside) else math.inf
        if level + max(gain, _CATCHING_UP * (level - best)) < self._detour_best:
            self._detour_best, self._ends = level, step + _DETOUR_PATIENCE
        if step >= self._ends:
            self.end(history)
        return self._region

    def end(self, history: History) -> None:
        self._region, self._due = None, len(history) + _STEPS_AT_HOME

    def _choose(self, history: History, rng: np.random.Generator) -> Region | None:
        """A category, or a far third of a range, that the search has neglected."""
        space, incumbent = self._space, history.points[history.ranking[0]]
        active = space.legalise(history.points).active
        options, weights = [], []
        for column in np.flatnonzero(active[history.ranking[0]]):
            levels = space.levels[column]
            parts = levels if space.categorical[column] else min(levels or _THIRDS, _THIRDS)
            cells = (history.points[active[:, column], column] * parts).astype(int)
            cells = cells.clip(0, parts - 1)
            visits = np.bincount(cells, minlength=parts)
            failures = np.bincount(cells, history.losses[active[:, column]] == math.inf, parts)
            failing = (failures >= 2) & (failures > visits / 2)
            offsets = abs((np.arange(parts) + 0.5) / parts - incumbent[column])
            far = np.flatnonzero((offsets > 0.9 / parts) & ~failing)
            priority = _BRANCH_PRIORITY if space.has_children[column] else 1.0
            options.append(
                np.column_stack([np.full(len(far), column), far, np.full(len(far), parts)])
            )
            weights.append(priority * visits.mean() / (visits[far] + 1))
        chances = np.concatenate(weights)
        if not len(chances):
            return None
        column, part, parts = rng.choice(np.concatenate(options), p=chances / chances.sum())
        # The parameter's ancestors are held too, or it might be switched off.
        held = space.ancestors(column)
        region = Region(np.where(held, incumbent, 0.0), np.where(held, incumbent, 1.0))
        region.low[column], region.high[column] = (part + 1e-9) / parts, (part + 1 - 1e-9) / parts
        return region


def rows_inside(history: History, region: Region) -> Ints:
    """The rows of `history` that lie in `region`, best first."""
    return history.ranking[region.contains(history.points)[history.ranking]]
