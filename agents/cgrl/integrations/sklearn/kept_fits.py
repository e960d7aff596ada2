"""Keeping each candidate's folds in an Optuna study, so that a search resumes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import optuna

from cgrl.integrations.optuna.distributions import stored_config, to_distribution
from cgrl.integrations.optuna.storage import open_study
from cgrl.integrations.optuna.study_log import FITS
from cgrl_env.errors import InputError
from cgrl_env.space import Config, Space

Fit = dict[str, Any] | ValueError
"""scikit-learn's record of one candidate on one fold, or its error if all of a batch failed."""
_PROBLEM = "problem"


class KeptFits:
    def __init__(self, storage: Any, name: str | None, problem: str, space: Space) -> None:
        """`problem` is a hash of the estimator, space, data, folds and scoring."""
        self._space, self._problem = space, problem
        self._study = open_study(storage, name or f"search-{problem[:12]}", "maximize", None, space)

    def __iter__(self) -> Iterator[tuple[Config, list[Fit]]]:
        for trial in self._study.get_trials(deepcopy=False):
            kept = trial.system_attrs.get(FITS)
            if kept is None or kept[_PROBLEM] != self._problem:
                raise InputError(
                    f"The stored study {self._study.study_name!r} is of another estimator, data, "
                    "space, folds or scoring. Pass another study_name, or none."
                )
            fits = [ValueError(fit) if isinstance(fit, str) else fit for fit in kept["fits"]]
            yield stored_config(trial.params, self._space), fits

    def add(self, config: Config, fits: list[Fit], loss: float) -> None:
        distributions = {name: to_distribution(self._space.parameters[name]) for name in config}
        params = {
            name: distribution.to_external_repr(self._space.parameters[name].number(config[name]))
            for name, distribution in distributions.items()
        }
        succeeded = math.isfinite(loss)
        self._study.add_trial(
            optuna.create_trial(
                state=optuna.trial.TrialState["COMPLETE" if succeeded else "FAIL"],
                value=-loss if succeeded else None,
                params=params,
                distributions=distributions,
                system_attrs={FITS: {_PROBLEM: self._problem, "fits": list(map(_plain, fits))}},
            )
        )


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, ValueError):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value
