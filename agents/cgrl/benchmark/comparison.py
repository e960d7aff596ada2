"""Methods on a suite with one budget, as arrays of regret."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from cgrl.baselines.method import Method
from cgrl.benchmark.jobs import Job, Result, set_aside
from cgrl.benchmark.runner import run_jobs
from cgrl.benchmark.suites import Instance
from cgrl_env.errors import InputError, require_count
from cgrl_env.jit import Floats
from cgrl_env.search.trials import MAX_TRIALS
from cgrl_env.tasks import Scale
from cgrl_env.tasks.task import winners_test_losses


@dataclass(frozen=True)
class Comparison:
    methods: Sequence[Method]
    suite: Sequence[Instance]
    budget: int
    seeds: int

    def __post_init__(self) -> None:
        """Whatever would stop a job is reported here, before any starts."""
        require_count("budget", self.budget, high=MAX_TRIALS)
        require_count("seeds", self.seeds, high=10_000)
        names = [method.name for method in self.methods]
        for method in self.methods:
            if names.count(method.name) > 1:
                raise InputError(f"Two methods are named {method.name!r}.")
            method.identity()
        for instance in self.suite:
            instance.task.find_instance(instance.name)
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
        # Seed by seed, so that a run which is cut short has whole rounds to show.
        rounds = product(range(self.seeds), self.suite, self.methods)
        jobs = [Job(method, instance, self.budget, seed) for seed, instance, method in rounds]
        if not resume:
            set_aside([job for job in jobs if job.runs_users_code], folder)
        return Outcome(self, jobs, run_jobs(jobs, folder, workers, ray_address))


class Outcome:
    def __init__(self, comparison: Comparison, jobs: list[Job], results: list[Result]) -> None:
        self.comparison = comparison
        self.names = [method.name for method in comparison.methods]
        self.runs = list(zip(jobs, results, strict=True))
        self._shape = comparison.seeds, len(comparison.suite), len(self.names)
        worst = np.reshape([_worst(*run) for run in self.runs], self._shape).max(axis=(0, 2))
        self.regrets = self._curves(_best_regrets, worst)
        """The best regret so far, by method, instance, seed and evaluations spent."""
        self.test_regrets: Floats | None = None
        """Likewise, the test regret of that best configuration, if every task has a test loss."""
        if all(instance.task.has_test_loss for instance in comparison.suite):
            self.test_regrets = self._curves(_test_regrets, worst)
        self.failed = np.reshape([bool(result["error"]) for result in results], self._shape).T
        """By method, instance and seed."""

    def _curves(self, measure: Callable[[Job, Result], Floats], worst: Floats) -> Floats:
        curves = np.array([_by_cost(measure, *run) for run in self.runs])
        curves = curves.reshape(*self._shape, -1).transpose(2, 1, 0, 3)
        # With nothing to show, a job gets the worst regret of any evaluation on its instance.
        return np.where(np.isnan(curves), worst[:, None, None], curves)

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
                    "regret": _best_regrets(job, result),
                }
                | _test_columns(job, result)
                | {f"params_{name}": values for name, values in result["params"].items()}
            )
            for job, result in self.runs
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


def _best_regrets(job: Job, result: Result) -> Floats:
    return np.fmin.accumulate(_regrets(job, result))


def _test_regrets(job: Job, result: Result) -> Floats:
    task = job.instance.task
    losses = winners_test_losses(_full_losses(result), np.array(result["test_loss"], float))
    return np.minimum(task.test_scale(job.instance.name).regret(losses), task.max_regret)


def _test_columns(job: Job, result: Result) -> dict[str, Floats]:
    if not job.instance.task.has_test_loss:
        return {}
    return {
        "test_loss": np.array(result["test_loss"], float),
        "test_regret": _test_regrets(job, result),
    }


def _by_cost(measure: Callable[[Job, Result], Floats], job: Job, result: Result) -> Floats:
    """The measure after each whole evaluation's worth of the budget."""
    if result["error"]:
        return np.full(job.budget, math.nan)
    done = np.cumsum(result["cost"]).searchsorted(np.arange(1, job.budget + 1) + 1e-6)
    return np.append(math.nan, measure(job, result))[done]


def _worst(job: Job, result: Result) -> float:
    return 100.0 if result["error"] else np.nanmax(np.append(_regrets(job, result), 100.0))
