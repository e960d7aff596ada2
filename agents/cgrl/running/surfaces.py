"""Fitting a model of each objective to a study's trials."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from cgrl.running.study.log import ESTIMATE, reading_of
from cgrl_env.search import Goal
from cgrl_env.search.surface import Surface
from cgrl_env.search.trials import Reading, State, Trials
from cgrl_env.space import Space


def fit_surfaces(ended: Sequence[FrozenTrial], space: Space, goal: Goal) -> list[Surface | None]:
    """Stopped trials count too, or the model would see only the good regions."""
    trials, changes = Trials(len(space)), _usual_changes(ended)
    numbers = np.reshape([space.config_numbers(trial.params) for trial in ended], (-1, len(space)))
    points, active = space.placed(numbers)
    is_whole = ~(active & np.isnan(numbers)).any(axis=1)
    for row in np.flatnonzero(is_whole).tolist():
        trial, own = ended[row], trials.start(points[row], None)
        if trial.state == TrialState.PRUNED:
            trials.end(own, State.STOPPED, _estimate(trial, changes))
        else:
            trials.end(own, State.FINISHED, Reading(reading_of(trial).values))
    return [Surface.of(space, ranking) for ranking in goal.rank(trials).objectives]


def _usual_changes(ended: Sequence[FrozenTrial]) -> dict[int, float]:
    """From each step to the end, over the trials that finished."""
    changes = defaultdict(list)
    for trial in ended:
        if trial.state == TrialState.COMPLETE:
            for step, value in trial.intermediate_values.items():
                if math.isfinite(change := trial.values[0] - value):
                    changes[step].append(change)
    return {step: float(np.median(values)) for step, values in changes.items()}


def _estimate(trial: FrozenTrial, changes: dict[int, float]) -> Reading:
    """The search's own estimate is gloomy on purpose, and would blur how stopped trials differ."""
    if (step := trial.last_step) is None:
        return Reading(tuple(trial.system_attrs.get(ESTIMATE, [math.nan])))
    return Reading((trial.intermediate_values[step] + changes.get(step, math.nan),))
