"""Writing a LoRA search's result, and loading its adapter."""

import os
from typing import TYPE_CHECKING, Any

from cgrl_env.errors import require_extra
from cgrl_env.files import as_path
from cgrl_env.search.importance import importances_of
from cgrl_env.tasks.lora.result import read_result, save_result
from cgrl_env.tasks.lora.task import LoraTask

if TYPE_CHECKING:
    from cgrl_env.tasks.lora.classifier import RelationClassifier

__all__ = ["load_classifier", "read_result", "write_result"]


def write_result(task: LoraTask, folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Score the best trial's adapter on the test split, and write the search's result.

    `folder` gets adapter/, result.json, classes.csv, trials.csv and search.png. The content of
    result.json is returned.
    """
    return save_result(task, as_path(folder), importances_of)


def load_classifier(folder: str | os.PathLike[str]) -> RelationClassifier:
    """A saved adapter on its base model. Its `predict` takes a list of `Example`s."""
    require_extra("lora", "Loading an adapter", "transformers", "peft")
    from cgrl_env.tasks.lora.classifier import RelationClassifier

    return RelationClassifier.load(folder)
