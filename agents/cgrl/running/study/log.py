"""Following a study as its trials change, and the marks that we leave on them."""

import math

from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from cgrl.running.study.labels import Labels
from cgrl.running.study.private import StoredStudy
from cgrl_env.search.trials import Reading

# System attributes. Each has a version of its own, which rises when its meaning changes.
PLAN = "cgrl:1:plan"
"""The parameters that a running trial is about to ask for."""
OWNER = "cgrl:2:owner"
"""The worker that took the trial from a queue."""
BEAT = "cgrl:1:beat"
"""A count that rises for as long as that worker lives."""
FAILED = "cgrl:1:failed"
"""That worker saw the trial fail."""
LOST = "cgrl:1:lost"
"""The trial failed through no fault of its configuration."""
CURVE = "cgrl:1:curve"
"""With several objectives or with limits: each step, followed by the objectives' values there."""
ESTIMATE = "cgrl:1:estimate"
"""With several objectives: the final values that a stopped trial was heading for."""

METRICS = "metrics"
"""A trial's user attribute: the named metrics that it gave."""
ERROR = "error"
"""A trial's user attribute: the caught error that failed it."""
KNOWLEDGE = "cgrl:1:knowledge"
"""A study's system attribute: the priors that were used."""


class StudyLog:
    """Each `refresh` costs as much as what has changed, however long the study is."""

    def __init__(self, study: Study, labels: Labels | None = None) -> None:
        self.stored = StoredStudy(study)
        self.finished: list[FrozenTrial] = []
        """In the order in which they were seen to finish. Lost trials are left out."""
        self.unfinished: list[FrozenTrial] = []
        self._labels = labels
        self._seen = 0

    def refresh(self) -> None:
        trials = self.stored.trials()
        changed = [trials[trial.number] for trial in self.unfinished] + trials[self._seen :]
        if self._labels:
            changed = list(map(self._labels.trial, changed))
        ended = [trial for trial in changed if trial.state.is_finished()]
        self.finished += [trial for trial in ended if not is_lost(trial)]
        self.unfinished = [trial for trial in changed if not trial.state.is_finished()]
        self._seen = len(trials)


def is_lost(trial: FrozenTrial) -> bool:
    marks = trial.system_attrs
    # Optuna's own loop fails a trial whose heartbeat has stopped, and leaves no mark.
    unseen = OWNER in marks and FAILED not in marks
    return trial.state == TrialState.FAIL and (LOST in marks or unseen)


def reading_of(trial: FrozenTrial) -> Reading:
    """Not finite unless the trial completed."""
    if trial.state != TrialState.COMPLETE:
        return Reading((math.nan,))
    return Reading(tuple(trial.values), trial.constraints)
