"""The best known front of each instance that has several objectives or a limit.

It is kept in the results folder. Measured times hold for one machine alone, so a timed task's front
starts from random draws, which fix the reference point and the limit, and every run improves it.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cgrl.benchmark.jobs import Job, Result
from cgrl.benchmark.suites import Instance
from cgrl_env.files import read_json, write_json
from cgrl_env.jit import Floats
from cgrl_env.search import Goal
from cgrl_env.tasks.fronts import Hypervolume, KnownFront, limit_of, loss_table, survey_front

_FORMAT_VERSION = 1


class Yardstick:
    def __init__(self, instance: Instance, trade_off: Goal, folder: Path) -> None:
        self.instance, self.trade_off = instance, trade_off
        task = instance.task
        key = json.dumps([instance.label, task.fingerprint, trade_off.names]).encode()
        self._path = folder / "fronts" / f"{hashlib.sha256(key).hexdigest()[:24]}.json"
        # Without a fingerprint, a change to the task can't be seen.
        self._is_kept = task.is_timed or bool(task.fingerprint)
        self.known = self._load() or survey_front(task, instance.name, trade_off)
        self._save()
        if instance.objectives:
            Hypervolume(self.known)  # refuses a front without a volume, before any job runs

    @property
    def goal(self) -> Goal:
        """What a method is asked for."""
        if metric := self.instance.limited:
            return Goal(names=("loss",), limits=(limit_of(self.instance.task, metric, self.known),))
        return self.trade_off

    def losses(self, result: Result) -> Floats:
        """A row for each evaluation, and a column for each metric."""
        return loss_table(self.trade_off, result["metrics"])

    def improve(self, runs: Iterable[tuple[Job, Result]]) -> None:
        if self.instance.task.is_timed:
            self.known = self._load() or self.known
            for job, result in runs:
                if job.instance == self.instance and not result["error"]:
                    self.known = self.known.adding(self.losses(result))
            self._save()

    def regrets(self, result: Result) -> Floats:
        """After each evaluation: the hypervolume regret, or that of the best within the limit."""
        losses = self.losses(result)
        if self.instance.objectives:
            return np.array(list(map(Hypervolume(self.known).add, losses)))
        regrets = self.known.limited_scale.regret(losses[:, 0])
        counts = np.isfinite(losses).all(axis=1) & (losses[:, 1] <= self.known.bound)
        return np.minimum.accumulate(np.where(counts, np.minimum(regrets, 100), 100))

    def _load(self) -> KnownFront | None:
        if not (self._is_kept and self._path.is_file()):
            return None
        content = read_json(self._path, "front", _FORMAT_VERSION)
        return KnownFront(np.array(content["draws"]), np.array(content["front"]))

    def _save(self) -> None:
        if self._is_kept:
            arrays = {name: rows.tolist() for name, rows in self.known._asdict().items()}
            about = {"instance": self.instance.label, "metrics": self.trade_off.names}
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_json(self._path, "front", _FORMAT_VERSION, about | arrays)
