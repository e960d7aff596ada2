"""The folder in which a search keeps each finished trial, and the best one's adapter."""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cgrl_env.errors import InputError
from cgrl_env.files import read_json, write_json
from cgrl_env.space import Config
from cgrl_env.tasks.lora.scores import Scores

FORMAT_VERSION = 1


@dataclass(frozen=True)
class LoraTrial:
    config: Config
    share: float
    """How much of its schedule it trained for."""
    scores: Scores | None
    """On validation. None if it failed."""
    error: str | None
    started: float
    seconds: float

    @property
    def composite_f1(self) -> float:
        return self.scores.composite_f1 if self.scores else float("nan")


class TrialFolder:
    """One file for each trial, so that a kill or a second process can damage none."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self._identity = path, identity
        self.all()  # a folder of another search is refused now

    def find(self, config: Config, share: float) -> LoraTrial | None:
        path = self._place(config, share).with_suffix(".json")
        return self._read(path) if path.is_file() else None

    def all(self) -> list[LoraTrial]:
        """In the order in which they started."""
        return sorted(map(self._read, self.path.glob("*.json")), key=lambda trial: trial.started)

    def adapter(self, trial: LoraTrial) -> Path:
        return self._place(trial.config, trial.share)

    def add(self, trial: LoraTrial, save_adapter: Callable[[Path], None] | None) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        trials = [*self.all(), trial]
        best = best_trial(trials)
        if save_adapter and best is trial:
            save_adapter(self.adapter(trial))  # first, so that the best trial always has one
        content = asdict(trial) | {"scores": trial.scores and trial.scores._asdict()}
        path = self.adapter(trial).with_suffix(".json")
        write_json(path, "lora-trial", FORMAT_VERSION, {"task": self._identity, "trial": content})
        for beaten in trials:
            if best and self.adapter(beaten) != self.adapter(best):
                shutil.rmtree(self.adapter(beaten), ignore_errors=True)

    def _place(self, config: Config, share: float) -> Path:
        key = json.dumps([config, share], sort_keys=True)
        return self.path / hashlib.sha256(key.encode()).hexdigest()[:16]

    def _read(self, path: Path) -> LoraTrial:
        content = read_json(path, "lora-trial", FORMAT_VERSION)
        if other := [name for name, v in self._identity.items() if content["task"].get(name) != v]:
            raise InputError(
                f"{self.path} has trials that differ in {', '.join(other)}. Use another folder."
            )
        scores = content["trial"]["scores"]
        return LoraTrial(**content["trial"] | {"scores": scores and Scores(**scores)})


def best_trial(trials: list[LoraTrial]) -> LoraTrial | None:
    whole = [trial for trial in trials if trial.scores and trial.share == 1]
    return max(whole, key=lambda trial: (trial.composite_f1, -trial.started), default=None)
