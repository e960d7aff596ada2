"""Every method that the benchmark can run, by name."""

from typing import Any

from cgrl.baselines.method import Method
from cgrl.baselines.problem import Problem

__all__ = ["METHODS", "Method", "Problem"]


def _optuna(name: str, sampler: str, *packages: str, **settings: Any) -> Method:
    function = "cgrl.baselines.samplers:optuna_sampler"
    return Method(name, function, {"sampler": sampler, **settings}, ("optuna", *packages))


METHODS = {
    method.name: method
    for method in [
        _optuna("random", "RandomSampler"),
        _optuna("tpe", "TPESampler"),
        _optuna("tpe-group", "TPESampler", multivariate=True, group=True),
        _optuna("gp", "GPSampler", "torch", "scipy", deterministic_objective=True),
        Method("smac", "cgrl.baselines.smac:smac", {}, ("smac", "scikit-learn"), extra="smac"),
    ]
}


def find_method(name, policy=None):
    return METHODS[name]
