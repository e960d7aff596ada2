"""Methods on a suite with one budget, as arrays of regret."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cgrl.baselines.method import Method
from cgrl.benchmark.jobs import Job, Result, set_aside
from cgrl.benchmark.runner import run_jobs
from cgrl.benchmark.suites import Instance
from cgrl.benchmark.yardstick import Yardstick
from cgrl_env.errors import InputError, require_count
from cgrl_env.jit import Floats, Ints
from cgrl_env.search import Goal
from cgrl_env.search.trials import MAX_TRIALS
from cgrl_env.tasks import Scale
from cgrl_env.tasks.task import winners_test_losses

_MOMENTS = 100  # at which a budget in seconds is read


@dataclass(frozen=True)
class Comparison:
    methods: Sequence[Method]
    suite: Sequence[Instance]
    budget: int
    seeds: int
    seconds: Sequence[float] | None = None
    """For each instance, a run's budget in CPU time. With it, `budget` is only a cap."""

    def __post_init__(self) -> None:
        """Whatever would stop a job is reported here, before any starts."""
        require_count("budget", self.budget, high=MAX_TRIALS)
        require_count("seeds", self.seeds, high=10_000)
        for seconds in self.seconds or ():
            if not 0 < seconds < math.inf:
                raise InputError(f"seconds must be a positive number, not {seconds}.")
        names = [method.name for method in self.methods]
        for method in self.methods:
            if names.count(method.name) > 1:
                raise InputError(f"Two methods are named {method.name!r}.")
            if self.seconds and not method.takes_seconds:
                raise InputError(f"Method {method.name!r} needs a budget in evaluations.")
            method.identity()
        for instance in self.suite:
            instance.task.find_instance(instance.name)
            unfit = [method.name for method in self.methods if not method.takes_trade_offs]
            if instance.trade_off and unfit:
                raise InputError(f"Method {unfit[0]!r} takes one objective, and no limit.")
        for method, (env, task) in product(
            self.methods, {i.family: i.task for i in self.suite}.items()
        ):
            try:
                if method.check:
                    method.check(task)
            except InputError as error:
                raise InputError(f"Method {method.name!r} can't run on {env}: {error}") from None

    def run(
        self, folder: Path, workers: int, ray_address: str | None = None, resume: bool = False
    ) -> Outcome:
        """Jobs that `folder` has are reused; those of a user's own code only with `resume`."""
        yardsticks = {
            index: Yardstick(instance, instance.trade_off, folder)
            for index, instance in enumerate(self.suite)
            if instance.trade_off
        }
        # Seed by seed, so that a run which is cut short has whole rounds to show.
        rounds = product(range(self.seeds), enumerate(self.suite), self.methods)
        jobs = [
            Job(
                *(method, instance, self.budget, seed),
                goal=yardsticks[index].goal if index in yardsticks else Goal(),
                seconds=self.seconds[index] if self.seconds else None,
            )
            for seed, (index, instance), method in rounds
        ]
        if not resume:
            set_aside([job for job in jobs if job.runs_users_code], folder)
        results = run_jobs(jobs, folder, workers, ray_address)
        for yardstick in yardsticks.values():
            yardstick.improve(zip(jobs, results, strict=True))
        return Outcome(self, jobs, results, yardsticks)


class Run(NamedTuple):
    job: Job
    result: Result
    yardstick: Yardstick | None


_Measure = Callable[[Run], Floats]


