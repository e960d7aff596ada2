"""The configurations that a user wants tried first."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import optuna

from cgrl.running.study.log import is_lost
from cgrl_env.errors import InputError, require_known
from cgrl_env.space import Choice, Config, Space


def read_starts(
    start: Mapping[str, Any] | Iterable[Mapping[str, Any]], space: Space
) -> list[Config]:
    """Each as a study would keep it. One may leave out any parameters."""
    configs = [start] if isinstance(start, Mapping) else list(start)
    return [_stored(config, space) for config in configs]


def enqueue_starts(study: optuna.Study, starts: list[Config]) -> None:
    """Those that an earlier run or another worker has taken up are left out."""
    trials = [trial for trial in study.get_trials(deepcopy=False) if not is_lost(trial)]
    taken = [trial.system_attrs.get("fixed_params") for trial in trials]
    for params in starts:
        if params not in taken:
            study.enqueue_trial(params)
            taken.append(params)


def _stored(config: Any, space: Space) -> Config:
    if not isinstance(config, Mapping):
        raise InputError(f"start takes dicts of parameters, not {config!r}.")
    stored = {}
    for name, value in config.items():
        require_known("parameter in start:", name, space.parameters)
        parameter = space.parameters[name]
        alone = Space({name: replace(parameter, when=None)})
        if not alone.allows({name: value}):
            raise InputError(f"In start, {name}={value!r} lies outside {parameter}.")
        number = alone.config_numbers({name: value})[0, 0]
        stored[name] = parameter.value(number)
        if isinstance(parameter, Choice):
            stored[name] = parameter.labels[int(number)]
    numbers = space.config_numbers(config)
    active = space.placed(numbers)[1]
    is_whole = not np.isnan(numbers[active]).any()
    if is_whole and not space.legalise(space.points(numbers)).allowed[0]:
        raise InputError(f"In start, {dict(config)} breaks a forbidden clause.")
    return stored
