"""Conditions and forbidden combinations, flattened into a table for the kernels."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgrl_env.errors import InputError, unknown
from cgrl_env.space.parameters import Choice, Clause, Parameter, When, reads_as_range

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}

# A rule is an OR of clauses, a clause an AND of tests, and a test an OR of intervals: one a row.
RULE_ROW = np.dtype(
    [("column", "i8"), ("low", "f8"), ("high", "f8"), ("ends_test", "?"), ("ends_clause", "?")],
    align=True,
)
Row = tuple[int, float, float, bool, bool]


@dataclass(frozen=True)
class Range:
    """In a condition: the values of a numeric parent from `low` to `high`, both included."""

    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Relation:
    """A forbidden comparison, such as `Relation("a", ">", "b")`, wherever `when` holds."""

    left: str
    comparison: str
    right: str
    when: When = None


def clauses(when: When) -> list[Clause]:
    if when is None:
        return []
    listed = [when] if isinstance(when, Mapping) else when
    if not isinstance(listed, Sequence) or not all(isinstance(c, Mapping) for c in listed):
        raise InputError(f"a condition must be a dict or a list of dicts, not {when!r}")
    return list(listed) if all(listed) else []  # an empty clause always holds


def wanted_values(parent: Parameter, wanted: Any) -> list[Any]:
    """The entries of one test. A bare value stands for a list of one."""
    if isinstance(wanted, tuple) and not math.isnan(parent.number(wanted)):
        return [wanted]
    if reads_as_range(wanted) and not isinstance(parent, Choice):
        ends = wanted[:2]
        raise InputError(f"write cgrl.Range{ends} for a range, or {list(ends)} for two values")
    return list(wanted) if isinstance(wanted, list | tuple | set | range) else [wanted]


def rule_rows(when: When, parameters: Mapping[str, Parameter]) -> list[Row]:
    rows: list[Row] = []
    for clause in clauses(when):
        for name, wanted in clause.items():
            if name not in parameters:
                raise unknown("parent", name, parameters)
            column, parent = list(parameters).index(name), parameters[name]
            intervals = [_interval(name, parent, value) for value in wanted_values(parent, wanted)]
            rows += [(column, *ends, False, False) for ends in intervals or [(1.0, 0.0)]]
            rows[-1] = (*rows[-1][:3], True, False)
        rows[-1] = (*rows[-1][:3], True, True)
    return rows


def _interval(name: str, parent: Parameter, value: Any) -> tuple[float, float]:
    if isinstance(value, Range) and not isinstance(parent, Choice):
        return value.low, value.high
    number = parent.number(value)
    if not parent.axis.low <= number <= parent.axis.high:
        raise InputError(f"{name!r} never takes the value {value!r}")
    return number, number
