"""Methods on a suite with one budget, as arrays of regret."""

import math
from collections.abc import Sequence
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
from cgrl_env.loading import short_name
from cgrl_env.search.trials import MAX_TRIALS
from cgrl_env.tasks import Scale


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
            self.methods, {i.env: i.task for i in self.suite}.items()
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
        shape = comparison.seeds, len(comparison.suite), len(self.names)
        curves = np.array([_curve(result, comparison.budget) for result in results])
        curves = curves.reshape(*shape, -1).transpose(2, 1, 0, 3)
        worst = np.reshape([_worst(result) for result in results], shape).max(axis=(0, 2))
        # With nothing to show, a job gets the worst regret of any evaluation on its instance.
        self.regrets: Floats = np.where(np.isnan(curves), worst[:, None, None], curves)
        """The best regret so far, by method, instance, seed and evaluations spent."""
        self.failed = np.reshape([bool(result["error"]) for result in results], shape).T
        """By method, instance and seed."""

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
                    "env": short_name(job.instance.env),
                    "instance": job.instance.name,
                    "seed": job.seed,
                    "evaluation": np.arange(1, len(result["loss"]) + 1),
                    "fidelity": result["fidelity"],
                    "loss": np.array(result["loss"], float),
                    "regret": np.fmin.accumulate(_regrets(result)),
                }
                | {f"params_{name}": values for name, values in result["params"].items()}
            )
            for job, result in self.runs
            if not result["error"]
        ]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _regrets(result: Result) -> Floats:
    """Of each evaluation; NaN for one that failed, or that wasn't at the full fidelity."""
    regrets = Scale(**result["scale"]).regret(np.array(result["loss"], float))
    return np.where(np.array(result["fidelity"]) == 1, regrets, math.nan)


def _curve(result: Result, budget: int) -> Floats:
    if result["error"]:
        return np.full(budget, math.nan)
    best = np.fmin.accumulate(np.append(math.nan, _regrets(result)))
    return best[np.cumsum(result["cost"]).searchsorted(np.arange(1, budget + 1) + 1e-6)]


def _worst(result: Result) -> float:
    return 100.0 if result["error"] else np.nanmax(np.append(_regrets(result), 100.0))