class Outcome:
    """`yardsticks` are by the instance's place in the suite."""

    def __init__(
        self,
        comparison: Comparison,
        jobs: list[Job],
        results: list[Result],
        yardsticks: Mapping[int, Yardstick] | None = None,
    ) -> None:
        self.comparison, self.yardsticks = comparison, yardsticks or {}
        self.names = [method.name for method in comparison.methods]
        self.runs = list(zip(jobs, results, strict=True))
        self._shape = comparison.seeds, len(comparison.suite), len(self.names)
        places = [place for _, place, _ in np.ndindex(self._shape)]
        self._runs = list(map(Run, jobs, results, map(self.yardsticks.get, places), strict=True))
        self._worst = np.reshape(list(map(_worst, self._runs)), self._shape).max(axis=(0, 2))
        self.steps: Floats = np.arange(1.0, comparison.budget + 1)
        """What is spent at each step of the curves, in `unit`."""
        self.unit = "CPU seconds" if comparison.seconds else "evaluations"
        if comparison.seconds:
            self.steps = _moments(float(np.mean(comparison.seconds)))
        has_fronts = all(instance.objectives for instance in comparison.suite)
        self.measure = "hypervolume regret" if has_fronts else "regret"
        self.regrets = self._curves(_best_regrets)
        """The best regret so far, by method, instance, seed and step."""
        self.test_regrets: Floats | None = None
        """Likewise, the test regret of that best configuration, if every task has a test loss."""
        if all(i.task.has_test_loss for i in comparison.suite) and not self.yardsticks:
            self.test_regrets = self._curves(_test_regrets)
        self.failed = np.reshape([bool(result["error"]) for result in results], self._shape).T
        """By method, instance and seed."""

    def _curves(self, measure: _Measure, seconds: Floats | None = None) -> Floats:
        """At each step of the budget, or else after so many `seconds`."""
        curves: Floats = np.full(
            (len(self._runs), len(self.steps if seconds is None else seconds)), math.nan
        )
        for curve, run in zip(curves, self._runs, strict=True):
            if not run.result["error"]:
                done = _done_by_budget(run) if seconds is None else _done_by(run, seconds)
                curve[:] = np.append(math.nan, measure(run))[done]
        curves = curves.reshape(*self._shape, -1).transpose(2, 1, 0, 3)
        # With nothing to show, a job gets the worst regret of any evaluation on its instance.
        return np.where(np.isnan(curves), self._worst[:, None, None], curves)

    def by_seconds(self) -> tuple[Floats, Floats] | None:
        """For runs of a budget in evaluations on timed tasks: CPU seconds, and the regrets then.

        A run that has ended keeps its last regret.
        """
        clocks = [result["seconds"] for _, result in self.runs if not result["error"]]
        is_timed = all(instance.task.is_timed for instance in self.comparison.suite)
        if self.comparison.seconds or not (is_timed and clocks and all(clocks)):
            return None
        first, last = min(clock[0] for clock in clocks), max(clock[-1] for clock in clocks)
        seconds = np.geomspace(max(first, last / 1000), last, _MOMENTS)
        return seconds, self._curves(_best_regrets, seconds)

    @property
    def finals(self) -> Floats:
        """The final regret by instance and method, as a mean over seeds."""
        return self.regrets[..., -1].mean(axis=2).T

    def seconds_per_suggestion(self, name: str) -> float:
        done = [r for job, r in self.runs if job.method.name == name and not r["error"]]
        count = sum(len(result["loss"]) for result in done)
        return sum(result["cpu_seconds"] for result in done) / count if count else math.nan

    def evaluations(self) -> pd.DataFrame:
        """One row for each evaluation."""
        tables = [
            pd.DataFrame(
                {
                    "method": job.method.name,
                    "env": job.instance.family,
                    "instance": job.instance.name,
                    "seed": job.seed,
                    "evaluation": np.arange(1, len(result["loss"]) + 1),
                    "fidelity": result["fidelity"],
                    "loss": np.array(result["loss"], float),
                    "regret": _best_regrets(run),
                    "cpu_seconds": result["seconds"],
                }
                | _test_columns(run)
                | {f"metric_{name}": values for name, values in result["metrics"].items()}
                | {f"params_{name}": values for name, values in result["params"].items()}
            )
            for run, (job, result) in zip(self._runs, self.runs, strict=True)
            if not result["error"]
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _full_losses(result: Result) -> Floats:
    """NaN for an evaluation that failed, or that wasn't at the full fidelity."""
    return np.where(np.array(result["fidelity"]) == 1, np.array(result["loss"], float), math.nan)


def _regrets(job: Job, result: Result) -> Floats:
    task = job.instance.task
    scale = task.scale(job.instance.name) if task.has_moving_scale else Scale(**result["scale"])
    return np.minimum(scale.regret(_full_losses(result)), task.max_regret)


def _best_regrets(run: Run) -> Floats:
    if run.yardstick:
        return run.yardstick.regrets(run.result)
    return np.fmin.accumulate(_regrets(run.job, run.result))


def _test_regrets(run: Run) -> Floats:
    instance, result = run.job.instance, run.result
    losses = winners_test_losses(_full_losses(result), np.array(result["test_loss"], float))
    regrets = instance.task.test_scale(instance.name).regret(losses)
    return np.minimum(regrets, instance.task.max_regret)


def _test_columns(run: Run) -> dict[str, Floats]:
    if not run.job.instance.task.has_test_loss:
        return {}
    columns = {"test_loss": np.array(run.result["test_loss"], float)}
    return columns if run.yardstick else columns | {"test_regret": _test_regrets(run)}


def _moments(seconds: float) -> Floats:
    return np.linspace(seconds / _MOMENTS, seconds, _MOMENTS)


def _done_by(run: Run, seconds: Floats) -> Ints:
    return np.searchsorted(run.result["seconds"], seconds, "right")


def _done_by_budget(run: Run) -> Ints:
    if run.job.seconds:
        return _done_by(run, _moments(run.job.seconds))
    return np.cumsum(run.result["cost"]).searchsorted(np.arange(1, run.job.budget + 1) + 1e-6)


def _worst(run: Run) -> float:
    if run.result["error"] or run.yardstick:
        return 100.0
    return np.nanmax(np.append(_regrets(run.job, run.result), 100.0))
