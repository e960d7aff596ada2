"""The folder that keeps one training run."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cgrl.training.settings import TrainingSettings
from cgrl_env.files import Migrations, as_path, new_folder, read_json, reporting_damage, write_json
from cgrl_env.loading import short_name

_FORMAT = "run", 2


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    settings = content.get("settings", {})
    settings.get("search", {}).pop("cold_check", None)
    settings["env_version"] = 0
    return content


_MIGRATIONS: Migrations = {1: _from_version_1}


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path)
        self.policy = self.path / "policy.npz"
        self.model = self.path / "model.zip"
        """The SB3 model that `policy` was exported from: the best on validation."""
        self.last_model = self.path / "last.zip"
        self.replay_buffer = self.path / "replay_buffer.pkl"
        self.records = self.path / "records.npz"
        self.verdict = self.path / "verdict.json"
        self._settings = self.path / "settings.json"
        self._validations = self.path / "validations.json"

    @classmethod
    def create(cls, root: Path, settings: TrainingSettings) -> RunFolder:
        folder = cls(new_folder(root / short_name(settings.algo), short_name(settings.env)))
        folder.write_settings(settings)
        return folder

    @classmethod
    def latest(cls, root: Path, env: str | None) -> RunFolder | None:
        """The newest run with a policy. Online runs don't count: they have seen their instance."""
        for path in sorted(root.glob("*/*/settings.json"), key=lambda p: -p.stat().st_mtime_ns):
            run = cls(path.parent)
            if run.policy.is_file():
                settings = run.read_settings()
                matches = not env or short_name(env) == short_name(settings.env)
                if matches and not settings.online:
                    return run
        return None

    @classmethod
    def holding(cls, policy: Path) -> RunFolder | None:
        run = cls(policy.parent)
        return run if run.policy == policy and run._settings.is_file() else None

    def write_settings(self, settings: TrainingSettings) -> None:
        write_json(self._settings, *_FORMAT, {"settings": asdict(settings)})

    def read_settings(self) -> TrainingSettings:
        content = read_json(self._settings, *_FORMAT, _MIGRATIONS)
        with reporting_damage(self._settings):
            return TrainingSettings(**content["settings"])

    def write_validations(self, regrets: dict[int, float]) -> None:
        content = {"steps": list(regrets), "regret": list(regrets.values())}
        write_json(self._validations, *_FORMAT, content)

    def read_validations(self) -> dict[int, float]:
        """The validation regret at each step where it was measured."""
        if not self._validations.exists():
            return {}
        content = read_json(self._validations, *_FORMAT, _MIGRATIONS)
        with reporting_damage(self._validations):
            return dict(zip(content["steps"], content["regret"], strict=True))
