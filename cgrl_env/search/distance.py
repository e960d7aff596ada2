"""Distances between encoded points. Two different categories are always 1 apart."""

from typing import Any

import numpy as np

from cgrl_env.jit import Floats, kernel

SAME = 1e-13
"""Points closer than this are one configuration: decoding and encoding round by less."""


@kernel
def gap(first: Any, second: Any, scale: Any) -> Any:
    """One coordinate's share of a squared distance, in the precision of its arguments."""
    difference = (first - second) * scale
    return min(difference * difference, np.float32(1.0))


@kernel
def nearest(candidates: Floats, points: Floats, scales: Floats) -> Floats:
    """Each candidate's distance to the nearest of `points`; infinity if there are none."""
    count, dimensions = candidates.shape
    columns = np.empty((dimensions, count))
    least, squared = np.empty(count), np.empty(count)
    for index in range(count):
        least[index] = np.inf
        for column in range(dimensions):
            columns[column, index] = candidates[index, column]
    for row in range(len(points)):
        for index in range(count):
            squared[index] = 0.0
        for column in range(dimensions):
            value, factor = points[row, column], scales[column]
            for index in range(count):
                squared[index] += gap(columns[column, index], value, factor)
        for index in range(count):
            least[index] = min(least[index], squared[index])
    for index in range(count):
        least[index] = least[index] ** 0.5
    return least
