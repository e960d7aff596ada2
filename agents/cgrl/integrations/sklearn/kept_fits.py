"""Keeping each candidate's folds with its trial, and knowing which problem they belong to."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from optuna import Trial
from optuna.trial import FrozenTrial

from cgrl.integrations.sklearn.private import Candidate, Fit, mean_fit
from cgrl.running.study.distributions import stored_config
from cgrl.running.study.private import StoredStudy
from cgrl_env.space import Space

Problem = dict[str, str]
"""A fingerprint for each thing that the scores depend on."""

_FITS = "cgrl:2:fits"
"""A trial's system attribute: its `Problem`, and its scores and times by fold."""
_FITS_1 = "cgrl:1:fits"
"""The same, with one hash of a pickle for the problem. It is empty if that didn't pickle."""


def keep_fits(stored: StoredStudy, trial: Trial, problem: Problem, fits: list[Fit]) -> None:
    stored.mark_trial(trial, _FITS, {"problem": problem, "fits": list(map(_plain, fits))})


def problem_of(trial: FrozenTrial) -> Problem | str | None:
    """A string for a trial of version 1, and None for one that no search has run."""
    return _kept(trial).get("problem")


def fits_of(trial: FrozenTrial) -> list[Fit]:
    return [ValueError(fit) if isinstance(fit, str) else fit for fit in _kept(trial)["fits"]]


def candidates(trials: Iterable[FrozenTrial], space: Space) -> list[Candidate]:
    """Each configuration that `space` allows, with the mean of its repeats on each fold."""
    repeats = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.number):
        repeats[frozenset(trial.params.items())].append(fits_of(trial))
    rows = [
        (
            stored_config(dict(params), space),
            list(map(mean_fit, map(list, zip(*fits, strict=True)))),
        )
        for params, fits in repeats.items()
    ]
    return [(config, fits) for config, fits in rows if space.allows(config)]


def _kept(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs.get(_FITS) or trial.system_attrs.get(_FITS_1, {})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, ValueError):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value
