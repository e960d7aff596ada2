"""Handing out a study's trials to workers until its budget is spent."""

import contextlib
import math
import threading
import time

import optuna
from optuna.trial import FrozenTrial, TrialState
from tqdm import tqdm

from cgrl.integrations.optuna.distributions import suggest_config
from cgrl.integrations.optuna.owners import is_alive, this_process
from cgrl.integrations.optuna.sampler import CGRLSampler
from cgrl.integrations.optuna.study_log import LOST, OWNER, StudyLog
from cgrl_env.space import Config, Space

_POLL_SECONDS = 0.05


class TrialQueue:
    """Finished trials use up the budget, and so do those running in live processes on this host.

    A trial whose process has died is marked as lost, and counts for nothing.
    """

    def __init__(
        self,
        study: optuna.Study,
        sampler: CGRLSampler,
        space: Space,
        budget: int,
        timeout: float | None,
        bar: tqdm,
    ) -> None:
        self.stop = threading.Event()
        self.stop_reason = "budget"
        self.best: FrozenTrial | None = None
        self._best_loss = math.inf
        self._study, self._sampler, self._space, self._budget = study, sampler, space, budget
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._bar = bar
        self._log = StudyLog(study)
        self._owner = this_process()
        self._lock = threading.Lock()

    def start(self) -> tuple[optuna.Trial, Config] | None:
        """The next trial, or None at the end. Waits while others hold all that is left."""
        while not self.stop.is_set():
            with self._lock:
                running = self._take_stock()
                left = self._budget - len(self._log.finished)
                if left <= 0:
                    self.stop_reason = "budget"
                    return None
                if time.monotonic() >= self._deadline:
                    self.stop_reason = "timeout"
                    return None
                exhausted = left > running and self._sampler.is_exhausted(self._study)
                if exhausted and not self._take_stock():
                    self.stop_reason = "exhausted"
                    return None
                if left > running and not exhausted and (started := self._ask()):
                    return started
            self.stop.wait(_POLL_SECONDS)
        return None

    def finish(self, trial: optuna.Trial, value: float) -> None:
        if math.isfinite(value):
            self._study.tell(trial, value)
        else:
            self._study.tell(trial, state=TrialState.FAIL)

    def abandon(self, trial: optuna.Trial | FrozenTrial) -> None:
        # Another worker may have found the same dead trial first.
        with contextlib.suppress(optuna.exceptions.UpdateFinishedTrialError):
            self._log.mark(trial._trial_id, LOST, True)
            self._study._storage.set_trial_state_values(trial._trial_id, TrialState.FAIL)

    def _ask(self) -> tuple[optuna.Trial, Config] | None:
        trial = self._study.ask()
        try:
            self._log.mark(trial._trial_id, OWNER, self._owner)
            config = suggest_config(trial, self._space)
        except BaseException:
            self.abandon(trial)
            raise
        if self._sampler.is_exhausted(self._study, trial.number):
            self.abandon(trial)  # another process took the last configuration just now
            return None
        return trial, config

    def _take_stock(self) -> int:
        """Catch up with the study, and count the trials that are known to be running."""
        known = len(self._log.finished)
        self._log.refresh()
        for trial in self._log.finished[known:]:
            loss = (
                self._log.sign * trial.values[0] if trial.state == TrialState.COMPLETE else math.nan
            )
            if -math.inf < loss < self._best_loss:
                self.best, self._best_loss = trial, loss
                self._bar.set_postfix(best=f"{trial.value:.6g}", refresh=False)
        self._bar.update(min(len(self._log.finished), self._budget) - self._bar.n)
        running = 0
        for trial in self._log.unfinished:
            owner = trial.system_attrs.get(OWNER)
            alive = owner == self._owner or is_alive(owner)
            if alive is False:
                self.abandon(trial)
            running += alive is True
        return running
