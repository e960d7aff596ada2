"""The order of a search's distinct points, under one objective or under a whole goal."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from cgrl_env.jit import Floats, Ints, Mask


class Ranking:
    """The distinct points of some trials, by their mean loss.

    A point with a doubt was stopped early. It never ranks above the best that finished.
    """

    def __init__(self, points: Floats, losses: Floats, doubts: Floats | None = None) -> None:
        if doubts is None:
            order = losses.argsort(kind="stable")
        else:
            finished = losses[(doubts == 0) & (losses < math.inf)]
            losses = np.maximum(losses, finished.min()) if len(finished) else losses
            order = np.lexsort((doubts, losses))
        self.points, self.losses, self.doubts = points, losses, doubts
        """A failure's loss is +inf."""
        self._sorted = losses[order]
        self.order = order[: self._sorted.searchsorted(math.inf)]
        """The rows that didn't fail, best first. Of equals, the earliest is first."""
        self.best_loss = float(self._sorted[0]) if len(losses) else math.inf

    @property
    def best(self) -> int | None:
        return int(self.order[0]) if len(self.order) else None

    @property
    def objectives(self) -> Sequence[Ranking]:
        """The ranking under each objective alone."""
        return [self]

    @property
    def constraints(self) -> Mapping[str, Floats]:
        return {}

    @property
    def feasible(self) -> Mask:
        return self.losses < math.inf

    @property
    def front(self) -> Ints:
        """The rows that meet every limit, and that no other such row beats."""
        return self.order[:1]

    @cached_property
    def ranks(self) -> Floats:
        """For each row, the share of successes that are better, ties counting half."""
        ordered = self._sorted[: len(self.order)]
        places = ordered.searchsorted(self.losses) + ordered.searchsorted(self.losses, "right")
        return places / (2 * max(len(ordered), 1))


class JointRanking(Ranking):
    """Under several objectives, or under limits.

    Its losses only order the points. Those that break a limit come last, the nearest misses first.
    With several objectives the others go by how many fronts lie ahead of them.
    """

    def __init__(self, objectives: Sequence[Ranking], constraints: Mapping[str, Floats]) -> None:
        import moocore  # most searches never need it

        self._objectives, self._constraints = objectives, constraints
        self.table = np.column_stack([objective.losses for objective in objectives])
        """The losses, with a column for each objective."""
        first = objectives[0]
        succeeded = first.losses < math.inf
        misses = sum(map(_misses, constraints.values()), np.zeros(len(succeeded)))
        self._feasible = succeeded & (misses == 0)
        losses = np.where(self.feasible, first.losses, math.inf)
        if len(objectives) > 1 and self.feasible.any():
            losses[self.feasible] = moocore.pareto_rank(self.table[self.feasible])
        if (missed := succeeded & ~self.feasible).any():
            met = losses[self.feasible] if self.feasible.any() else np.zeros(1)
            losses[missed] = met.max() + (np.ptp(met) or abs(met[0]) or 1.0) * misses[missed]
        super().__init__(first.points, losses, first.doubts)

    @property
    def objectives(self) -> Sequence[Ranking]:
        return self._objectives

    @property
    def constraints(self) -> Mapping[str, Floats]:
        return self._constraints

    @property
    def feasible(self) -> Mask:
        return self._feasible

    @property
    def front(self) -> Ints:
        rows = self.order[self.feasible[self.order]]
        if len(self.objectives) == 1:
            return rows[:1]
        rows = rows[self.losses[rows] == self.best_loss]
        return rows[self.table[rows, 0].argsort(kind="stable")]


def _misses(excesses: Floats) -> Floats:
    """0 where a limit holds or wasn't measured. Elsewhere the rank of the excess, from 1 to 2."""
    is_missed = excesses > 0
    ordered = np.sort(excesses[is_missed])
    return np.where(is_missed, 1 + ordered.searchsorted(excesses) / max(len(ordered), 1), 0.0)
