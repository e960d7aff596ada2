"""The families of learning curves that stopping policies learn on and are judged on."""

import gzip
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from cgrl_env.errors import InputError, require_known
from cgrl_env.files import as_path, reporting_damage
from cgrl_env.jit import Floats
from cgrl_env.stopping.curves import Curves
from cgrl_env.stopping.synthetic import synthetic_curves
from cgrl_env.tasks.real.datasets import SPLITS as DATA_SPLITS
from cgrl_env.tasks.real.recordings import SHIPPED, Recording
from cgrl_env.tasks.task import SPLITS
from cgrl_env.tasks.yahpo.task import YahpoTask

_SYNTHETIC_SEEDS = {"train": range(200), "validation": range(200, 240), "test": range(240, 280)}
LCBENCH_EPOCHS = np.arange(1.0, 53.0)
_LCBENCH_CONFIGS = 600
# Each language pair is on one side. Ten problems are too few for a validation split.
_TRANSLATION_TEST = ("material-sw-en", "robust19-ja-en", "ted-zh-en", "fr-en")


def _synthetic(split: str) -> dict[str, Curves]:
    return {str(seed): synthetic_curves(seed) for seed in _SYNTHETIC_SEEDS[split]}


def _recorded(models: tuple[str, ...], split: str) -> dict[str, Curves]:
    recordings = {
        f"{model}/{data}": Recording.load(SHIPPED / model / f"{data}.npz")
        for model in models
        for data in DATA_SPLITS[split]
    }
    return {name: Curves(found.steps, found.validation) for name, found in recordings.items()}


def lcbench_errors(task: YahpoTask, instance: str, points: Floats) -> Floats:
    """The validation error of each point, in a row, after each epoch."""
    space, column = task.model.space, "OpenML_task_id"
    numbers = dict(zip(task.space.names, task.space.numbers(points).T[..., None], strict=True))
    numbers |= {
        "epoch": LCBENCH_EPOCHS,
        column: np.array(space.parameters[column].number(instance)),
    }
    inputs = np.stack(np.broadcast_arrays(*(numbers[name] for name in space.names)), axis=2)
    outputs = task.model.predict(inputs.reshape(-1, len(space)))
    return 1 - outputs[:, task.model.outputs.index("val_accuracy")].reshape(len(points), -1) / 100


def _lcbench(split: str) -> dict[str, Curves]:
    task, found = YahpoTask("lcbench"), {}
    for name in task.instances(split):
        points = task.space.sample(
            _LCBENCH_CONFIGS, np.random.default_rng(zlib.crc32(name.encode()))
        )
        found[name] = Curves(LCBENCH_EPOCHS, lcbench_errors(task, name, points))
    return found


def _translation(split: str) -> dict[str, Curves]:
    if not (path := os.environ.get("TRANSLATION_CURVES")):
        raise InputError(
            "Set TRANSLATION_CURVES to a .jsonl.gz file of the perplexity curves from "
            "github.com/Este1le/hpo_nmt. docs/stopping.md gives its fields."
        )
    return {
        f"{data}/{model}": curves
        for (data, model), curves in _read_translation(as_path(path)).items()
        if split == ("test" if data in _TRANSLATION_TEST else "train")
    }


def _read_translation(path: Path) -> dict[tuple[str, str], Curves]:
    if not path.is_file():
        raise InputError(f"TRANSLATION_CURVES is {path}, which isn't a file.")
    groups, found = defaultdict(list), {}
    with reporting_damage(path), gzip.open(path) as file:
        for run in map(json.loads, file):
            groups[run["dataset_name"], run["basemodel"]].append(run["perplexity_curve"])
        for key, rows in groups.items():
            longest = max(map(len, rows))
            losses = np.array([row + [np.nan] * (longest - len(row)) for row in rows])
            found[key] = Curves(np.arange(1, longest + 1), losses)
    return found


FAMILIES: dict[str, Callable[[str], dict[str, Curves]]] = {
    "synthetic": _synthetic,
    "trees": partial(_recorded, ("lightgbm", "xgboost", "histogram-boosting", "random-forest")),
    "mlp": partial(_recorded, ("mlp",)),
    "lcbench": _lcbench,
    "translation": _translation,
}
SHIPPED_FAMILIES = ("synthetic", "trees", "mlp")
"""Those that need no download."""


@cache
def load_family(family: str, split: str) -> dict[str, Curves]:
    """The curves of each instance in that split, by its name."""
    require_known("family of curves", family, FAMILIES)
    require_known("split", split, SPLITS)
    return FAMILIES[family](split)
