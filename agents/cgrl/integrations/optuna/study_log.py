"""Following a study as its trials change, and the marks that we leave on them."""

from typing import Any

from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from cgrl_env.errors import InputError

FORMAT_VERSION = 1
PLAN = f"cgrl:{FORMAT_VERSION}:plan"
"""A system attribute: the parameters that a running trial is about to ask for."""
OWNER = f"cgrl:{FORMAT_VERSION}:owner"
"""A system attribute: the process that runs a trial of `minimize`."""
LOST = f"cgrl:{FORMAT_VERSION}:lost"
"""A system attribute of a trial that failed through no fault of its configuration."""
FITS = f"cgrl:{FORMAT_VERSION}:fits"
"""A system attribute: the scores and times, by fold, of a candidate of `CGRLSearchCV`."""


class StudyLog:
    """Each `refresh` costs as much as what has changed, however long the study is."""

    def __init__(self, study: Study) -> None:
        # The storage itself, since Hyperband shows a sampler only one bracket of the study.
        self._storage, self._study_id = study._storage, study._study_id
        self.finished: list[FrozenTrial] = []
        """In the order in which they were seen to finish. Lost trials are left out."""
        self.unfinished: list[FrozenTrial] = []
        self.sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        """What turns a trial's value into a loss."""
        self._seen = 0

    def follows(self, study: Study) -> bool:
        return self._storage is study._storage and self._study_id == study._study_id

    def refresh(self) -> None:
        trials = self._storage.get_all_trials(self._study_id, deepcopy=False)
        changed = [trials[trial.number] for trial in self.unfinished] + trials[self._seen :]
        ended = [trial for trial in changed if trial.state.is_finished()]
        for trial in ended:
            refuse_constraints(trial)
        self.finished += [trial for trial in ended if LOST not in trial.system_attrs]
        self.unfinished = [trial for trial in changed if not trial.state.is_finished()]
        self._seen = len(trials)

    def mark(self, trial_id: int, key: str, value: Any) -> None:
        self._storage.set_trial_system_attr(trial_id, key, value)


def refuse_constraints(trial: FrozenTrial) -> None:
    if trial.constraints:
        raise InputError(
            f"Trial {trial.number} has constraints, which CGRL doesn't support yet. Return NaN "
            "for an infeasible trial, and the search steers away from it."
        )
