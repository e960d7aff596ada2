"""A bagged forest of fully grown, randomised trees that is cheap to keep up to date.

A leaf holds the row of one training point, not a value, so new targets need no refit. Each fit
regrows a few trees in turn; the others split one leaf for each new point.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgrl_env.jit import Floats, Ints, Mask, kernel
from cgrl_env.search.draws import Stream, below, uniform

# A point goes to `child + 1` if `low < x[column] <= high`, else to `child`. That one test serves
# thresholds and single categories. A leaf is its own child and passes no test.
NODE = np.dtype([("column", "u2"), ("child", "u2"), ("low", "f4"), ("high", "f4"), ("row", "u4")])
Nodes = NDArray[np.void]

MAX_ROWS = 512  # a tree grows on at most this many points, half of them the best
_CAPACITY = 2 * (MAX_ROWS + 128)
_ROWS_REGROWN = 256  # a fit regrows about this many rows' worth of trees
_IN_BAG = 0.8
_MAX_TRIES = 12
_TIE = 1e-9


class Forest:
    def __init__(self, trees: int, categorical: Mask, stream: Stream) -> None:
        self._nodes = np.zeros((trees, _CAPACITY), NODE)
        self._shapes = np.zeros((trees, 2), np.int64)  # each tree's node count and depth
        self._categorical = categorical
        self._stream = stream
        self._targets = np.zeros(0)
        self._next_tree = 0

    def fit(self, points: Floats, targets: Floats) -> None:
        trees, known, count = len(self._nodes), len(self._targets), len(points)
        self._targets = targets
        if count == known:
            return
        due = trees if 4 * (count - known) > count else max(2, _ROWS_REGROWN // count)
        rows = np.arange(count)
        if count > MAX_ROWS:
            rows = targets.argsort(kind="stable")
        _update(
            self._nodes,
            self._shapes,
            (self._next_tree, due, known),
            points,
            targets,
            rows,
            self._categorical,
            self._stream,
        )
        self._next_tree = (self._next_tree + due) % trees

    def predict(self, candidates: Floats) -> tuple[Floats, Floats]:
        """The mean and the deviation across trees."""
        return _predict(self._nodes, self._shapes, self._targets, candidates.astype(np.float32))


@kernel
def _passes(node: Any, value: Any) -> Any:
    return (value > node["low"]) & (value <= node["high"])


@kernel
def _make_leaf(tree: Nodes, index: int, row: int) -> None:
    node = tree[index]
    node["column"], node["child"], node["row"] = 0, index, row
    node["low"] = node["high"] = np.inf


@kernel
def _test_between(
    node: Any, points: Floats, first: int, second: int, categorical: Mask, stream: Stream
) -> bool:
    """Give `node` a random test that parts two rows, if they differ at all."""
    dimensions = len(categorical)
    start = below(stream, dimensions)
    for attempt in range(dimensions + 4):
        column = below(stream, dimensions) if attempt < 4 else (start + attempt) % dimensions
        a, b = np.float32(points[first, column]), np.float32(points[second, column])
        if a == b:
            continue
        node["column"] = column
        if categorical[column]:
            node["low"], node["high"] = a - np.minimum(1e-6, abs(a - b) / 2), a
        else:
            node["low"], node["high"] = a + uniform(stream) * (b - a), np.inf
        if _passes(node, a) != _passes(node, b):
            return True
    return False


@kernel
def _grow(
    tree: Nodes, points: Floats, targets: Floats, rows: Ints, categorical: Mask, stream: Stream
) -> tuple[int, int]:
    """Grow `tree` on `rows`, breadth first. Returns its node count and depth."""
    spans = np.empty((2 * len(rows), 3), np.int64)  # each node's start and end in `rows`, and depth
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(rows), 0
    tries = min(len(categorical), _MAX_TRIES)
    size, index = 1, 0
    while index < size:
        start, end, depth = spans[index, 0], spans[index, 1], spans[index, 2]
        count, node, trial = end - start, tree[index], tree[-1]
        _make_leaf(tree, index, rows[start])
        total, best_gain = 0.0, -1.0
        for position in range(start, end):
            total += targets[rows[position]]
        for _ in range(min(tries, 2 * count - 3)):
            first = below(stream, count)
            second = (first + 1 + below(stream, count - 1)) % count
            one, other = rows[start + first], rows[start + second]
            if not _test_between(trial, points, one, other, categorical, stream):
                continue
            passed, passed_total = 0, 0.0
            for position in range(start, end):
                row = np.uint64(rows[np.uint64(position)])
                passes = _passes(trial, np.float32(points[row, trial["column"]]))
                passed += passes
                passed_total += passes * targets[row]
            gain = passed_total**2 / passed + (total - passed_total) ** 2 / (count - passed)
            # Tests that part the rows alike tie, but for rounding that differs by processor.
            if gain > best_gain + _TIE * (1 + best_gain):
                best_gain = gain
                node["column"], node["child"] = trial["column"], size
                node["low"], node["high"] = trial["low"], trial["high"]
        index += 1
        if best_gain < 0:
            continue
        middle = start
        for position in range(start, end):
            row = rows[position]
            rows[position], rows[middle] = rows[middle], row
            middle += not _passes(node, np.float32(points[row, node["column"]]))
        spans[size, 0], spans[size, 1], spans[size, 2] = start, middle, depth + 1
        spans[size + 1, 0], spans[size + 1, 1], spans[size + 1, 2] = middle, end, depth + 1
        size += 2
    return size, spans[size - 1, 2]


@kernel
def _insert(
    tree: Nodes, shape: Ints, points: Floats, row: int, categorical: Mask, stream: Stream
) -> None:
    """Split the leaf that `row` falls in between it and the leaf's own row."""
    index = depth = 0
    while tree[index]["child"] != index:
        node = tree[index]
        index = int(node["child"]) + _passes(node, np.float32(points[row, node["column"]]))
        depth += 1
    node, size = tree[index], shape[0]
    resident = int(node["row"])
    if not _test_between(node, points, row, resident, categorical, stream):
        _make_leaf(tree, index, resident)
        return
    side = int(_passes(node, np.float32(points[row, node["column"]])))
    node["child"] = size
    _make_leaf(tree, size + side, row)
    _make_leaf(tree, size + 1 - side, resident)
    shape[0], shape[1] = size + 2, max(shape[1], depth + 1)


