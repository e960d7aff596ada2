"""Studies whose pruner stops trials early. A trial pays only for the training that it gets."""

from collections.abc import Sequence
from contextlib import closing

import optuna

from cgrl.baselines.problem import Problem
from cgrl.baselines.samplers import make_sampler
from cgrl.running.study.distributions import suggest_config

RUNGS = (1, 3, 9, 27)


def run_pruned(
    problem: Problem,
    sampler: optuna.samplers.BaseSampler,
    pruner: optuna.pruners.BasePruner,
    steps: Sequence[int] = (),
) -> None:
    """Each trial reports at `steps`. By default it does at every step of the task's curves."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    steps = steps or range(1, problem.task.curve_steps + 1)
    # The name decides each trial's bracket in Hyperband.
    study = optuna.create_study(study_name=str(problem.seed), sampler=sampler, pruner=pruner)
    while True:
        trial = study.ask()
        config = suggest_config(trial, problem.space)
        with closing(problem.train(config, [step / steps[-1] for step in steps])) as curve:
            for step, loss in zip(steps, curve, strict=True):
                trial.report(loss, step)
                if step == steps[-1]:
                    study.tell(trial, loss)
                elif trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    break


def hyperband(problem: Problem, sampler: str) -> None:
    pruner = optuna.pruners.HyperbandPruner(RUNGS[0], RUNGS[-1], reduction_factor=3)
    run_pruned(problem, make_sampler(problem, sampler), pruner, RUNGS)


def tpe_with(problem: Problem, pruner: str) -> None:
    """Both with their defaults."""
    run_pruned(problem, make_sampler(problem, "TPESampler"), getattr(optuna.pruners, pruner)())
