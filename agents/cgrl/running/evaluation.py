"""Running a user's objective for one trial, and stopping it early if it yields its steps."""

import contextlib
import contextvars
import json
import logging
import threading
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from cgrl.running.study.log import CURVE, ERROR, ESTIMATE, METRICS, StudyLog
from cgrl.running.trial_queue import TrialQueue
from cgrl_env.errors import InputError, require_count
from cgrl_env.search import Goal
from cgrl_env.search.front_curves import FrontCurves
from cgrl_env.search.metrics import named_metrics, read
from cgrl_env.space import Config
from cgrl_env.urls import hide_passwords

Objective = Callable[[Config], Any]

_MAX_REASON = 2_000  # characters
_STEP = "step"
_STOPPED = object()

_running: contextvars.ContextVar[optuna.Trial] = contextvars.ContextVar("trial")
_logger = logging.getLogger("cgrl")


def running_trial() -> optuna.Trial:
    """The trial whose objective is running in this thread."""
    return _running.get()


class _Caught(Exception):
    """The objective raised its `__cause__`, which only fails the trial."""


class Evaluator:
    def __init__(
        self,
        objective: Objective,
        goal: Goal,
        study: optuna.Study,
        queue: TrialQueue,
        pruner: optuna.pruners.BasePruner | None,
        catch: tuple[type[Exception], ...],
    ) -> None:
        self._objective, self._goal, self._study, self._queue = objective, goal, study, queue
        self._pruner, self._catch, self._stored = pruner, catch, queue.log.stored
        self._is_joint = goal.has_several or bool(goal.limits)
        self._log, self._curves = StudyLog(study), FrontCurves(goal)
        self._lock = threading.Lock()

    def evaluate(self, trial: optuna.Trial, config: Config) -> None:
        try:
            with _running.set(trial):
                returned = self._call(self._objective, config)
                if isinstance(returned, Generator):
                    with contextlib.closing(returned):
                        returned = self._follow(trial, returned)
        except _Caught as caught:
            error = caught.args[0]
            reason = hide_passwords(f"{type(error).__name__}: {error}")
            _logger.warning("Trial %d failed: %s", trial.number, reason)
            with contextlib.suppress(UpdateFinishedTrialError):
                trial.set_user_attr(ERROR, reason[:_MAX_REASON])
            return self._queue.fail(trial, error)
        if returned is _STOPPED:
            return self._queue.finish(trial, None)
        reading = read(self._goal, returned)
        if metrics := named_metrics(self._goal, returned):
            with contextlib.suppress(UpdateFinishedTrialError):  # the queue says so
                trial.set_user_attr(METRICS, _plain(metrics))
        return self._queue.finish(trial, reading)

    def _call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """`catch` is for the user's code alone, and never for Ctrl-C."""
        try:
            return function(argument)
        except Exception as error:
            if isinstance(error, self._catch):
                raise _Caught(error) from error
            raise

    def _follow(self, trial: optuna.Trial, steps: Generator[Any]) -> Any:
        """What the generator returns, or else the last that it yields."""
        curve: dict[int, tuple[float, ...]] = {}
        last, step = None, 0
        unlimited = replace(self._goal, limits=())  # a limited metric may come only at the end
        while not (item := self._call(_advance, steps))[0]:
            last = item[1]
            step = _step_of(last, step + 1)
            values = curve[step] = read(unlimited, last).values
            with contextlib.suppress(UpdateFinishedTrialError):
                if self._should_stop(trial, step, values):
                    return _STOPPED
        if item[1] is None and last is None:
            raise InputError("The objective is a generator, and gave no value.")
        if self._is_joint:
            self._stored.mark_trial(trial, CURVE, [[at, *values] for at, values in curve.items()])
        return last if item[1] is None else item[1]

    def _should_stop(self, trial: optuna.Trial, step: int, values: tuple[float, ...]) -> bool:
        if not self._goal.has_several:
            self._stored.report(trial, step, values[0])
        if self._pruner is None:
            return False
        if not self._is_joint:
            return self._pruner.prune(self._study, self._stored.trial(trial))
        with self._lock:
            self._catch_up()
            if not self._curves.is_hopeless(step, values):
                return False
            self._stored.mark_trial(trial, ESTIMATE, self._curves.estimate(step, values))
            return True

    def _catch_up(self) -> None:
        seen = len(self._log.finished)
        self._log.refresh()
        for trial in self._log.finished[seen:]:
            is_feasible = all(excess <= 0 for excess in trial.constraints.values())
            if trial.state == TrialState.COMPLETE and is_feasible:
                self._curves.add({at: values for at, *values in trial.system_attrs.get(CURVE, ())})


def _advance(steps: Generator[Any]) -> tuple[bool, Any]:
    """Whether it has ended, and what it returned or yielded."""
    try:
        return False, next(steps)
    except StopIteration as end:
        return True, end.value


def _step_of(yielded: Any, default: int) -> int:
    step = yielded.get(_STEP, default) if isinstance(yielded, Mapping) else default
    step = int(step) if isinstance(step, float) and step.is_integer() else step
    require_count("A step", step, low=0, high=2**31 - 1)
    return int(step)


def _plain(metrics: Mapping[Any, Any]) -> dict[str, Any]:
    """As JSON keeps them, so that every storage gives back the same."""

    def convert(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else repr(value)

    named = {str(name): value for name, value in metrics.items()}
    return json.loads(json.dumps(named, default=convert, skipkeys=True))
