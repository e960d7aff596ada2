"""Translating between our parameters and Optuna's."""

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import BaseTrial

from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Config, Float, Int, Parameter, Space


def from_distribution(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(distribution.choices)
    if isinstance(distribution, IntDistribution):
        low, high = distribution.low, distribution.high
        return Int(low, high, log=distribution.log, step=distribution.step)
    if isinstance(distribution, FloatDistribution):
        start, end = distribution.low, distribution.high
        return Float(start, end, log=distribution.log, step=distribution.step)
    raise InputError(f"{distribution!r} isn't a distribution that CGRL knows.")


def suggest_config(trial: BaseTrial, space: Space) -> Config:
    """Ask `trial` for each active parameter. A choice is stored by its label."""
    config: Config = {}
    for column in space.parents_first:
        name = space.names[column]
        parameter = space.parameters[name]
        if parameter.when:
            so_far = space.points(space.config_numbers(config))
            if not space.legalise(so_far).active[0, column]:
                continue
        low, high, step, log = parameter.axis
        if isinstance(parameter, Choice):
            label = trial.suggest_categorical(name, parameter.labels)
            config[name] = parameter.options[parameter.labels.index(label)]
        elif isinstance(parameter, Int):
            config[name] = trial.suggest_int(name, int(low), int(high), step=int(step), log=log)
        else:
            config[name] = trial.suggest_float(name, low, high, step=step or None, log=log)
    return {name: config[name] for name in space.names if name in config}
