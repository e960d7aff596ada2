"""A set of named parameters, encoded as one coordinate each in [0, 1]."""

import graphlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cgrl_env.errors import InputError, require_known, unknown
from cgrl_env.jit import Floats, Mask
from cgrl_env.space import kernels
from cgrl_env.space.parameters import Choice, Clause, Parameter
from cgrl_env.space.rules import COMPARISONS, RULE_ROW, Relation, Row, clauses, rule_rows

MAX_PARAMETERS = 1_000
_MAX_FORBIDDEN_RUN = 100_000

Config = dict[str, Any]
"""The active parameters of one configuration, by name."""


class Legal(NamedTuple):
    points: Floats
    active: Mask
    """Which parameters each point has."""
    allowed: Mask
    """Which points break no forbidden clause."""


class Space:
    """Parameters, their conditions, and the combinations that are forbidden.

    A *point* is a configuration's encoding. Its columns follow the order of `parameters`.
    """

    def __init__(
        self, parameters: Mapping[str, Parameter], forbidden: Sequence[Clause | Relation] = ()
    ) -> None:
        if not 0 < len(parameters) <= MAX_PARAMETERS:
            raise InputError(
                f"A space needs 1 to {MAX_PARAMETERS:,} parameters, not {len(parameters):,}."
            )
        self.parameters = dict(parameters)
        self.forbidden = list(forbidden)
        self.names = list(parameters)
        for name, parameter in self.parameters.items():
            _check(name, parameter)
        rules = [self._rule(f"Parameter {n!r}", p.when) for n, p in self.parameters.items()]
        for ban in self.forbidden:
            rules.append(self._rule("Forbidden", ban.when if isinstance(ban, Relation) else ban))
            if isinstance(ban, Relation):
                require_known("comparison", ban.comparison, COMPARISONS)
                require_known("parameter", ban.left, self.names)
                require_known("parameter", ban.right, self.names)
        self._rules = np.array([row for rule in rules for row in rule], RULE_ROW)
        self._starts = np.cumsum([0, *map(len, rules)])
        self.parents_first = self._sort_columns()
        self._order = np.array([*self.parents_first, *range(len(self), len(rules))])
        self._axes = np.array([kernels.axis_row(p) for p in parameters.values()], kernels.AXIS_ROW)
        self.levels = np.array([parameter.axis.levels for parameter in parameters.values()])
        """How many values each parameter takes; 0 stands for a continuum."""
        self.categorical = np.array(
            [isinstance(p, Choice) and not p.has_order for p in self.parameters.values()]
        )
        """Which parameters have values in no order."""
        self.distance_scales = np.where(self.categorical, 1e6, 1.0)
        """What multiplies a difference before it is capped at 1, so that categories are 1 apart."""
        parents = self._rules["column"][: self._starts[len(self)]]
        self.has_children = np.isin(np.arange(len(self)), parents)

    def __len__(self) -> int:
        return len(self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        # By its arguments, so that a pickle holds none of the tables that may change.
        return Space, (self.parameters, self.forbidden)

    def __repr__(self) -> str:
        return f"Space({self.parameters!r})"

    def legalise(self, points: Floats) -> Legal:
        """The nearest legal point to each row of `points`."""
        if points.ndim != 2 or points.shape[1] != len(self):
            raise InputError(f"Points must have shape (n, {len(self)}), not {points.shape}.")
        legal, holds = kernels.legalise(
            np.ascontiguousarray(points, float), self._axes, self._rules, self._starts, self._order
        )
        allowed = np.ones(len(points), bool)
        for column, ban in enumerate(self.forbidden, len(self)):
            broken = holds[:, column]
            if isinstance(ban, Relation):
                broken = broken & self._compare(ban, legal, holds)
            allowed &= ~broken
        return Legal(legal, np.ascontiguousarray(holds[:, : len(self)]), allowed)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Up to `count` uniform legal points: forbidden draws are left out."""
        points, _, allowed = self.legalise(rng.random((count, len(self))))
        return points[allowed]

    def numbers(self, points: Floats) -> Floats:
        """Each point in natural units: an index for a choice, and NaN where inactive."""
        legal, active, _ = self.legalise(points)
        numbers = kernels.to_numbers(legal, self._axes)
        numbers[~active] = math.nan
        return numbers

    def points(self, numbers: Floats) -> Floats:
        """The inverse of `numbers`. A number outside its range lands outside the cube."""
        return kernels.to_points(np.ascontiguousarray(numbers, float), self._axes)

    def placed(self, numbers: Floats) -> tuple[Floats, Mask]:
        """As `points`, with inactive parameters switched off, and which parameters are active."""
        points = self.points(numbers)
        active = self.legalise(points).active
        return np.where(active, points, kernels.INACTIVE), active

    def config_numbers(self, config: Mapping[str, Any]) -> Floats:
        """`config` as one row of `numbers`, with NaN for what it lacks."""
        parameters = self.parameters.items()
        return np.array([[p.number(config[n]) if n in config else math.nan for n, p in parameters]])

    def decode(self, point: Floats) -> Config:
        numbers = self.numbers(point[None])[0].tolist()
        return {
            name: parameter.value(number)
            for (name, parameter), number in zip(self.parameters.items(), numbers, strict=True)
            if not math.isnan(number)
        }

    def encode(self, config: Mapping[str, Any]) -> Floats:
        """The point of `config`. Values of inactive parameters are ignored.

        A number outside its range keeps its place on the axis, so that results from an earlier,
        wider space still say something true.
        """
        for name in config.keys() - self.parameters.keys():
            raise unknown("parameter", name, self.names)
        numbers = self.config_numbers(config)
        point, active = self.placed(numbers)
        for column in np.flatnonzero(active & ~np.isfinite(numbers)):
            name = self.names[column]
            found = f"can't take the value {config[name]!r}" if name in config else "is missing"
            raise InputError(f"Parameter {name!r} {found}.")
        return point[0]

    def allows(self, config: Mapping[str, Any]) -> bool:
        """Whether `config` could be proposed. One from an earlier space may inform, but not win."""
        numbers = self.config_numbers(config)[0]
        present = ~np.isnan(numbers)
        low, high, step, _ = np.array([p.axis for p in self.parameters.values()], float).T
        steps = np.divide(numbers - low, step, out=np.zeros(len(self)), where=step > 0)
        on_axis = (
            (low <= numbers) & (numbers <= high) & np.isclose(steps, steps.round(), 1e-12, 1e-6)
        )
        if not on_axis[present].all():
            return False
        legal = self.legalise(self.points(numbers[None]))
        return bool(legal.allowed[0] and (legal.active[0] == present).all())

    def walk(self, low: Floats, high: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        """Every allowed point of a box once, lazily. A continuous parameter gets one random value.

        It gives up after many forbidden points in a row.
        """
        first, last = kernels.to_numbers(np.array([low, high]), self._axes)
        order, forbidden = self.parents_first, 0
        stack = [(rng.uniform(low, high), 0, 0)]
        while stack and forbidden < _MAX_FORBIDDEN_RUN:
            point, depth, level = stack.pop()
            legal, active, allowed = self.legalise(point[None])
            while depth < len(order) and not (
                active[0, order[depth]] and self.levels[order[depth]]
            ):
                depth += 1
            if depth == len(order):
                forbidden = 0 if allowed[0] else forbidden + 1
                yield from legal[allowed]
                continue
            column = order[depth]
            step = self._axes["step"][column]
            number = first[column] + level * step
            if number + step / 2 < last[column]:
                stack.append((point, depth, level + 1))
            child = point.copy()
            child[column] = self.points(np.full((1, len(self)), number))[0, column]
            stack.append((child, depth + 1, 0))

    def ancestors(self, column: int) -> Mask:
        """The parameters on which this one's being active depends."""
        found = np.arange(len(self)) == column
        for child in reversed(self.parents_first):
            if found[child]:
                found[self._rules["column"][self._starts[child] : self._starts[child + 1]]] = True
        found[column] = False
        return found

    def _rule(self, owner: str, when: Any) -> list[Row]:
        try:
            return rule_rows(when, self.parameters)
        except InputError as error:
            raise InputError(f"{owner}: {error}") from None

    def _sort_columns(self) -> list[int]:
        parents = {
            name: [parent for clause in clauses(parameter.when) for parent in clause]
            for name, parameter in self.parameters.items()
        }
        try:
            order = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1]))
            raise InputError(f"The conditions form a cycle: {cycle}.") from None
        return [self.names.index(name) for name in order]

    def _compare(self, relation: Relation, points: Floats, active: Mask) -> Mask:
        numbers = kernels.to_numbers(points, self._axes)
        columns = [self.names.index(name) for name in (relation.left, relation.right)]
        left, right = (
            map(self.parameters[self.names[column]].value, numbers[:, column]) for column in columns
        )
        compared = np.fromiter(
            map(COMPARISONS[relation.comparison], left, right, strict=True), bool
        )
        return compared & active[:, columns].all(axis=1)


def _check(name: str, parameter: Parameter) -> None:
    if not isinstance(name, str):
        raise InputError(f"A parameter's name must be a string, not {name!r}.")
    if not isinstance(parameter, Parameter):
        raise InputError(f"Parameter {name!r} must be a Float, Int or Choice, not {parameter!r}.")
    try:
        parameter.check()
    except InputError as error:
        raise InputError(f"Parameter {name!r}: {error}.") from None
