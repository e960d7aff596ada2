"""One method on one instance with one seed, and the file that keeps its result."""

import contextlib
import hashlib
import json
import logging
import math
import time
import traceback
import warnings
import zlib
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from cgrl.baselines.method import Method, source_digest
from cgrl.baselines.problem import BudgetSpent, Evaluations, Problem
from cgrl.benchmark.rehearsal import rehearse
from cgrl.benchmark.suites import Instance
from cgrl_env.files import Migrations, format_header, new_folder, replacing, require_format
from cgrl_env.jit import Floats
from cgrl_env.loading import load_object
from cgrl_env.search import Goal
from cgrl_env.search.importance import importances_of
from cgrl_env.space.stored import dump_space
from cgrl_env.tasks.fronts import metric_names

FORMAT_VERSION = 3
_MIGRATIONS: Migrations = {
    1: lambda result: result | {"test_loss": None},
    2: lambda result: result | {"metrics": {}, "seconds": None},
}

Result = dict[str, Any]

_logger = logging.getLogger("cgrl")


@dataclass(frozen=True)
class Job:
    method: Method
    instance: Instance
    budget: int
    seed: int
    goal: Goal = field(default_factory=Goal)
    seconds: float | None = None
    """A budget in CPU time."""

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that the result depends on. A change to any of it makes an old result stale."""
        env, task = self.instance.env, self.instance.task
        users_module = env.rpartition(":")[0]
        wanted = {
            "objectives": list(self.goal.names),
            "limits": list(map(str, self.goal.limits)),
            "budget_seconds": self.seconds,
        }
        return {
            **self.method.identity(),
            "env": env,
            "options": dict(self.instance.options),
            "instance": self.instance.name,
            "data": task.fingerprint or source_digest(users_module or type(task).__module__),
            "budget": self.budget,
            "seed": self.seed,
            **{name: value for name, value in wanted.items() if value},
        }

    @property
    def runs_users_code(self) -> bool:
        """If so, `identity` may miss a change: to a module that it imports, or a file it reads."""
        return ":" in self.instance.env or self.method.runs_users_code

    def path(self, folder: Path) -> Path:
        digest = hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode())
        return folder / "jobs" / f"{digest.hexdigest()[:24]}.json"

    def own_folder(self, folder: Path) -> Path:
        """Where a costly task keeps the job's trials and their result."""
        return self.path(folder).with_suffix("")

    def run(self, folder: Path) -> Result:
        """The result's columns. A method that raises gives an `error` in their place."""
        instance = self.instance
        # Each instance gets its own stream, so that one lucky first draw doesn't lift them all.
        seed = zlib.crc32(f"{instance.label}/{self.seed}".encode()) // 2
        try:
            task = instance.task.keeping_trials_in(self.own_folder(folder))
            new_problem = partial(
                Problem, task, instance.name, self.budget, seed, self.goal, self.seconds
            )
            function = load_object(self.method.function)
            if task.is_timed or self.seconds:
                task.warm_up(instance.name)
                rehearse(self.method, new_problem())
            problem = new_problem()
            started = time.process_time()
            with contextlib.suppress(BudgetSpent), warnings.catch_warnings(action="ignore"):
                function(problem, **self.method.settings)
            seconds = time.process_time() - started
            task.write_result(self.own_folder(folder), importances_of)
        except Exception, SystemExit:
            return {"error": traceback.format_exc()}
        return self.result(problem.evaluations, seconds)

    def result(self, done: Evaluations, cpu_seconds: float) -> Result:
        """`cpu_seconds` is of the whole run, with the objective's."""
        task, name = self.instance.task, self.instance.name
        space = task.space
        points = np.reshape(done.points, (-1, len(space)))
        numbers = space.numbers(points)
        is_scaled = not (task.has_moving_scale or self.goal.names)
        return {
            "error": None,
            "scale": task.scale(name)._asdict() if is_scaled else None,
            "cpu_seconds": cpu_seconds - done.objective_seconds,
            "loss": _finite(done.losses),
            "test_loss": _finite(self._test_losses(done)) if task.has_test_loss else None,
            "metrics": {n: _finite([m[n] for m in done.metrics]) for n in metric_names(self.goal)},
            "seconds": done.seconds,
            "fidelity": done.fidelities,
            "cost": done.costs,
            "params": {
                entry["name"]: _column(entry, column.tolist())
                for entry, column in zip(dump_space(space)["parameters"], numbers.T, strict=True)
            },
        }

    def _test_losses(self, done: Evaluations) -> Floats:
        """NaN for a training that was stopped."""
        losses = np.full(len(done.points), math.nan)
        losses[list(done.test_losses)] = list(done.test_losses.values())
        rows = [i for i, f in enumerate(done.fidelities) if f == 1 and i not in done.test_losses]
        if rows:
            points = np.array(done.points)[rows]
            losses[rows] = self.instance.task.test_losses(self.instance.name, points)
        return losses

    def save(self, folder: Path, result: Result) -> None:
        header = format_header("result", FORMAT_VERSION)
        content = {**header, "method": self.method.name, **self.identity, **result}
        with replacing(self.path(folder)) as file:
            file.write(json.dumps(content).encode() + b"\n")

    def load(self, folder: Path) -> Result | None:
        """The saved result, or None if there is no whole one."""
        return read_result(self.path(folder))


def read_result(path: Path) -> Result | None:
    try:
        result = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None
    return require_format(result, "result", FORMAT_VERSION, path, _MIGRATIONS)


def set_aside(jobs: list[Job], folder: Path) -> None:
    """Move the jobs' results and trials away, so that no later run mixes them with new ones."""
    paths = {path for job in jobs for path in (job.path(folder), job.own_folder(folder))}
    if found := [path for path in paths if path.exists()]:
        earlier = new_folder(folder / "jobs", "earlier")
        for path in found:
            path.rename(earlier / path.name)
        _logger.warning(
            "Without --resume, the jobs of your own task or method run again. Their earlier "
            "results are now in %s.",
            earlier,
        )


def _finite(losses: list[float] | Floats) -> list[float | None]:
    return [float(loss) if math.isfinite(loss) else None for loss in losses]


def _column(parameter: dict[str, Any], numbers: list[float]) -> list[Any]:
    if choices := parameter.get("choices"):
        return [None if math.isnan(number) else choices[int(number)] for number in numbers]
    return [None if math.isnan(number) else number for number in numbers]
