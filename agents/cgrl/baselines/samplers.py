"""Methods that Optuna provides, asked for parameters branch by branch as its users do."""

import warnings
from typing import Any

import optuna

from cgrl.baselines.problem import Problem
from cgrl.running.study.distributions import suggest_config
from cgrl_env.search.metrics import read
from cgrl_env.tasks.fronts import metric_names


def run_sampler(problem: Problem, sampler: optuna.samplers.BaseSampler) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=sampler, directions=problem.goal.directions)  # type: ignore[arg-type]
    for _ in range(problem.budget):
        trial = study.ask()
        reading = read(problem.goal, problem.measure(suggest_config(trial, problem.space)))
        for name, excess in reading.constraints.items():
            trial.set_constraint(name, excess)
        study.tell(trial, reading.values)


def optuna_sampler(problem: Problem, sampler: str, **options: Any) -> None:
    run_sampler(problem, make_sampler(problem, sampler, **options))


def gaussian_process(problem: Problem) -> None:
    """The objective is called deterministic unless a measured time is part of it."""
    is_noisy = problem.task.is_timed and problem.task.time_metric in metric_names(problem.goal)
    optuna_sampler(problem, "GPSampler", deterministic_objective=not is_noisy)


def nsga_ii(problem: Problem) -> None:
    optuna_sampler(problem, "NSGAIISampler", population_size=problem.population)


def make_sampler(problem: Problem, sampler: str, **options: Any) -> optuna.samplers.BaseSampler:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return getattr(optuna.samplers, sampler)(seed=problem.seed, **options)
