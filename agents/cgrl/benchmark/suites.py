"""Named sets of instances."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from cgrl_env.errors import InputError, require_known
from cgrl_env.loading import load_object, short_name
from cgrl_env.search import Goal
from cgrl_env.tasks import REAL_MODELS, Task, make_task
from cgrl_env.tasks.fronts import goal_of


@dataclass(frozen=True)
class Instance:
    env: str
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    objectives: tuple[str, ...] = ()
    """Several of the task's metrics, whose front is sought in place of the lowest loss."""
    limited: str = ""
    """A metric that must stay under a limit which a fifth of the space meets."""

    @property
    def trade_off(self) -> Goal | None:
        """The objectives, or the loss and the limited metric. None if only the loss counts."""
        if self.objectives and (self.limited or len(self.objectives) < 2):
            raise InputError("Give either two or more objectives, or one limited metric.")
        if self.limited == "loss":
            raise InputError("The loss is the objective, so limit another metric.")
        names = ("loss", self.limited) if self.limited else self.objectives
        return goal_of(self.task, names) if names else None

    @property
    def family(self) -> str:
        return "/".join(filter(None, (short_name(self.env), self.task.variant)))

    @property
    def label(self) -> str:
        """A job's seed comes from it."""
        return f"{self.family.removeprefix('yahpo-')}/{self.name}"

    @property
    def task(self) -> Task:
        return _task(self.env, json.dumps(self.options))


@cache
def _task(env: str, options: str) -> Task:
    return make_task(env, **json.loads(options))


def _yahpo(**scenarios: str) -> list[Instance]:
    return [
        Instance(f"yahpo-{s}", name) for s, names in scenarios.items() for name in names.split()
    ]


LOCAL20 = _yahpo(
    nb301="CIFAR10",
    lcbench="167168 189873 189906 3945 7593",
    rbv2_xgboost="12 1501 16 40499",
    rbv2_rpart="14 40499",
    iaml_super="40981 41146 1489 1067",
    iaml_glmnet="40981 41146 1489 1067",
)

# For each family of scenarios: its accuracy, a second measure of quality, and its cost in time,
# each with the factor that brings it near the unit range.
_COMPOSITE_OUTPUTS = {
    "lcbench": {"val_accuracy": 0.01, "val_cross_entropy": 1.0, "time": 1e-3},
    "rbv2": {"acc": 1.0, "auc": 1.0, "timetrain": 1e-3},
    "iaml": {"mmce": 1.0, "auc": 1.0, "timetrain": 1e-3},
    "nb301": {"val_accuracy": 0.01, "": 0.0, "runtime": 1e-5},
}


def _composite(*shares: float) -> list[Instance]:
    suite = []
    for instance in LOCAL20:
        outputs = _COMPOSITE_OUTPUTS[instance.env.removeprefix("yahpo-").partition("_")[0]]
        pairs = zip(outputs.items(), shares, strict=True)
        objective = {name: unit * share for (name, unit), share in pairs if name}
        suite.append(Instance(instance.env, instance.name, {"objective": objective}))
    return suite


def _real(data_sets: Mapping[str, str]) -> list[Instance]:
    return [
        Instance("real", name, {"space": space})
        for space, names in data_sets.items()
        for name in names.split()
    ]


