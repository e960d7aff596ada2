"""Reading what an objective returned: a number, one for each objective, or named metrics."""

import math
from collections.abc import Mapping
from typing import Any

from cgrl_env.errors import InputError
from cgrl_env.search.goal import Goal
from cgrl_env.search.trials import Reading


def as_number(value: Any, subject: str = "The objective's value") -> float:
    """A Python or NumPy number, or a 0-d array or tensor, as a float."""
    item = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(item, str | bytes) or hasattr(item, "ndim") or not hasattr(item, "__float__"):
        raise InputError(f"{subject} must be one number, not {value!r}.")
    return float(item)


def failure(goal: Goal) -> Reading:
    return Reading((math.nan,) * len(goal.directions))


def named_metrics(goal: Goal, returned: Any) -> Mapping[str, Any]:
    """Empty for a goal whose objective has no name."""
    if isinstance(returned, Mapping):
        if not goal.names:
            raise InputError(
                f"The objective returned the metrics {list(returned)}. Say which to optimise, "
                "with objectives=[...]."
            )
        return returned
    if not goal.names:
        return {}
    is_row = isinstance(returned, list | tuple) or getattr(returned, "ndim", 0) > 0
    values = list(returned) if is_row else [returned]
    if not is_row and not math.isfinite(as_number(returned)):
        return dict.fromkeys([*goal.names, *(limit.metric for limit in goal.limits)], math.nan)
    if len(values) != len(goal.names):
        raise InputError(
            f"The objective must give {len(goal.names)} values, for {', '.join(goal.names)}, "
            f"and gave {len(values)}."
        )
    return dict(zip(goal.names, values, strict=True))


def read(goal: Goal, returned: Any) -> Reading:
    """An objective or a limited metric that isn't finite makes it a failure."""
    metrics = named_metrics(goal, returned)
    if not goal.names:
        return Reading((as_number(returned),))

    def number(name: str) -> float:
        if name not in metrics:
            raise InputError(f"The metric {name!r} is missing. The objective gave {list(metrics)}.")
        value = metrics[name]
        return math.nan if value is None else as_number(value, f"The metric {name!r}")

    values = tuple(map(number, goal.names))
    constraints = {str(limit): limit.excess(number(limit.metric)) for limit in goal.limits}
    is_measured = all(map(math.isfinite, constraints.values()))
    return Reading(values, constraints) if is_measured else failure(goal)
