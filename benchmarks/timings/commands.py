"""Starting up, running a benchmark, and writing its report."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from timings.row import Row, cpu_seconds

_TWENTY_TRIALS = """import optuna{}
optuna.create_study(sampler={}(seed=0)).optimize(
    lambda trial: sum(trial.suggest_float(name, -1, 2) ** 2 for name in "abcde"), 20
)"""


def command(program: str, *arguments: str, first_run: bool = False) -> float:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    environment |= {"NUMBA_CACHE_DIR": "empty"} if first_run else {}
    line = [Path(sys.executable).with_name(program), *arguments]
    run = partial(subprocess.run, line, check=True, capture_output=True, env=environment)
    return min(cpu_seconds(run) for _ in range(1 if first_run else 5))


def start_up_rows() -> Iterator[Row]:
    helps = [partial(command, program, "--help") for program in ("cgrl", "optuna")]
    yield Row("`cgrl --help`", helps[0], "`optuna --help`", helps[1])
    ours = partial(command, "python", "-c", _TWENTY_TRIALS.format(", cgrl", "cgrl.CGRLSampler"))
    tpe = partial(command, "python", "-c", _TWENTY_TRIALS.format("", "optuna.samplers.TPESampler"))
    yield Row("import and 20 trials", ours, "TPE", tpe)
    yield Row("the same, compiling on first use", partial(ours, first_run=True), "TPE", tpe)


def _comparison(methods: list[str], budget: int) -> Any:
    from cgrl.baselines.registry import METHODS
    from cgrl.benchmark.comparison import Comparison
    from cgrl.benchmark.suites import split_suite

    return Comparison([METHODS[n] for n in methods], split_suite("synthetic", "test"), budget, 1)


def jobs(workers: int) -> float:
    """Wall-clock time. With no worker, a plain loop does the same."""
    from cgrl.baselines.problem import Problem
    from cgrl.baselines.samplers import optuna_sampler

    comparison, started = _comparison(["tpe"], 200), time.perf_counter()
    if workers:
        comparison.run(Path(), workers)
    for instance in [] if workers else comparison.suite:
        optuna_sampler(Problem(instance.task, instance.name, comparison.budget, 0), "TPESampler")
    return time.perf_counter() - started


def report(budget: int, ours: bool) -> float:
    import optuna
    from optuna.visualization.matplotlib import plot_optimization_history

    from cgrl.benchmark.report import write_report
    from cgrl.benchmark.tables import make_tables

    outcome = _comparison(["sobol", "grid"], budget).run(Path(), 1)
    if ours:
        return cpu_seconds(lambda: write_report("", make_tables(outcome, {}), outcome, Path()))
    studies = [optuna.create_study() for _ in outcome.runs]
    for study, (_, result) in zip(studies, outcome.runs, strict=True):
        study.add_trials([optuna.create_trial(value=loss) for loss in result["loss"]])
    return cpu_seconds(lambda: plot_optimization_history(studies).figure.savefig("history.png"))


def evaluating_rows() -> Iterator[Row]:
    for workers in (1, 2):
        what = f"20 TPE jobs with `-j {workers}`, by the clock"
        yield Row(what, partial(jobs, workers), "a plain loop", partial(jobs, 0))
    for budget in (100, 1_000):
        ours, theirs = (partial(report, budget, side) for side in (True, False))
        yield Row(f"the report of 40 runs of {budget:,}", ours, "Optuna's history plot", theirs)
