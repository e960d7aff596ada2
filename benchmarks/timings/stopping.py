"""One pruning decision, in a study that has 1,000 finished trials of 100 steps."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import optuna

from cgrl.integrations.optuna.pruner import CGRLPruner
from timings.row import Row, cpu_seconds

_TRIALS, _STEPS = 1_000, 100
_PRUNERS = {"ours": CGRLPruner, "median": optuna.pruners.MedianPruner}


def decision(pruner: str, trials: int) -> float:
    """The mean `should_prune` of so many more trials, which are asked at each of their steps."""
    rng, study = np.random.default_rng(0), optuna.create_study(pruner=_PRUNERS[pruner]())

    def curve() -> list[float]:
        return (rng.random() + rng.random() / np.arange(1, _STEPS + 1)).tolist()

    for losses in (curve() for _ in range(_TRIALS)):
        study.add_trial(
            optuna.create_trial(value=losses[-1], intermediate_values=dict(enumerate(losses)))
        )
    seconds = []
    for _ in range(1 + trials):  # the first reads the study and loads the kernels
        trial = study.ask()
        for step, loss in enumerate(curve()):
            trial.report(loss, step)
            seconds.append(cpu_seconds(trial.should_prune))
        study.tell(trial, loss)
    return float(np.mean(seconds[_STEPS:]))


def rows() -> Iterator[Row]:
    yield Row(
        "a pruning decision, after 1,000 trials of 100 steps",
        partial(decision, "ours", 20),
        "Optuna's MedianPruner",
        partial(decision, "median", 3),
    )
