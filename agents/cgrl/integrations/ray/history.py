"""Turning what Tune reports of its trials into the trials of a search."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cgrl.optimizer import Optimizer
from cgrl_env.errors import InputError, require_known
from cgrl_env.search import Goal
from cgrl_env.search.front_curves import FrontCurves
from cgrl_env.search.metrics import failure, read
from cgrl_env.search.trials import Measurement, Reading, Trial
from cgrl_env.space import Config

Curve = dict[int, tuple[float, ...]]
"""The losses at each step."""

_STEP = "training_iteration"
_DIRECTIONS = {"min": "minimize", "max": "maximize"}
_OBSERVED = "obs"


def goal_of(metric: Any, mode: Any, limits: Iterable[str] = ()) -> Goal:
    """From a metric and a mode, or lists of them. One mode serves for all metrics."""
    metrics = [metric] if isinstance(metric, str) else list(metric)
    modes = [mode] * len(metrics) if isinstance(mode, str) else list(mode)
    if len(modes) != len(metrics) or len(set(metrics)) < len(metrics):
        raise InputError(f"Give distinct metrics, and a mode for each, not {metrics} and {modes}.")
    for own in modes:
        require_known("mode", own, [*_DIRECTIONS, _OBSERVED])
    pairs = zip(metrics, modes, strict=True)
    return Goal.named({name: _DIRECTIONS[own] for name, own in pairs if own != _OBSERVED}, limits)


@dataclass
class Running:
    trial: Trial
    config: Config
    curve: Curve = field(default_factory=dict)


class History:
    """The optimizer is given losses: a metric that is maximised has its sign changed."""

    def __init__(self, optimizer: Optimizer, goal: Goal) -> None:
        self.running: dict[str, Running] = {}
        self.ended: list[dict[str, Any]] = []
        """In plain values, from which `replay` makes the same trials."""
        self.longest = 0
        self._optimizer, self._search, self._goal = optimizer, optimizer.search, goal
        self._unlimited = replace(goal, limits=())
        self._fronts = FrontCurves(self._search.goal)

    def start(self, number: int, config: Config) -> Running:
        return Running(self._search.trials.pending[number], config)

    def resume(self, config: Config, curve: Curve) -> Running:
        running = self.start(self._optimizer.reserve(config).number, config)
        running.curve.update(curve)
        return running

    def replay(self, ended: Mapping[str, Any]) -> None:
        reading = Reading(ended["losses"], ended["constraints"])
        self._end(self.resume(ended["config"], ended["curve"]), reading, ended["was_stopped"])

    def report(self, running: Running, result: Mapping[str, Any]) -> None:
        step, curve = result.get(_STEP, 0), running.curve
        while curve and next(reversed(curve)) >= step:
            curve.popitem()  # reported again, or restored from a checkpoint
        # A limited metric may come only at the end.
        known = {name: result.get(name) for name in self._goal.names}
        curve[step] = self._read(self._unlimited, known).values
        self.longest = max(self.longest, step)

    def complete(
        self, running: Running, result: Mapping[str, Any] | None, error: bool, is_scheduled: bool
    ) -> None:
        """Tune gives no result for a trial that is stopped while it is paused."""
        has_finished = bool(result and self._has_finished(running, result, is_scheduled))
        if result:
            self.report(running, result)
        last = Reading(running.curve[max(running.curve)]) if running.curve else None
        if result and has_finished and not error and result.keys() & set(self._goal.names):
            self._end(running, self._read(self._goal, result), False)
        elif error or last is None or not last.is_finite:
            self._end(running, failure(self._goal), False)
        else:
            self._end(running, self._estimate(running, bool(result and result.get("done"))), True)

    @staticmethod
    def _read(goal: Goal, result: Mapping[str, Any]) -> Reading:
        values, constraints = read(goal, result)
        return Reading(tuple(np.multiply(goal.signs, values).tolist()), dict(constraints))

    def _has_finished(
        self, running: Running, result: Mapping[str, Any], is_scheduled: bool
    ) -> bool:
        """Whether it is sure to have reached its own end. A scheduler sets `done` too."""
        step = result.get(_STEP, 0)
        # Tune withholds from `on_trial_result` the result on which it stops a trial.
        if step in running.curve:
            return result.get("done") is not False
        # A scheduler stops a trial in favour of one that it lets go on from the same step.
        goes_on = any(step in other.curve for other in self.running.values())
        return not is_scheduled or (step >= self.longest and not goes_on)

    def _estimate(self, running: Running, is_done: bool) -> Reading:
        """Never better than the trial got. One that may have ended by itself keeps its value."""
        step = max(running.curve)
        losses = running.curve[step]
        if self._goal.has_several:
            with contextlib.suppress(ValueError):  # no finished trial had begun by that step
                losses = tuple(map(max, losses, self._fronts.estimate(step, losses), strict=True))
            return Reading(losses)
        curves = self._search.curves
        if is_done and curves.leads(Measurement(step, losses[0])):
            return Reading(losses)
        return Reading((curves.cautious_estimate(_measured(running)),))

    def _end(self, running: Running, reading: Reading, was_stopped: bool) -> None:
        if was_stopped:
            self._search.stop(_measured(running), was_pruned=False, estimate=reading)
        else:
            self._search.finish(_measured(running), reading)
            if reading.is_finite:
                self._fronts.add(running.curve)
        self.ended.append(
            {
                "config": running.config,
                "curve": running.curve,
                "losses": reading.values,
                "constraints": dict(reading.constraints),
                "was_stopped": was_stopped,
            }
        )


def _measured(running: Running) -> Trial:
    running.trial.measurements = [
        Measurement(at, first) for at, (first, *_) in running.curve.items()
    ]
    return running.trial
