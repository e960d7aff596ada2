"""Methods that Optuna provides, asked for parameters branch by branch as its users do."""

import warnings
from typing import Any

import optuna

from cgrl.baselines.problem import Problem
from cgrl.running.study.distributions import suggest_config

RUNGS = (1, 3, 9, 27)


def run_sampler(problem: Problem, sampler: optuna.samplers.BaseSampler) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=sampler)
    for _ in range(problem.budget):
        trial = study.ask()
        study.tell(trial, problem.evaluate(suggest_config(trial, problem.space)))


def optuna_sampler(problem: Problem, sampler: str, **options: Any) -> None:
    run_sampler(problem, _make(problem, sampler, options))


def hyperband(problem: Problem, sampler: str) -> None:
    """Hyperband over the task's fidelity. A promoted trial pays only for the extra training."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=str(problem.seed),  # the name decides each trial's bracket
        sampler=_make(problem, sampler, {}),
        pruner=optuna.pruners.HyperbandPruner(RUNGS[0], RUNGS[-1], reduction_factor=3),
    )
    while True:
        trial = study.ask()
        config = suggest_config(trial, problem.space)
        for done, rung in zip((0, *RUNGS), RUNGS, strict=False):
            loss = problem.evaluate(config, rung / RUNGS[-1], trained=done / RUNGS[-1])
            trial.report(loss, rung)
            if rung == RUNGS[-1]:
                study.tell(trial, loss)
            elif trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break


def _make(problem: Problem, sampler: str, options: dict[str, Any]) -> optuna.samplers.BaseSampler:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return getattr(optuna.samplers, sampler)(seed=problem.seed, **options)
