"""Finding a scenario's files, or downloading them once."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from cgrl_env.errors import InputError
from cgrl_env.files import as_path
from cgrl_env.tasks.downloads import cache_folder, download

SOURCE = (
    "https://raw.githubusercontent.com/slds-lmu/yahpo_data/e1a472a061fec6df2e090b3c72fe560d858c2062"
)
FILES = ("config_space.json", "encoding.json", "model.onnx")
_HOW_TO_SUPPLY = "Set YAHPO_DATA to a copy of github.com/slds-lmu/yahpo_data at tag v1.0.2."


@cache
def catalog() -> dict[str, Any]:
    """For each scenario: its model's columns, its files' hashes, its splits and known scales."""
    return json.loads(Path(__file__).with_name("catalog.json").read_bytes())


def blob_hash(content: bytes) -> str:
    """Git's name for a file's content, which is how the data's repository pins it."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def scenario_folder(scenario: str) -> Path:
    """The first folder that holds the scenario's model, or else the download cache."""
    roots = [Path(root) for root in os.environ.get("YAHPO_DATA", "").split(os.pathsep) if root]
    sought = []
    for find_roots in (lambda: roots, _yahpo_gym_roots):
        for root in find_roots():
            folder = as_path(root) / scenario
            if (folder / "model.onnx").is_file():
                return folder
            sought.append(str(folder))
    return _download(scenario, sought)


def unreadable(path: Path, cause: Exception) -> InputError:
    reason = str(cause).partition("\n")[0].rstrip(".")
    return InputError(f"YAHPO's file {path} is missing or corrupt ({reason}). {_HOW_TO_SUPPLY}")


def _yahpo_gym_roots() -> list[Path]:
    import yaml

    settings = as_path(os.environ.get("YAHPO_LOCAL_CONFIG", "~/.config/yahpo_gym"))
    if not settings.is_file():
        return []
    try:
        root = (yaml.safe_load(settings.read_bytes()) or {}).get("data_path")
    except (yaml.YAMLError, AttributeError) as error:
        raise unreadable(settings, error) from None
    return [Path(root)] if root else []


def _download(scenario: str, sought: list[str]) -> Path:
    folder = cache_folder("yahpo") / scenario
    for name in FILES:
        url = f"{os.environ.get('YAHPO_URL', SOURCE)}/{scenario}/{name}"
        try:
            download(url, folder / name, blob_hash, catalog()[scenario]["hashes"][name])
        except OSError as error:
            raise InputError(
                f"YAHPO's file {scenario}/{name} isn't in {', '.join([*sought, str(folder)])}, "
                f"and {error}. {_HOW_TO_SUPPLY}"
            ) from None
    return folder
