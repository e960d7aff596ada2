"""Exploration that returns when progress stalls.

A surrogate that has seen one good basin rates every other one below it, however little it knows
of them. So a stalled search holds one parameter away from the incumbent's value, and optimises
the rest there for as long as that pays.
"""

import math

import numpy as np

from cgrl_env.search.region import Region
from cgrl_env.search.stages.screening import screen
from cgrl_env.search.stages.stage import Proposal, Step

_THIRDS = 3  # a numeric range is judged in this many parts
_BRANCH_PRIORITY = 10.0  # another branch is far likelier than another value to hide a new basin
_REAL_GAIN = 0.01  # of the spread of the losses
_CATCHING_UP = 0.1  # of a detour's gap to the incumbent
_DETOUR_PATIENCE = 5
_STEPS_BETWEEN_DETOURS = 6
_NO_DETOUR_FRACTION = 0.1  # of the budget, at its end


class Detour:
    def __init__(self) -> None:
        self._region: Region | None = None
        self._best = self._detour_best = math.inf
        self._due = self._ends = 0

    def is_due(self, step: Step) -> bool:
        is_ending = step.goal.is_ending(step.progress, _NO_DETOUR_FRACTION)
        if not step.can_screen or is_ending or not len(step.ranking.front):
            return False
        ranking, count = step.ranking, len(step.trials.ended)
        best = ranking.best_loss
        gain = _REAL_GAIN * (ranking.losses[ranking.order[3 * len(ranking.order) // 4]] - best)
        if best < self._best - gain:
            active = step.space.legalise(ranking.points[ranking.order[:1]]).active
            self._best, self._region = best, None
            self._due = count + step.settings.patience + int(active.sum())
        if self._region and math.isnan(step.trials.ended[-1].value):
            self._end(step)
        if self._region is None and count >= self._due:
            self._region, self._detour_best = self._choose(step), math.inf
            self._ends = self._due = count + _DETOUR_PATIENCE
        if self._region is None:
            return False
        inside = step.rows_inside(self._region)
        level = ranking.losses[inside[0]] if len(inside) else math.inf
        if level + max(gain, _CATCHING_UP * (level - best)) < self._detour_best:
            self._detour_best, self._ends = level, count + _DETOUR_PATIENCE
        if count >= self._ends:
            self._end(step)
        return self._region is not None

    def propose(self, step: Step) -> Proposal | None:
        region = self._region
        if region and step.region:
            region = Region(*map(step.region.clip, region))
        # During a detour, use the final (lowest) exploration weight: it has few steps.
        if not (proposal := screen(step, region, progress=1.0, follow=False)):
            self._end(step)
        return proposal

    def _end(self, step: Step) -> None:
        self._region, self._due = None, len(step.trials.ended) + _STEPS_BETWEEN_DETOURS

    def _choose(self, step: Step) -> Region | None:
        """A category, or a far third of a range, that the search has neglected."""
        space, ranking, rng = step.space, step.ranking, step.rng
        incumbent, active = ranking.points[ranking.order[0]], space.legalise(ranking.points).active
        options, weights = [], []
        for column in np.flatnonzero(active[ranking.order[0]]):
            levels = space.levels[column]
            parts = levels if space.categorical[column] else min(levels or _THIRDS, _THIRDS)
            cells = (ranking.points[active[:, column], column] * parts).astype(int)
            cells = cells.clip(0, parts - 1)
            visits = np.bincount(cells, minlength=parts)
            failures = np.bincount(cells, ranking.losses[active[:, column]] == math.inf, parts)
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
