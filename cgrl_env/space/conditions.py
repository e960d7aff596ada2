"""Working out the conditions of a space from which parameters its trials had."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cgrl_env.jit import Floats, Mask
from cgrl_env.space import Choice, Int, Parameter, Range


def infer_conditions(
    parameters: Mapping[str, Parameter], numbers: Floats, whole: Mask, slack: float = 0.0
) -> dict[str, dict[str, Any]]:
    """For each parameter, the fewest tests that hold wherever it was asked for and nowhere else.

    `numbers` has a row for each trial, with NaN for what it lacks. A parameter was skipped only
    where `whole` is set, by trial or by cell: elsewhere a trial may just have ended before asking
    for it. A parameter that no tests explain is left out, and so counts as always active. It may
    be blank by accident in a share `slack` of the trials that should have it.
    """
    present = ~np.isnan(numbers)
    whole = np.broadcast_to(whole[:, None] if whole.ndim == 1 else whole, numbers.shape)
    counts = present.sum(axis=0)
    # Of tests that explain as much, one on a choice is the least likely to be a coincidence.
    parents = sorted(
        enumerate(parameters.items()),
        key=lambda item: (not isinstance(item[1][1], Choice), not isinstance(item[1][1], Int)),
    )
    conditions = {}
    for column, name in enumerate(parameters):
        asked, skipped = present[:, column], whole[:, column] & ~present[:, column]
        if not (asked.any() and skipped.any()):
            continue
        tests = [
            (parent_name, wanted, holds)
            for index, (parent_name, parent) in parents
            if counts[index] > counts[column] and present[asked, index].all()
            for wanted, holds in _tests(parent, numbers[asked, index], numbers[skipped, index])
        ]
        clause: dict[str, Any] = {}
        unexplained = np.ones(skipped.sum(), bool)
        accidents = min(math.ceil(slack * asked.sum()), (len(unexplained) - 1) // 2)
        while tests and unexplained.sum() > accidents:
            parent_name, wanted, holds = min(tests, key=lambda test: (test[2] & unexplained).sum())
            if holds[unexplained].all():
                break
            clause[parent_name] = wanted
            unexplained &= holds
            tests = [test for test in tests if test[0] != parent_name]
        if unexplained.sum() <= accidents:
            conditions[name] = clause
    return conditions


def _tests(parent: Parameter, asked: Floats, skipped: Floats) -> Iterator[tuple[Any, Mask]]:
    """Tests that pass all `asked` values, each with the `skipped` values that it passes too."""
    if isinstance(parent, Choice):
        yield [parent.value(number) for number in np.unique(asked)], np.isin(skipped, asked)
        return
    low, high = float(asked.min()), float(asked.max())
    if not isinstance(parent, Int):
        # The threshold lies somewhere between the nearest values on its two sides.
        low = (low + skipped[skipped < low].max(initial=-np.inf)) / 2
        high = (high + skipped[skipped > high].min(initial=np.inf)) / 2
    yield [Range(low=low)], skipped >= low
    yield [Range(high=high)], skipped <= high
    yield [Range(low, high)], (skipped >= low) & (skipped <= high)
