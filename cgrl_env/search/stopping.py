"""Judging a trial by the part of its learning curve that it has reported."""

import bisect
import math
from collections import defaultdict

import numpy as np

from cgrl_env.search.goal import Goal
from cgrl_env.search.trials import Measurement, Trial


class FinishedCurves:
    """The learning curves of trials that ran to the end."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._early: dict[float, list[float]] = defaultdict(list)
        self._final: dict[float, list[float]] = defaultdict(list)
        self._pairs: dict[float, list[tuple[float, float]]] = defaultdict(list)

    def add(self, trial: Trial) -> None:
        for fidelity, value in trial.measurements:
            if math.isfinite(value):
                bisect.insort(self._early[fidelity], self._goal.loss(value))
                bisect.insort(self._final[fidelity], self._goal.loss(trial.value))
                self._pairs[fidelity].append((value, trial.value))

    def estimate(self, trial: Trial) -> float:
        """The final value of the finished trial that ranked as this one does at its last step.

        It is always in their worst quarter. A trial behind them all gets NaN, as a failure does.
        """
        if not trial.measurements:
            return math.nan
        fidelity, value = max(trial.measurements)
        finals = self._final[fidelity]
        rank = bisect.bisect_left(self._early[fidelity], self._goal.loss(value))
        rank = max(rank, 3 * len(finals) // 4)
        return self._goal.sign * finals[rank] if rank < len(finals) else math.nan

    def doubt(self, trial: Trial) -> float:
        """The variance of the estimate's error, as a share of the variance of final values."""
        pairs = self._pairs[max(trial.measurements).fidelity] if trial.measurements else []
        if len(pairs) < 3:
            return 0.5 if pairs else 1.0
        early, final = np.argsort(np.argsort(pairs, axis=0), axis=0).T
        explained = max(np.corrcoef(early, final)[0, 1], 0) ** 2
        return float(1 - (len(pairs) * explained + 2) / (len(pairs) + 4))

    def cautious_estimate(self, trial: Trial) -> float:
        """For a trial that may only have been paused: never a failure, nor better than it got."""
        fidelity, value = max(trial.measurements)
        worst = max(self._final[fidelity], default=-math.inf)
        estimate = min(self._goal.loss(self.estimate(trial)), worst)
        return self._goal.sign * max(self._goal.loss(value), estimate)

    def leads(self, measurement: Measurement) -> bool:
        """Whether it is ahead of most finished trials at its step."""
        early = self._early[measurement.fidelity]
        return bisect.bisect_right(early, self._goal.loss(measurement.value)) < len(early) / 2
