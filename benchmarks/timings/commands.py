"""Starting up, tuning a command, reporting on a study, and running a benchmark."""

import contextlib
import math
import os
import random
import sqlite3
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
_OPTUNAS_PLOTS = """import optuna
from optuna.visualization import matplotlib as plots
study = optuna.load_study(study_name="s", storage={!r})
plots.plot_optimization_history(study).figure.savefig("history.png")
plots.plot_param_importances(study).figure.savefig("importances.png")
plots.plot_slice(study)[0].figure.savefig("slices.png")"""


def command(program: str, *arguments: str, first_run: bool = False, repeats: int = 5) -> float:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    environment |= {"NUMBA_CACHE_DIR": "empty"} if first_run else {}
    line = [Path(sys.executable).with_name(program), *arguments]
    run = partial(subprocess.run, line, check=True, capture_output=True, env=environment)
    return min(cpu_seconds(run) for _ in range(1 if first_run else repeats))


def start_up_rows() -> Iterator[Row]:
    helps = [partial(command, program, "--help") for program in ("cgrl", "optuna")]
    yield Row("`cgrl --help`", helps[0], "`optuna --help`", helps[1])
    ours = partial(command, "python", "-c", _TWENTY_TRIALS.format(", cgrl", "cgrl.CGRLSampler"))
    tpe = partial(command, "python", "-c", _TWENTY_TRIALS.format("", "optuna.samplers.TPESampler"))
    yield Row("import and 20 trials", ours, "TPE", tpe)
    yield Row("the same, compiling on first use", partial(ours, first_run=True), "TPE", tpe)


def tune(trials: int, ours: bool) -> float:
    """Wall-clock time for each trial, of a program that ends at once."""
    from cgrl.cli import main

    line = ["printf", '{"loss": %s}\\n%.0s%.0s%.0s%.0s', *(f"{{{name}}}" for name in "abcde")]
    Path("space.yaml").write_text("".join(f"{n}: {{low: 0.0, high: 1}}\n" for n in "abcde"))

    def seconds(count: int) -> float:
        started = time.perf_counter()
        if ours:
            main(
                ["tune", "--space=space.yaml", "--minimize=loss", f"--budget={count}", "--", *line]
            )
        for _ in range(0 if ours else count):
            subprocess.run([*line[:2], *"12345"], check=True, capture_output=True)
        return time.perf_counter() - started

    seconds(10)  # loads the kernels
    return seconds(trials) / trials


def stored_study(trials: int) -> str:
    """The URL of a SQLite study of ten parameters, in which one trial in twenty failed.

    Twenty trials are run, and then copied with new numbers: Optuna would take minutes to add all.
    """
    import cgrl

    space: Any = {name: cgrl.Float(1e-3, 1, log=name < "d") for name in "abcdefghi"}
    results = iter([math.nan, *range(19)])
    options: Any = {"storage": "study.db", "study_name": "s", "progress": False, "seed": 0}
    space["kind"] = ["x", "y", "z"]
    cgrl.minimize(lambda _: {"loss": next(results)}, space, 20, objectives="loss", **options)
    with contextlib.closing(sqlite3.connect("study.db")) as database, database:
        for table in ("s", "_params", "_values", "_user_attributes", "_system_attributes"):
            own_id, *columns = (r[1] for r in database.execute(f"PRAGMA table_info(trial{table})"))
            columns += [own_id] if own_id == "trial_id" else []
            copied = [f"{c} + ?1" if c in ("trial_id", "number") else c for c in columns]
            database.executemany(
                f"INSERT INTO trial{table} ({', '.join(columns)}) "
                f"SELECT {', '.join(copied)} FROM trial{table} WHERE trial_id <= 20",
                zip(range(20, trials, 20)),
            )
        database.create_function("draw", 0, partial(random.Random(0).uniform, 1e-3, 1))
        database.execute("UPDATE trial_params SET param_value = draw() WHERE param_name != 'kind'")
        database.execute(
            "UPDATE trial_values SET value = (SELECT sum(abs(param_value - 0.3)) "
            "FROM trial_params WHERE trial_id = trial_values.trial_id)"
        )
    return "sqlite:///study.db"


def study_report(trials: int, ours: bool) -> float:
    """From the storage to the file. Optuna draws its history, importances and slices."""
    url = stored_study(trials)
    if ours:
        seconds = command("cgrl", "report", url, repeats=1)
        print(f"The report of {trials:,} trials has {Path('report.html').stat().st_size:,} bytes.")
        return seconds
    return command("python", "-c", _OPTUNAS_PLOTS.format(url), repeats=1)


def command_line_rows() -> Iterator[Row]:
    for trials in (100, 1_000):
        ours, theirs = (partial(tune, trials, side) for side in (True, False))
        yield Row(f"`cgrl tune`, each of {trials:,} trials, by the clock", ours, "a loop", theirs)
    for trials in (1_000, 10_000):
        ours, theirs = (partial(study_report, trials, side) for side in (True, False))
        yield Row(f"`cgrl report` on {trials:,} trials", ours, "Optuna's plots", theirs, True)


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
