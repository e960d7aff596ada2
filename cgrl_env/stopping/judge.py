"""Applying a stopping policy to the trials of a real study, as they report."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.stopping.board import SIZE, close, enter, may_stop, new_board, observe
from cgrl_env.stopping.policy import StoppingPolicy
from cgrl_env.stopping.rungs import RUNG, Axis, climb


@dataclass
class _Curve:
    steps: Floats
    losses: Floats
    entered: int = -1
    """The highest rung at which it is on the board."""
    report: Floats | None = None
    """Its last finite one."""
    lows: Floats = field(default_factory=lambda: np.zeros(0))


class Judge:
    """Trials may report in any order, and each at steps of its own.

    Args:
        sign: 1 if lower values are better, or else -1.
    """

    def __init__(self, policy: StoppingPolicy, sign: int) -> None:
        self._policy, self._sign = policy, sign
        self._board, self._ranked = new_board(), np.empty((0, 0))
        self._axis: Axis | None = None  # the first trial to finish shows it
        self._running: dict[Hashable, _Curve] = {}
        self._waiting: list[_Curve] = []  # those that ended before then
        self._count = 0
        self._first_finite_step = math.inf

    def report(self, trial: Hashable, values: Mapping[int, float] | Mapping[float, float]) -> None:
        """`values` has all that the trial has reported so far, by step."""
        curve = self._running.get(trial)
        if not values or (curve and len(curve.steps) == len(values)):
            return
        steps = np.fromiter(values, float, len(values))
        order = steps.argsort()
        losses = self._sign * np.fromiter(values.values(), float, len(values))[order]
        self._count += curve is None
        curve = self._running[trial] = _Curve(steps[order], losses, curve.entered if curve else -1)
        first_finite = curve.steps.min(where=np.isfinite(losses), initial=math.inf)
        self._first_finite_step = min(self._first_finite_step, first_finite)
        self._enter(curve)

    def end(self, trial: Hashable, value: float | None) -> None:
        """`value` is what the trial returned, or None if it was stopped or failed."""
        if (curve := self._running.pop(trial, None)) is None:
            return
        has_finished = value is not None and math.isfinite(value) and np.isfinite(curve.losses[-1])
        if self._axis is None:
            self._waiting.append(curve)
            if not has_finished:
                return
            self._axis = Axis.of(curve.steps)
            for other in [*self._waiting, *self._running.values()]:
                self._enter(other)
            for other in self._waiting[:-1]:
                self._close(other, None)
            self._waiting.clear()
        self._close(curve, value if has_finished else None)

    def stops(self, trial: Hashable) -> bool:
        """Whether to stop the trial at its latest report."""
        if (curve := self._running.get(trial)) is None:
            return False
        if not math.isfinite(curve.losses[-1]):
            # Until some trial has had a value by this step, the metric may just be undefined.
            return bool(curve.steps[-1] >= self._first_finite_step)
        if curve.report is None or not may_stop(self._board, curve.lows, curve.report):
            return False
        observation = np.empty(SIZE)
        observe(self._board, self._ranked, curve.lows, curve.report, observation)
        return self._policy.stops(observation)

    def _enter(self, curve: _Curve) -> None:
        if self._axis is None:
            return
        reports, curve.lows = climb(self._axis.positions(curve.steps), curve.losses)
        if len(reports):
            curve.report = reports[-1]
            top = int(curve.report[RUNG])
            self._make_room(top + 1)
            enter(self._board, self._ranked, curve.lows, curve.entered + 1, top)
            curve.entered = max(curve.entered, top)

    def _close(self, curve: _Curve, value: float | None) -> None:
        if curve.report is not None:
            result = math.nan if value is None else self._sign * float(value)
            close(self._board, curve.lows, curve.report, result)

    def _make_room(self, rungs: int) -> None:
        rows, columns = self._ranked.shape
        if rungs > rows or self._count > columns:
            more = 2 * self._count - columns if self._count > columns else 0
            self._ranked = np.pad(self._ranked, [(0, max(rungs - rows, 0)), (0, more)])
