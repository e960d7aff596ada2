"""The mixed pool of candidates around a center."""

import enum
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cgrl_env.jit import Floats, Ints, Mask, kernel
from cgrl_env.search.draws import Stream, bell, below, uniform
from cgrl_env.search.region import Region
from cgrl_env.space import Space


class Kind(enum.IntEnum):
    CENTER = 0
    LOCAL = 1
    """A perturbation of the center."""
    ELITE = 2
    """A perturbation of one of the best points so far, since that point itself is a repeat."""
    RANDOM = 3
    MUTATION = 4
    """The center or an elite with one choice changed."""


_SHARES = {Kind.LOCAL: 0.4, Kind.ELITE: 0.25, Kind.RANDOM: 0.25, Kind.MUTATION: 0.1}
_CENTER, _LOCAL, _, _RANDOM, _MUTATION = map(int, Kind)  # plain numbers, for the kernel
# The least and the greatest deviation of a perturbation.
_WIDTHS, _FIRST_REFINING, _LAST_REFINING = (0.02, 0.8), (0.02, 0.5), (0.0015, 0.2)


class Pool(NamedTuple):
    points: Floats
    kinds: Ints

    def take(self, rows: Any) -> Pool:
        return Pool(self.points[rows], self.kinds[rows])

    def join(self, other: Pool) -> Pool:
        kinds = np.concatenate([self.kinds, other.kinds])
        return Pool(np.concatenate([self.points, other.points]), kinds)


class PoolBuilder(NamedTuple):
    """Makes legal candidates within a region. Forbidden ones are left out."""

    space: Space
    region: Region | None
    stream: Stream

    def around(self, center: Floats, elites: Floats, size: int) -> Pool:
        """All five kinds, with the center first."""
        kinds, parents = _layout(size, len(elites))
        anchors = np.concatenate([center[None], elites])
        return self._build(anchors, parents, kinds, kinds, _WIDTHS)

    def neighbours(self, leaders: Pool, size: int, fineness: float) -> Pool:
        """Perturbations of `leaders`, narrower as `fineness` goes from 0 to 1.

        Each counts as the kind that it came from.
        """
        parents = np.arange(size) % len(leaders.kinds)
        moves = np.full(size, _LOCAL)
        ends = zip(_FIRST_REFINING, _LAST_REFINING, strict=True)
        low, high = (first * (last / first) ** fineness for first, last in ends)
        return self._build(leaders.points, parents, moves, leaders.kinds[parents], (low, high))

    def _build(
        self, anchors: Floats, parents: Ints, moves: Ints, kinds: Ints, widths: tuple[float, float]
    ) -> Pool:
        space, region = self.space, self.region
        active = space.legalise(anchors).active
        moved = _move(
            anchors, active, parents, moves, space.levels, space.categorical, widths, self.stream
        )
        points, _, allowed = space.legalise(region.clip(moved) if region else moved)
        return Pool(points, kinds).take(allowed) if space.forbidden else Pool(points, kinds)


@cache
def _layout(size: int, elites: int) -> tuple[Ints, Ints]:
    """Each candidate's kind, and the anchor that it starts from."""
    rows = np.arange(size)
    kinds = 1 + np.cumsum(list(_SHARES.values())).searchsorted((rows - 0.5) / size)
    kinds[0] = Kind.CENTER
    from_elite = (kinds == Kind.ELITE) | ((kinds == Kind.MUTATION) & (rows % 2 == 0))
    return kinds, np.where(from_elite & (elites > 0), 1 + rows // 2 % max(elites, 1), 0)


@kernel
def _move(
    anchors: Floats,
    active: Mask,
    parents: Ints,
    moves: Ints,
    levels: Ints,
    categorical: Mask,
    widths: tuple[float, float],
    stream: Stream,
) -> Floats:
    """Apply one move to each parent. The result still has to be made legal."""
    dimensions = len(levels)
    points = np.empty((len(moves), dimensions))
    free = np.empty(dimensions, np.int64)
    for row in range(len(moves)):
        move, parent = moves[row], parents[row]
        count = choices = 0  # `free` lists the columns that can change, with the choices first
        for column in range(dimensions):
            dormant_choice = categorical[column] and not active[parent, column]
            redraw = move == _RANDOM or (move != _CENTER and dormant_choice)
            points[row, column] = uniform(stream) if redraw else anchors[parent, column]
            if active[parent, column] and levels[column] != 1:
                free[count] = column
                if categorical[column]:
                    free[count], free[choices] = free[choices], column
                    choices += 1
                count += 1
        if move in (_CENTER, _RANDOM) or count == 0:
            continue
        mutating = move == _MUTATION and choices > 0
        width = widths[0] * math.exp(uniform(stream) * math.log(widths[1] / widths[0]))
        # Often only a few coordinates move: most parameters are already right, or don't matter.
        share = 0.0 if mutating else count ** -uniform(stream) - 1.0 / count
        certain = below(stream, choices if mutating else count)
        for position in range(count):
            column = free[position]
            chance = share * width if categorical[column] else share
            if position != certain and uniform(stream) >= chance:
                continue
            if categorical[column]:
                shift = (1 + below(stream, levels[column] - 1)) / levels[column]
                points[row, column] = (min(points[row, column], 1 - 1e-9) + shift) % 1.0
            else:
                cell = 1.0 / levels[column] if levels[column] else 0.0
                points[row, column] += max(width, cell) * bell(stream)
    return points