# Each space gets two of the test data sets: a regression and, if it can, a classification.
REAL = _real(
    {
        "lightgbm-estimator": "airfoil banana",
        "lightgbm-native": "compactiv contraceptive",
        "lightgbm-pipeline": "grid-stability hypothyroid",
        "xgboost-estimator": "insurance magic",
        "xgboost-native": "airfoil contraceptive",
        "xgboost-prefixed": "compactiv hypothyroid",
        "histogram-boosting-estimator": "grid-stability magic",
        "histogram-boosting-pipeline": "insurance banana",
        "histogram-boosting-prefixed": "airfoil hypothyroid",
        "random-forest-estimator": "compactiv magic",
        "random-forest-pipeline": "grid-stability banana",
        "random-forest-prefixed": "insurance contraceptive",
        "svm-rbf": "airfoil magic",
        "svm-kernels": "compactiv banana",
        "svm-regression": "grid-stability insurance",
        "mlp-plain": "insurance hypothyroid",
        "mlp-epochs": "airfoil banana",
        "mlp-nested": "compactiv contraceptive",
    }
)
REAL_GRID = _real(
    {
        "lightgbm-estimator-grid": "airfoil",
        "xgboost-estimator-grid": "insurance",
        "histogram-boosting-estimator-grid": "grid-stability",
        "random-forest-pipeline-grid": "banana",
        "svm-kernels-grid": "banana",
        "mlp-epochs-grid": "banana",
    }
)


def _with(suite: Iterable[Instance], **changes: Any) -> list[Instance]:
    return [replace(instance, **changes) for instance in suite]


# YAHPO's multi-objective instances of the scenarios that `local20` has, with their objectives.
LOCAL_FRONTS = [
    *_with(
        _yahpo(lcbench="167152 167185 189873"), objectives=("val_accuracy", "val_cross_entropy")
    ),
    *_with(
        _yahpo(rbv2_xgboost="28 182 12", rbv2_rpart="41163 1476 40499"),
        objectives=("acc", "memory"),
    ),
    *_with(_yahpo(iaml_glmnet="1489 1067"), objectives=("mmce", "nf")),
    *_with(_yahpo(iaml_super="1489 1067"), objectives=("mmce", "nf", "ias")),
]
LOCAL_LIMITED = [
    Instance(i.env, i.name, limited="time" if i.env == "yahpo-lcbench" else "timetrain")
    for i in LOCAL_FRONTS
]
# For each model, a space in which the time varies widely.
_REAL_TIMED = _real(
    {
        "lightgbm-native": "compactiv",
        "xgboost-native": "airfoil",
        "histogram-boosting-estimator": "magic",
        "random-forest-estimator": "magic",
        "svm-kernels": "banana",
        "mlp-epochs": "airfoil",
    }
)

SUITES = {
    "real": REAL,
    "real-grid": REAL_GRID,
    **{
        f"real-{model}": [i for i in REAL if i.options["space"].startswith(model)]
        for model in REAL_MODELS
    },
    "real-fronts": _with(_REAL_TIMED, objectives=("loss", "seconds")),
    "real-limited": _with(_REAL_TIMED, limited="seconds"),
    "yahpo-fronts": LOCAL_FRONTS,
    "yahpo-limited": LOCAL_LIMITED,
    "local20": LOCAL20,
    "local20-composite": _composite(0.7, 0.2, 0.1),
    "local20-composite-quality": _composite(0.5, 0.45, 0.05),
    "local20-composite-cost": _composite(0.6, 0.1, 0.3),
    "yahpo-so": _yahpo(
        nb301="CIFAR10",
        lcbench="167168 189873 189906",
        rbv2_xgboost="12 1501 16 40499",
        rbv2_super="1053 1457 1063 1479 15 1468",
        rbv2_glmnet="375 458",
        rbv2_ranger="16 42",
        rbv2_rpart="14 40499",
    ),
}


def find_suite(name: str) -> list[Instance]:
    """A built-in suite, or a user's list of instances as `file.py:NAME` or `module:NAME`."""
    if ":" not in name:
        require_known("suite", name, SUITES)
        return SUITES[name]
    suite = load_object(name)
    if not (isinstance(suite, list) and suite and all(isinstance(i, Instance) for i in suite)):
        raise InputError(f"{name} isn't a list of cgrl.benchmark.suites.Instance.")
    return suite


def split_suite(env: str, split: str, options: Mapping[str, Any] | None = None) -> list[Instance]:
    options = options or {}
    names = _task(env, json.dumps(options)).instances(split)
    return [Instance(env, name, options) for name in names]
