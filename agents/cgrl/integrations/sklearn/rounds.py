"""The rounds of a search that tries its candidates on a share of a resource first."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.multiclass import type_of_target

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats, Ints

Folds = Sequence[tuple[Ints, Ints]]

ROWS = "n_samples"
_ENOUGH_TEST_ROWS = 2_000  # to rank candidates by


class Round(NamedTuple):
    candidates: int
    folds: Folds
    amount: int | None = None
    """Of the resource."""
    fixed: Mapping[str, int] = {}
    """The estimator's parameter that is the resource, if one is."""


def plan_rounds(search: Any, y: Any, rows: int, folds: Folds) -> list[Round]:
    """The last round has the whole resource and every fold.

    Those before it have only as many folds as it takes to rank candidates. For the same time,
    one fit to many rows says more about the whole than several fits to few.
    """
    if search.resource is None:
        return [Round(search.n_iter, folds)]
    folds = [(np.arange(rows)[train], np.arange(rows)[test]) for train, test in folds]
    classes = _classes(search.estimator, y, rows)
    least, most = _bounds(search, rows, 2 * len(folds) * int(classes.max() + 1))
    steps, factor = round(math.log(search.n_iter, search.factor)), search.factor
    is_auto = search.min_resources == "auto"
    # On less than that, the search tends to find what only suits little of the resource.
    steps = min(steps, 1) if is_auto else steps
    if is_auto or search.min_resources == "exhaust":
        least = max(least, int(most / factor**steps))
    steps = max(min(steps, round(math.log(most / least, factor))), int(least < most))
    # A search's best candidates are more alike than random ones, so fewer need go on.
    shrinking = factor ** (3 * steps if is_auto else steps)
    finalists = 1 if search.aggressive_elimination else search.n_iter // shrinking
    counts = np.geomspace(search.n_iter, max(finalists, 1), steps + 1).round().astype(int).tolist()
    amounts = np.geomspace(least, most, steps + 1).round().astype(int).tolist()

    def planned(count: int, amount: int, own: Folds) -> Round:
        if search.resource != ROWS:
            return Round(count, own, amount, {search.resource: amount})
        return Round(count, _share(own, amount / rows, classes), amount)

    # A round is only worth its time if it has more than the one before, and leaves a candidate out.
    kept = [i for i in range(steps) if amounts[i] < most and amounts[i] not in amounts[:i]]
    early = [i for i, after in pairwise([*kept, steps]) if counts[i] > counts[after]]
    rounds = [planned(counts[i], amounts[i], _few(folds)) for i in early]
    return [*rounds, planned(counts[-1] if early else search.n_iter, most, folds)]


def _bounds(search: Any, rows: int, fewest_rows: int) -> tuple[int, int]:
    resource, least, most = search.resource, search.min_resources, search.max_resources
    if resource != ROWS:
        if resource not in search.estimator.get_params():
            owner = type(search.estimator).__name__
            raise InputError(
                f"resource={resource!r} is neither {ROWS!r} nor a parameter of {owner}."
            )
        if most == "auto":
            raise InputError(f"With resource={resource!r}, give its full amount as max_resources.")
    elif most == "auto":
        most = rows
    elif most > rows:
        raise InputError(f"max_resources={most} is more than the {rows} rows.")
    if isinstance(least, str):
        return min(fewest_rows if resource == ROWS else 1, most), most
    if least > most:
        raise InputError(f"min_resources={least} is more than max_resources={most}.")
    return least, most


def _classes(estimator: Any, y: Any, rows: int) -> Ints:
    """Each row's, or all 0 if there are none."""
    if y is not None and is_classifier(estimator) and type_of_target(y) in ("binary", "multiclass"):
        return np.unique(np.ravel(y), return_inverse=True)[1]
    return np.zeros(rows, int)


def _few(folds: Folds) -> Folds:
    """The last ones, since those of a time series have the most rows to train on."""
    tested = np.cumsum([len(test) for _, test in folds[::-1]])
    return folds[-1 - int(tested.searchsorted(_ENOUGH_TEST_ROWS)) :]


def _share(folds: Folds, share: float, classes: Ints) -> Folds:
    # The same for every seed, so that a resumed search and other workers get the same rows.
    draws = np.random.default_rng(0).random(len(classes))
    test_share = max(share, _ENOUGH_TEST_ROWS / sum(len(test) for _, test in folds))
    return [
        (_sample(train, share, classes, draws), _sample(test, test_share, classes, draws))
        for train, test in folds
    ]


def _sample(rows: Ints, share: float, classes: Ints, draws: Floats) -> Ints:
    """That share of each class, and at least one row of it. The rows keep their order."""
    order = np.lexsort((draws[rows], classes[rows]))
    _, starts, sizes = np.unique(classes[rows][order], return_index=True, return_counts=True)
    places = np.arange(len(rows)) - np.repeat(starts, sizes)
    return rows[np.sort(order[places < share * np.repeat(sizes, sizes)])]
