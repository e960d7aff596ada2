"""Task families: a space, its instances and their objective."""

from typing import Any

from cgrl_env.errors import InputError, require_known
from cgrl_env.loading import load_object
from cgrl_env.tasks.task import Scale, Task

__all__ = ["TASKS", "YAHPO_SCENARIOS", "Scale", "Task", "make_task"]

YAHPO_SCENARIOS = (
    "lcbench",
    "nb301",
    *(f"iaml_{name}" for name in ("glmnet", "ranger", "rpart", "super", "xgboost")),
    *(f"rbv2_{name}" for name in ("aknn", "glmnet", "ranger", "rpart", "super", "svm", "xgboost")),
)

TASKS: dict[str, tuple[str, dict[str, Any]]] = {
    "synthetic": ("cgrl_env.tasks.synthetic:SyntheticTask", {}),
    **{
        f"yahpo-{scenario}": ("cgrl_env.tasks.yahpo.task:YahpoTask", {"scenario": scenario})
        for scenario in YAHPO_SCENARIOS
    },
}


def make_task(name: str, **options: Any) -> Task:
    """A built-in family by its name, or a user's as `file.py:Class` or `module:Class`."""
    if ":" not in name:
        require_known("environment", name, TASKS)
    reference, fixed = TASKS.get(name, (name, {}))
    family = load_object(reference)
    if not (isinstance(family, type) and issubclass(family, Task)):
        raise InputError(f"{name} isn't a subclass of cgrl_env.tasks.Task.")
    for option in options:
        require_known(f"option of {name}:", option, family.options)
    return family(**fixed, **options)
