"""Stopping a study's trials with a learned policy."""

import threading
from typing import Any

from optuna import Study
from optuna.pruners import BasePruner
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from cgrl.advice.stopping import StoppingSource, as_stopping_policy
from cgrl.running.study.private import StoredStudy
from cgrl_env.stopping.judge import Judge
from cgrl_env.stopping.policy import StoppingPolicy


class StudyPruner(BasePruner):
    """`CGRLPruner` lists its arguments.

    In a study with several objectives, intermediate values are taken as losses to minimise.
    """

    def __init__(self, policy: StoppingSource = None) -> None:
        self.__setstate__({"_policy": as_stopping_policy(policy)})

    def __getstate__(self) -> dict[str, Any]:
        return {"_policy": self._policy}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._policy: StoppingPolicy = state["_policy"]
        self._lock = threading.Lock()
        self._follower: _Follower | None = None

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        with self._lock:
            if self._follower is None or not self._follower.stored.holds(study):
                self._follower = _Follower(study, self._policy)
            self._follower.refresh()
            self._follower.judge.report(trial.number, trial.intermediate_values)
            return self._follower.judge.stops(trial.number)


class _Follower:
    """Keeps a judge in step with a study. A refresh costs as much as what has changed."""

    def __init__(self, study: Study, policy: StoppingPolicy) -> None:
        self.stored = StoredStudy(study)
        self._has_one_value = len(study.directions) == 1
        self.judge = Judge(policy, -1 if study.directions == [StudyDirection.MAXIMIZE] else 1)
        self._unfinished: list[int] = []
        self._seen = 0

    def refresh(self) -> None:
        trials = self.stored.trials()
        changed = [trials[number] for number in self._unfinished] + trials[self._seen :]
        self._unfinished, self._seen = [], len(trials)
        for trial in changed:
            self.judge.report(trial.number, trial.intermediate_values)
            if trial.state.is_finished():
                self.judge.end(trial.number, self._result(trial))
            else:
                self._unfinished.append(trial.number)

    def _result(self, trial: FrozenTrial) -> float | None:
        if trial.state != TrialState.COMPLETE or trial.last_step is None:
            return None
        return trial.value if self._has_one_value else trial.intermediate_values[trial.last_step]
