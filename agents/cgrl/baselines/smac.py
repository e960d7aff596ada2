"""SMAC3, set up as its authors advise for a deterministic objective."""

import tempfile
from pathlib import Path
from typing import Any

import ConfigSpace as cs
from smac import HyperparameterOptimizationFacade, Scenario
from smac.main.exceptions import ConfigurationSpaceExhaustedException
from smac.runhistory import TrialValue

from cgrl.baselines.problem import Problem
from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Int, Parameter, Range, Space
from cgrl_env.space.rules import clauses, wanted_values


def smac(problem: Problem) -> None:
    facade = HyperparameterOptimizationFacade
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            to_configspace(problem.space, problem.seed),
            output_directory=Path(folder),
            deterministic=True,
            n_trials=problem.budget,
            seed=problem.seed,
        )
        intensifier = facade.get_intensifier(scenario, max_config_calls=1)
        optimiser = facade(scenario, intensifier=intensifier, logging_level=False)
        for _ in range(problem.budget):
            try:
                trial = optimiser.ask()
            except StopIteration, ConfigurationSpaceExhaustedException:
                return
            parameters = problem.space.parameters
            config = {n: _value(parameters[n], code) for n, code in dict(trial.config).items()}
            loss = problem.worst_if_failed(problem.evaluate(config))
            optimiser.tell(trial, TrialValue(cost=loss), save=False)


def to_configspace(space: Space, seed: int) -> Any:
    """`space` with its real conditions. Choices and stepped numbers are given by index."""
    result = cs.ConfigurationSpace(seed=seed)
    result.add([_hyperparameter(name, p) for name, p in space.parameters.items()])
    for name, parameter in space.parameters.items():
        alternatives = []
        for clause in clauses(parameter.when):
            tests: list[Any] = [
                cs.InCondition(result[name], result[parent], _codes(space.parameters[parent], test))
                for parent, test in clause.items()
            ]
            alternatives.append(cs.AndConjunction(*tests) if tests[1:] else tests[0])
        if alternatives:
            result.add(cs.OrConjunction(*alternatives) if alternatives[1:] else alternatives[0])
    return result


def _by_index(parameter: Parameter) -> bool:
    axis = parameter.axis
    return axis.levels == 1 or axis.step != (1 if isinstance(parameter, Int) else 0)


def _hyperparameter(name: str, parameter: Parameter) -> Any:
    low, high, _, log = axis = parameter.axis
    if axis.levels == 1 or isinstance(parameter, Choice):
        ordered = isinstance(parameter, Choice) and parameter.has_order
        return cs.Categorical(name, list(range(axis.levels)), ordered=ordered)
    if _by_index(parameter):
        return cs.Integer(name, (0, axis.levels - 1))
    if isinstance(parameter, Int):
        return cs.Integer(name, (int(low), int(high)), log=log)
    return cs.Float(name, (low, high), log=log)


def _value(parameter: Parameter, code: float) -> Any:
    low, high, step, _ = parameter.axis
    number = low + code * step if _by_index(parameter) else code
    return parameter.value(min(max(float(number), low), high))


def _codes(parent: Parameter, test: Any) -> list[float]:
    values = wanted_values(parent, test)
    if any(isinstance(value, Range) for value in values):
        raise InputError("The SMAC3 baseline takes conditions that list values, not ranges.")
    low, _, step, _ = parent.axis
    numbers = [parent.number(value) for value in values]
    return [round((n - low) / (step or 1)) for n in numbers] if _by_index(parent) else numbers
