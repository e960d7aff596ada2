"""CGRL: a hyperparameter optimiser that learns from earlier tuning runs."""

import importlib
from typing import TYPE_CHECKING, Any

from cgrl.advice.policy import Policy
from cgrl.optimizer import Optimizer, Trial
from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Float, Int, Range, Relation, Space

if TYPE_CHECKING:
    from cgrl.advice.learning import learn
    from cgrl.integrations.optuna.pruner import CGRLPruner
    from cgrl.integrations.optuna.sampler import CGRLSampler
    from cgrl.integrations.sklearn.search_cv import CGRLSearchCV
    from cgrl.records.reading import read_runs
    from cgrl.running.minimize import maximize, minimize
    from cgrl.running.result import Result

__all__ = [
    "CGRLPruner",
    "CGRLSampler",
    "CGRLSearchCV",
    "Choice",
    "Float",
    "InputError",
    "Int",
    "Optimizer",
    "Policy",
    "Range",
    "Relation",
    "Result",
    "Space",
    "Trial",
    "learn",
    "maximize",
    "minimize",
    "read_runs",
]

# Imported on first use, so that nobody waits for a library that they don't call.
_LAZY = {
    "CGRLPruner": "integrations.optuna.pruner",
    "CGRLSampler": "integrations.optuna.sampler",
    "CGRLSearchCV": "integrations.sklearn.search_cv",
    "Result": "running.result",
    "learn": "advice.learning",
    "maximize": "running.minimize",
    "minimize": "running.minimize",
    "read_runs": "records.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'cgrl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cgrl.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
