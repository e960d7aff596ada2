"""The LoRA task as an Optuna objective that pruners can stop."""

from collections.abc import Callable
from typing import Any

from cgrl_env.tasks.lora.scores import Scores
from cgrl_env.tasks.lora.task import LoraTask


def optuna_objective(task: LoraTask) -> Callable[[Any], float]:
    """For a study that maximises. It reports composite F1 after each epoch, from step 1."""
    import optuna

    from cgrl.running.study.distributions import suggest_config

    def objective(trial: optuna.Trial) -> float:
        def report(epoch: int, scores: Scores) -> None:
            trial.report(scores.composite_f1, epoch)
            if epoch < task.recipe.epochs and trial.should_prune():
                raise optuna.TrialPruned

        done = task.evaluate(suggest_config(trial, task.space), on_epoch=report)
        for name, value in (done.scores._asdict() if done.scores else {}).items():
            trial.set_user_attr(name, value)
        return done.composite_f1

    return objective
