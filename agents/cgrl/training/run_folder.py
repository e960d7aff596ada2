"""The folder that keeps one training run."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cgrl.files import new_folder, replacing, require_format
from cgrl.training.settings import TrainingSettings
from cgrl_env.errors import InputError

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.policy = self.path / "policy.npz"
        self.model = self.path / "model.zip"
        """The SB3 model that `policy` was exported from: the best on validation."""
        self.last_model = self.path / "last.zip"
        self.replay_buffer = self.path / "replay_buffer.pkl"
        self._settings = self.path / "settings.json"
        self._validations = self.path / "validations.json"

    @classmethod
    def create(cls, root: Path, settings: TrainingSettings) -> "RunFolder":
        folder = cls(new_folder(root / settings.algo, _stem(settings.env)))
        folder.write_settings(settings)
        return folder

    @classmethod
    def latest(cls, root: Path, env: str | None) -> "RunFolder | None":
        """The newest run with a policy. Online runs don't count: they have seen their instance."""
        for path in sorted(root.glob("*/*/settings.json"), key=lambda p: -p.stat().st_mtime_ns):
            run = cls(path.parent)
            if run.policy.is_file():
                settings = run.read_settings()
                if not settings.online and _stem(env or settings.env) == _stem(settings.env):
                    return run
        return None

    @classmethod
    def holding(cls, policy: Path) -> "RunFolder | None":
        run = cls(policy.parent)
        return run if run.policy == policy and run._settings.is_file() else None

    def write_settings(self, settings: TrainingSettings) -> None:
        _write(self._settings, {"settings": asdict(settings)})

    def read_settings(self) -> TrainingSettings:
        return TrainingSettings(**_read(self._settings)["settings"])

    def write_validations(self, regrets: dict[int, float]) -> None:
        _write(self._validations, {"steps": list(regrets), "regret": list(regrets.values())})

    def read_validations(self) -> dict[int, float]:
        """The validation regret at each step where it was measured."""
        if not self._validations.exists():
            return {}
        content = _read(self._validations)
        return dict(zip(content["steps"], content["regret"], strict=True))


def _stem(env: str) -> str:
    return env.rpartition(":")[2]


def _write(path: Path, content: dict[str, Any]) -> None:
    header = {"format": "cgrl-run", "version": FORMAT_VERSION}
    with replacing(path) as file:
        file.write(json.dumps(header | content, indent=2).encode() + b"\n")


def _read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path.parent} isn't a whole run folder: {error}") from None
    require_format(content, "run", FORMAT_VERSION, path)
    return content
