"""What the benchmark's runner adds to TPE's run time, and what a second worker gains.

    python benchmarks/harness_speed.py

Wall-clock times of TPE on local20 with 300 evaluations, so run it on an idle machine.
"""

import tempfile
import time
from pathlib import Path

import optuna

from cgrl.baselines.registry import METHODS
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.suites import LOCAL20
from cgrl.integrations.optuna.distributions import suggest_config

BUDGET, SEEDS = 300, 1


def plain_loop() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for seed in range(SEEDS):
        for instance in LOCAL20:
            study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
            for _ in range(BUDGET):
                trial = study.ask()
                config = suggest_config(trial, instance.task.space)
                study.tell(trial, instance.task.loss(instance.name, config))


def main() -> None:
    comparison = Comparison([METHODS["tpe"]], LOCAL20, BUDGET, SEEDS)
    seconds = []
    for workers in (0, 1, 2):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            comparison.run(Path(folder), workers) if workers else plain_loop()
            seconds.append(time.perf_counter() - started)
    plain, one, two = seconds
    print(f"A plain loop takes {plain:.1f} s. The runner adds {one / plain - 1:.1%}.")
    print(f"Two workers are {one / two:.2f} times as fast as one.")


if __name__ == "__main__":
    main()
