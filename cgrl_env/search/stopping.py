"""Judging a trial by the part of its learning curve that it has reported."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.goal import Goal
from cgrl_env.search.trials import Measurement, Trial

_RECENT = 32  # finished curves that a trial is compared with
# A trial finishes because it keeps gaining, so a stopped one is credited with far less.
_SHARE_OF_USUAL_GAIN = 0.25
_SHARE_OF_RECENT_GAIN = 0.3  # of its own gain over the last half of its steps
_LEAST_SHARE_OF_GAP = 0.25  # to the best finished trial, which no gain is expected to close
# The errors in rank are of this size on the recorded families, from the last step to the first.
_LATE_DOUBT, _EARLY_DOUBT, _EARLY_SHARE = 0.3, 0.7, 1 / 30


class _Curve(NamedTuple):
    steps: Floats
    losses: Floats

    def at(self, step: float) -> float:
        return float(np.interp(step, self.steps, self.losses))


class FinishedCurves:
    """The learning curves of trials that ran to the end. Each may have steps of its own."""

    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self._curves: deque[_Curve] = deque(maxlen=_RECENT)
        self._finals: deque[float] = deque(maxlen=_RECENT)
        self._best, self._worst = math.inf, -math.inf
        self._keeps_lowest = False  # whether a trial returns its lowest loss, and not its last

    def add(self, trial: Trial) -> None:
        final = self._goal.loss(trial.value)
        self._best, self._worst = min(self._best, final), max(self._worst, final)
        if trial.measurements and len((curve := self._curve(trial)).steps):
            self._curves.append(curve)
            self._finals.append(final)
            if (lowest := curve.losses.min()) < curve.losses[-1]:
                self._keeps_lowest = math.isclose(final, lowest)

    def estimate(self, trial: Trial) -> float:
        """The value that a stopped trial was heading for, which is never the best.

        It is NaN, as for a failure, if the trial diverged or no finished curve is known.
        """
        if not (self._curves and trial.measurements):
            return math.nan
        step, value = max(trial.measurements)
        if not math.isfinite(value):
            return math.nan
        own, *others = map(self._as_scored, [self._curve(trial), *self._curves])
        ends = np.array([curve.losses[-1] for curve in others])
        # What a trial returns may be another measure than the one that it reports.
        gap = own.at(step) + np.median(self._finals - ends) - self._best
        if gap <= 0:  # it was stopped for a cause that its curve doesn't show
            return self._goal.sign * self._worst
        usual = np.median([curve.at(step) for curve in others] - ends)
        recent = (own.at(step / 2) - own.at(step)) * (1 - self._done(step))
        gain = _SHARE_OF_USUAL_GAIN * usual + _SHARE_OF_RECENT_GAIN * recent
        return self._goal.sign * float(self._best + max(gap - gain, _LEAST_SHARE_OF_GAP * gap))

    def doubt(self, trial: Trial) -> float:
        """The variance of the estimate's error, as a share of the variance of final values."""
        if not (self._curves and trial.measurements):
            return 1.0
        earliness = math.log(self._done(max(trial.measurements).fidelity), _EARLY_SHARE)
        return _LATE_DOUBT + (_EARLY_DOUBT - _LATE_DOUBT) * min(earliness, 1)

    def cautious_estimate(self, trial: Trial) -> float:
        """For a trial that may only have been paused: never a failure, nor better than it got."""
        estimate = min(self._goal.loss(self.estimate(trial)), self._worst)
        return self._goal.sign * max(self._goal.loss(max(trial.measurements).value), estimate)

    def leads(self, measurement: Measurement) -> bool:
        """Whether it is ahead of most finished trials at its step."""
        step, loss = measurement.fidelity, self._goal.loss(measurement.value)
        return sum(curve.at(step) > loss for curve in self._curves) > len(self._curves) / 2

    def _curve(self, trial: Trial) -> _Curve:
        steps, values = np.array(sorted(trial.measurements), float).T
        is_finite = np.isfinite(values)
        return _Curve(steps[is_finite], self._goal.sign * values[is_finite])

    def _as_scored(self, curve: _Curve) -> _Curve:
        lowest = np.minimum.accumulate(curve.losses)
        return _Curve(curve.steps, lowest) if self._keeps_lowest else curve

    def _done(self, step: float) -> float:
        """The share of a usual trial's steps, which may count from 0."""
        usual = sum(curve.steps[-1] for curve in self._curves) / len(self._curves)
        return min((max(step, 0) + 1) / (max(usual, 0) + 1), 1.0)
