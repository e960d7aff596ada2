"""Translating between our parameters and Optuna's."""

from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import Trial

from cgrl_env.space import Choice, Config, Int, Parameter, Space


def to_distribution(parameter: Parameter) -> BaseDistribution:
    """A choice is stored by its label, since a study holds only plain values."""
    low, high, step, log = parameter.axis
    if isinstance(parameter, Choice):
        return CategoricalDistribution(parameter.labels)
    if isinstance(parameter, Int):
        return IntDistribution(int(low), int(high), log=log, step=int(step))
    return FloatDistribution(low, high, log=log, step=step or None)


def suggest_config(trial: Trial, space: Space) -> Config:
    """Ask `trial` for each active parameter."""
    config: Config = {}
    for column in space.parents_first:
        name = space.names[column]
        parameter = space.parameters[name]
        if parameter.when:
            so_far = space.points(space.config_numbers(config))
            if not space.legalise(so_far).active[0, column]:
                continue
        config[name] = _unlabel(parameter, _suggest(trial, name, to_distribution(parameter)))
    return {name: config[name] for name in space.names if name in config}


def stored_config(params: Config, space: Space) -> Config:
    """A trial's parameters, with each label replaced by the very object that it stands for."""
    return {n: _unlabel(p, params[n]) for n, p in space.parameters.items() if n in params}


def _suggest(trial: Trial, name: str, asked: Any) -> Any:
    if isinstance(asked, CategoricalDistribution):
        return trial.suggest_categorical(name, asked.choices)
    suggest: Any = trial.suggest_int if isinstance(asked, IntDistribution) else trial.suggest_float
    return suggest(name, asked.low, asked.high, step=asked.step, log=asked.log)


def _unlabel(parameter: Parameter, value: Any) -> Any:
    if isinstance(parameter, Choice):
        return parameter.options[parameter.labels.index(value)]
    return value
