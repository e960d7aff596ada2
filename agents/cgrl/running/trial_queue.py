"""Handing out a study's trials to workers until its budget is spent."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from cgrl.running.interrupts import noticing_ctrl_c
from cgrl.running.study.distributions import suggest_config
from cgrl.running.study.log import FAILED, StudyLog
from cgrl.running.study.sampler import StudySampler
from cgrl.running.worker import Worker
from cgrl_env.search.trials import Reading
from cgrl_env.space import Config, Space

Callback = Callable[[optuna.Study, FrozenTrial], object]

_POLL_SECONDS = 0.05
_FAILURE = Reading((math.nan,))

_logger = logging.getLogger("cgrl")


class TrialQueue:
    """Finished trials use up the budget, and so do those that a live worker is running.

    Any other trial is lost: it counts for nothing, and its configuration can be tried again.

    Args:
        max_errors: if this many trials raise from the start, the run ends with their error.
        on_progress: is given the finished trials whenever the queue has looked at the study.
        callbacks: are called as each of this worker's trials ends. One ends the run by raising
            `StopIteration`, or with `study.stop()`.
    """

    def __init__(
        self,
        study: optuna.Study,
        sampler: StudySampler,
        space: Space,
        budget: int,
        timeout: float | None = None,
        max_errors: int | None = None,
        on_progress: Callable[[list[FrozenTrial]], None] = lambda _: None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.stop = threading.Event()
        self.stop_reason = "budget"
        self.log = StudyLog(study)
        self._study, self._sampler, self._space, self._budget = study, sampler, space, budget
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._max_errors, self._on_progress = max_errors, on_progress
        self._callbacks = callbacks
        self._worker = Worker(self.log.stored)
        self._lock = threading.RLock()
        self._interrupted = threading.Event()
        self._has_returned = False
        self._errors: dict[int, Exception] = {}
        """Until a trial returns, a bug may be to blame for these, so they are left running."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """The trials that are unfinished at its end are lost."""
        with noticing_ctrl_c(self._interrupted), self._worker:
            try:
                yield
            finally:
                self.stop.set()
                with self._lock:  # a thread may be taking one more
                    self._worker.trials.clear()

    def start(self, wait: bool = True) -> tuple[optuna.Trial, Config] | None:
        """The next trial, or None at the end. Waits while others hold all that is left."""
        while not self.stop.is_set():
            with self._lock:
                self._raise_if_interrupted()
                running = self._refresh()
                left = self._budget - len(self.log.finished)
                is_late = time.monotonic() >= self._deadline
                has_room = left > len(running) and not is_late and not self.stop.is_set()
                is_queued = any(t.state == TrialState.WAITING for t in self.log.unfinished)
                exhausted = has_room and not is_queued and self._sampler.is_exhausted(self._study)
                if has_room and not exhausted:
                    if started := self._ask():
                        return started
                elif self._settle_errors([] if is_late else running):
                    continue
                elif self.stop.is_set():
                    return None
                elif left <= 0 or is_late:
                    self.stop_reason = "budget" if left <= 0 else "timeout"
                    return None
                elif exhausted and self._stays_exhausted():
                    self.stop_reason = "exhausted"
                    return None
            if not wait:
                break
            self.stop.wait(_POLL_SECONDS)
        return None

    def finish(self, trial: optuna.Trial, reading: Reading | None) -> None:
        """The trial returned. A value that isn't finite fails it, and None says it was stopped."""
        with self._lock:
            self._raise_if_interrupted()
            self._has_returned = True
            self._blame_configurations()
            self._end(trial.number, reading)

    def fail(self, trial: optuna.Trial, error: Exception) -> None:
        """The trial raised an error that needn't end the run."""
        with self._lock:
            self._raise_if_interrupted()
            if self._has_returned or trial.number not in self._worker.trials:
                return self._end(trial.number, _FAILURE)
            self.log.stored.mark_trial(trial, FAILED, True)
            self._errors[trial.number] = error
            first = sorted(self._worker.trials)[: self._max_errors]
            if len(first) == self._max_errors and all(n in self._errors for n in first):
                self._blame_a_bug()
            return None

    def _raise_if_interrupted(self) -> None:
        if self._interrupted.is_set():  # what a trial gives back after Ctrl-C isn't its result
            raise KeyboardInterrupt

    def _refresh(self) -> list[FrozenTrial]:
        """Catch up with the study, and return the trials that are running."""
        self.log.refresh()
        self._on_progress(self.log.finished)
        return self._worker.living(self.log.unfinished)

    def _stays_exhausted(self) -> bool:
        """A running trial may yet be lost, which frees its configuration."""
        return not self._refresh() and self._sampler.is_exhausted(self._study)

    def _ask(self) -> tuple[optuna.Trial, Config] | None:
        trial = self._worker.take()
        # Workers may reach for the last places at once. The lowest numbers get them.
        ahead = sum(other.number < trial.number for other in self._refresh())
        if ahead + len(self.log.finished) < self._budget:
            with contextlib.suppress(UpdateFinishedTrialError):
                config = suggest_config(trial, self._space)
                if not self._sampler.is_exhausted(self._study, trial.number):
                    return trial, config
        self._worker.give_up(trial)
        return None

    def _end(self, number: int, reading: Reading | None) -> None:
        if (trial := self._worker.trials.pop(number, None)) is None:
            return
        try:
            if reading is None:
                self._study.tell(trial, state=TrialState.PRUNED, skip_if_finished=True)
            elif reading.is_finite:
                for name, excess in reading.constraints.items():
                    trial.set_constraint(name, excess)
                ended = self._study.tell(trial, reading.values, skip_if_finished=True)
                if ended.state != TrialState.COMPLETE:
                    raise UpdateFinishedTrialError
            else:
                self.log.stored.mark_trial(trial, FAILED, True)
                self._study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)
        except UpdateFinishedTrialError:
            _logger.warning(
                "Trial %d gave %s after another worker had given it up for its late heartbeat. "
                "Pass a storage with a longer grace_period.",
                number,
                ", ".join(map(repr, reading.values)) if reading else "up",
            )
        else:
            for callback in self._callbacks:
                if self.log.stored.asks_to_stop(callback, trial):
                    self.stop_reason = "callback"
                    self.stop.set()

    def _settle_errors(self, running: list[FrozenTrial]) -> bool:
        """With nothing left to start, judge our errors by the study's other trials."""
        if not self._errors or len(self._errors) < len(self._worker.trials):
            return False
        if any(trial.state == TrialState.COMPLETE for trial in self.log.finished):
            self._blame_configurations()
            return True
        if all(FAILED in trial.system_attrs for trial in running):
            self._blame_a_bug()
        return False

    def _blame_configurations(self) -> None:
        for number in sorted(self._errors):
            self._end(number, _FAILURE)
        self._errors.clear()

    def _blame_a_bug(self) -> NoReturn:
        self.stop.set()
        errors, self._errors = self._errors, {}
        for number in errors:
            self._worker.give_up(self._worker.trials[number])
        error = errors[max(errors)]
        error.add_note(
            f"All {len(errors)} trials of this run raised an error, so it has stopped. They used "
            "no budget, and can be tried again on resuming."
        )
        raise error
