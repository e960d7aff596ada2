"""Turning what an objective gave back into a loss."""

import bisect
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from cgrl_env.errors import InputError


def as_number(value: Any) -> float:
    """A Python or NumPy number, or a 0-d array or tensor, as a float."""
    item = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(item, str | bytes) or hasattr(item, "ndim") or not hasattr(item, "__float__"):
        raise InputError(f"The objective's value must be one number, not {value!r}.")
    return float(item)


class FinishedCurves:
    """The learning curves of trials that ran to the end, for judging those that were stopped."""

    def __init__(self) -> None:
        self._early: dict[float, list[float]] = defaultdict(list)
        self._final: dict[float, list[float]] = defaultdict(list)

    def add(self, curve: Mapping[Any, float], final_loss: float) -> None:
        for step, loss in curve.items():
            if math.isfinite(loss) and math.isfinite(final_loss):
                bisect.insort(self._early[step], loss)
                bisect.insort(self._final[step], final_loss)

    def leads(self, step: float, loss: float) -> bool:
        """Whether `loss` is ahead of most finished trials at that step."""
        early = self._early[step]
        return bisect.bisect_right(early, loss) < len(early) / 2

    def worst(self, step: float) -> float:
        """The highest final loss of the trials that have passed that step."""
        return max(self._final[step], default=-math.inf)

    def estimate(self, curve: Mapping[Any, float]) -> float:
        """The final loss of the finished trial that ranked as `curve` does at its last step.

        It is always in their worst quarter, and a trial behind them all counts as failed.
        """
        step = max(curve, default=None)
        if step is None or not math.isfinite(curve[step]):
            return math.inf
        finals = self._final[step]
        rank = max(bisect.bisect_left(self._early[step], curve[step]), 3 * len(finals) // 4)
        return finals[rank] if rank < len(finals) else math.inf
