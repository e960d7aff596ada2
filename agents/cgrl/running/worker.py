"""One worker's hold on its trials, and freeing those of workers that have died."""

import logging
import threading
import time
import uuid
from itertools import count
from typing import Any, Self

from optuna import Trial
from optuna.trial import FrozenTrial, TrialState

from cgrl.running.owners import is_alive, owner_of, this_process
from cgrl.running.study.log import BEAT, LOST, OWNER
from cgrl.running.study.private import StoredStudy

HEARTBEAT_SECONDS = 10
GRACE_SECONDS = 60

_logger = logging.getLogger("cgrl")


class Worker:
    """Sends heartbeats while it is entered, and gives up its unfinished trials on leaving."""

    def __init__(self, stored: StoredStudy) -> None:
        self.trials: dict[int, Trial] = {}
        self._stored = stored
        interval, grace = stored.heartbeat() or (HEARTBEAT_SECONDS, GRACE_SECONDS)
        self._interval: float = interval
        self._owner = this_process() | {"worker": uuid.uuid4().hex, "grace": grace}
        self._last_beats: dict[int, tuple[int, float]] = {}
        self._has_left = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._has_left.set()
        # From the storage, since Ctrl-C may have come before `take` could note the trial.
        for trial in self._stored.trials():
            if trial.state == TrialState.RUNNING and self._owns(trial):
                self.give_up(trial)

    def take(self) -> Trial:
        trial = self._stored.start_trial(OWNER, self._owner)
        self.trials[trial.number] = trial
        self._stored.send_heartbeat(trial)
        return trial

    def give_up(self, trial: Trial | FrozenTrial) -> bool:
        """Mark it as lost. False if it had ended already."""
        self.trials.pop(trial.number, None)
        self._stored.mark_trial(trial, LOST, True)
        return self._stored.fail_trial(trial)

    def living(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        """The trials that a worker is running. Those of a dead one are given up."""
        living, remote = [], []
        for trial in trials:
            if trial.state == TrialState.RUNNING:
                match self._owns(trial) or is_alive(owner_of(trial), trial.datetime_start):
                    case True:
                        living.append(trial)
                    case False:
                        self.give_up(trial)
                    case None:
                        remote.append(trial)
        stale = self._stored.stale(remote)
        for trial in remote:
            if trial.number in stale:
                if self.give_up(trial):
                    self._stored.report_stale(trial)
            elif OWNER not in trial.system_attrs:
                continue  # it may never send a heartbeat, so nobody waits for it
            elif self._is_silent(trial):
                self.give_up(trial)
            else:
                living.append(trial)
        return living

    def _owns(self, trial: FrozenTrial) -> bool:
        return trial.system_attrs.get(OWNER) == self._owner

    def _is_silent(self, trial: FrozenTrial) -> bool:
        """For a storage with no heartbeat, such as a journal. Only our own clock is trusted."""
        beat, now = trial.system_attrs.get(BEAT, 0), time.monotonic()
        last, since = self._last_beats.get(trial.number, (None, now))
        if beat != last:
            self._last_beats[trial.number] = beat, now
            return False
        return now - since > trial.system_attrs[OWNER]["grace"]

    def _beat(self) -> None:
        for beat in count(1):
            if self._has_left.wait(self._interval):
                return
            for trial in list(self.trials.values()):
                try:
                    self._stored.send_heartbeat(trial)
                    self._stored.mark_trial(trial, BEAT, beat)
                except Exception as error:  # the storage may be back for the next one
                    _logger.warning("A heartbeat failed with %s.", type(error).__name__)
