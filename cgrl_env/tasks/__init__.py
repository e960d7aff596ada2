"""Task families: a space, its instances and their objective."""

from typing import Any

from cgrl_env.errors import InputError, require_known
from cgrl_env.loading import load_object
from cgrl_env.tasks.task import Scale, Task, VectorTask

__all__ = ["TASKS", "YAHPO_SCENARIOS", "Scale", "Task", "VectorTask", "find_family", "make_task"]

YAHPO_SCENARIOS = (
    "lcbench",
    "nb301",
    *(f"iaml_{name}" for name in ("glmnet", "ranger", "rpart", "super", "xgboost")),
    *(f"rbv2_{name}" for name in ("aknn", "glmnet", "ranger", "rpart", "super", "svm", "xgboost")),
)
REAL_MODELS = ("lightgbm", "xgboost", "histogram-boosting", "random-forest", "svm", "mlp")

TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "synthetic": ("cgrl_env.tasks.synthetic:SyntheticTask", {}),
    "recorded": ("cgrl_env.tasks.recorded.task:RecordedTask", {}),
    "real": ("cgrl_env.tasks.real.trained:TrainedTask", {}),
    **{
        name: ("cgrl_env.tasks.real.replayed:ReplayedTask", {"model": name}) for name in REAL_MODELS
    },
    "lora-chisiec": ("cgrl_env.tasks.lora.task:LoraTask", {}),
    **{
        f"yahpo-{scenario}": ("cgrl_env.tasks.yahpo.task:YahpoTask", {"scenario": scenario})
        for scenario in YAHPO_SCENARIOS
    },
}


def find_family(name: str) -> type[Task]:
    """A built-in family by its name, or a user's as `file.py:Class` or `module:Class`."""
    if ":" not in name:
        require_known("environment", name, TASKS)
    family = load_object(TASKS[name][0] if name in TASKS else name)
    if not (isinstance(family, type) and issubclass(family, Task)):
        raise InputError(f"{name} isn't a subclass of cgrl_env.tasks.Task.")
    return family


def make_task(name: str, **options: Any) -> Task:
    family = find_family(name)
    for option in options:
        require_known(f"option of {name}:", option, family.options)
    return family(**(TASKS[name][1] if name in TASKS else {}), **options)
