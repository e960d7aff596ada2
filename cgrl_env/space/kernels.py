"""Compiled loops between the unit cube and each parameter's axis."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgrl_env.jit import Floats, Ints, Mask, exact_kernel
from cgrl_env.space.parameters import Parameter

INACTIVE = 0.5
"""The coordinate of every inactive parameter, so that it moves no distance and no split."""

# `start` and `width` span the axis on its own scale, with half a step added at each end so that
# the end values own as much of the cube as the others.
AXIS_ROW = np.dtype(
    [(name, "f8") for name in ("low", "high", "step", "start", "width")] + [("log", "?")],
    align=True,
)
Table = NDArray[np.void]


def axis_row(parameter: Parameter) -> tuple[float, float, float, float, float, bool]:
    low, high, step, log = parameter.axis
    start, end = low - step / 2, high + step / 2
    if log := log or getattr(parameter, "log_grid", False):
        start, end = math.log(max(start, low / 2)), math.log(end)
    return low, high, step, start, end - start, log


@exact_kernel
def _number(unit: float, axis: Any) -> float:
    if unit <= 0.0:
        return axis["low"]
    if unit >= 1.0:
        return axis["high"]
    number = axis["start"] + unit * axis["width"]
    if axis["log"]:
        number = math.exp(number)
    if axis["step"] > 0.0:
        number = axis["low"] + np.floor((number - axis["low"]) / axis["step"] + 0.5) * axis["step"]
    return min(max(number, axis["low"]), axis["high"])


@exact_kernel
def _unit(number: float, axis: Any) -> float:
    if axis["width"] == 0.0:
        return INACTIVE
    if axis["log"]:
        number = math.log(max(number, 1e-300))
    return (number - axis["start"]) / axis["width"]


@exact_kernel
def to_numbers(points: Floats, axes: Table) -> Floats:
    numbers = np.empty_like(points)
    for row in range(len(points)):
        for column in range(len(axes)):
            numbers[row, column] = _number(points[row, column], axes[column])
    return numbers


@exact_kernel
def to_points(numbers: Floats, axes: Table) -> Floats:
    points = np.empty_like(numbers)
    for row in range(len(numbers)):
        for column in range(len(axes)):
            number = numbers[row, column]
            points[row, column] = INACTIVE if math.isnan(number) else _unit(number, axes[column])
    return points


@exact_kernel
def legalise(
    points: Floats, axes: Table, rules: Table, starts: Ints, order: Ints
) -> tuple[Floats, Mask]:
    """Snap each coordinate to its grid, and switch off parameters whose rule fails.

    Rule `i` is `rules[starts[i]:starts[i + 1]]`. Rules past the last axis belong to no parameter,
    and only their truth is returned.
    """
    legal = np.empty_like(points)
    holds = np.empty((len(points), len(order)), np.bool_)
    for row in range(len(points)):
        for column in order:
            rule_holds, clause_holds, test_holds = starts[column] == starts[column + 1], True, False
            for index in range(starts[column], starts[column + 1]):
                rule = rules[index]
                if clause_holds and not test_holds and holds[row, rule["column"]]:
                    parent = axes[rule["column"]]
                    slack = 1e-6 * parent["step"]
                    number = _number(legal[row, rule["column"]], parent)
                    test_holds = rule["low"] - slack <= number <= rule["high"] + slack
                if rule["ends_test"]:
                    clause_holds, test_holds = clause_holds and test_holds, False
                if rule["ends_clause"]:
                    rule_holds, clause_holds = rule_holds or clause_holds, True
            holds[row, column] = rule_holds
            if column >= len(axes):
                continue
            axis, unit = axes[column], points[row, column]
            if not rule_holds or axis["low"] == axis["high"]:
                legal[row, column] = INACTIVE
            elif axis["step"] > 0.0:
                legal[row, column] = _unit(_number(unit, axis), axis)
            else:
                legal[row, column] = min(max(unit, 0.0), 1.0)
    return legal, holds
