"""A copy of a study that can be shared with a fitted model."""

import copy

import optuna

from cgrl.running.storage import quiet_optuna
from cgrl.running.study.log import LOST, is_lost
from cgrl.running.study.private import StoredStudy


def snapshot(study: optuna.Study) -> optuna.Study:
    """In memory, so it has no password. It leaves out the marks on the trials, since those name
    the workers' hosts, and a failed fit's error may quote the data."""
    with quiet_optuna():
        kept = optuna.create_study(
            study_name=study.study_name,
            directions=study.directions,
            sampler=optuna.samplers.RandomSampler(),
        )
    for key, value in StoredStudy(study).marks().items():
        StoredStudy(kept).mark(key, value)
    for trial in map(copy.copy, study.get_trials(deepcopy=False)):
        trial.system_attrs = {LOST: True} if is_lost(trial) else {}
        kept.add_trial(trial)
    return kept