@kernel
def _update(
    nodes: Nodes,
    shapes: Ints,
    schedule: tuple[int, int, int],
    points: Floats,
    targets: Floats,
    rows: Ints,
    categorical: Mask,
    stream: Stream,
) -> None:
    first_due, due, known = schedule
    count, best = len(points), MAX_ROWS // 2
    bag = np.empty(MAX_ROWS, np.int64)
    for index in range(len(nodes)):
        has_room = shapes[index, 0] + 2 * (count - known) < _CAPACITY
        if has_room and (index - first_due) % len(nodes) >= due:
            for row in range(known, count):
                if uniform(stream) < _IN_BAG:
                    _insert(nodes[index], shapes[index], points, row, categorical, stream)
            continue
        size = 0
        bag[0] = below(stream, count)  # in case no row is drawn
        for position in range(min(count, MAX_ROWS)):
            sampled = count > MAX_ROWS and position >= best
            if uniform(stream) < _IN_BAG:
                bag[size] = rows[best + below(stream, count - best) if sampled else position]
                size += 1
        shape = _grow(nodes[index], points, targets, bag[: max(size, 1)], categorical, stream)
        shapes[index, 0], shapes[index, 1] = shape


@kernel
def _predict(
    nodes: Nodes, shapes: Ints, targets: Floats, candidates: NDArray[np.float32]
) -> tuple[Floats, Floats]:
    count = len(candidates)
    mean, deviation = np.zeros(count), np.zeros(count)
    places = np.zeros(count, np.uint32)
    for tree_index in range(len(nodes)):
        tree = nodes[tree_index]
        # All candidates descend one level at a time, with no branch for the processor to guess.
        for _ in range(shapes[tree_index, 1]):
            for index in range(count):
                node = tree[places[index]]
                passes = _passes(node, candidates[index, node["column"]])
                places[index] = node["child"] + np.uint16(passes)
        for index in range(count):
            target = targets[tree[places[index]]["row"]]
            mean[index] += target
            deviation[index] += target * target
            places[index] = 0
    for index in range(count):
        mean[index] /= len(nodes)
        deviation[index] = max(deviation[index] / len(nodes) - mean[index] ** 2, 0.0) ** 0.5
    return mean, deviation
