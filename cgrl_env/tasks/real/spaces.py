"""The wide space in which each model is recorded, and spaces as users write them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cgrl_env.space import Choice, Config, Float, Int, Parameter, Space

_RATE = Float(1e-3, 1, log=True)
_ROUNDS = Int(4, 1024, log=True)
_PENALTY = Float(1e-3, 100, log=True)
_BOOSTING: dict[str, Parameter] = {
    "n_estimators": _ROUNDS,
    "learning_rate": _RATE,
    "max_depth": Int(1, 16, log=True),
    "subsample": Float(0.2, 1),
    "colsample_bytree": Float(0.2, 1),
    "reg_alpha": _PENALTY,
    "reg_lambda": _PENALTY,
}
WIDE_SPACES = {
    "lightgbm": Space(
        _BOOSTING
        | {
            "max_depth": Int(2, 20),
            "num_leaves": Int(2, 256, log=True),
            "min_child_samples": Int(1, 200, log=True),
        }
    ),
    "xgboost": Space(
        _BOOSTING
        | {"min_child_weight": Float(0.03, 100, log=True), "gamma": Float(1e-3, 10, log=True)}
    ),
    "histogram-boosting": Space(
        {
            "max_iter": Int(4, 512, log=True),
            "learning_rate": Float(3e-3, 1, log=True),
            "max_depth": Int(2, 20),
            "max_leaf_nodes": Int(2, 128, log=True),
            "min_samples_leaf": Int(1, 200, log=True),
            "max_features": Float(0.2, 1),
            "l2_regularization": _PENALTY,
        }
    ),
    "random-forest": Space(
        {
            "n_estimators": Int(4, 256, log=True),
            "max_depth": Int(2, 50, log=True),
            "min_samples_leaf": Int(1, 50, log=True),
            "min_samples_split": Int(2, 50, log=True),
            "max_features": Float(0.05, 1),
            "bootstrap": Choice([True, False]),
        }
    ),
    "svm": Space(
        {
            "C": Float(1e-3, 3e4, log=True),
            "kernel": Choice(["rbf", "poly", "sigmoid", "linear"]),
            "gamma": Float(1e-5, 30, log=True, when={"kernel": ["rbf", "poly", "sigmoid"]}),
            "degree": Int(2, 5, when={"kernel": ["poly"]}),
            "epsilon": Float(1e-3, 1, log=True),
        }
    ),
    "mlp": Space(
        {
            "epochs": Int(1, 64, log=True),
            "learning_rate": Float(1e-5, 0.3, log=True),
            "weight_decay": Float(1e-5, 1, log=True),
            "dropout": Float(0, 0.7),
            "batch_size": Int(16, 512, log=True),
            "width": Int(8, 512, log=True),
            "depth": Int(1, 5),
        }
    ),
}

_NO_SAMPLING = {"subsample": 1, "colsample_bytree": 1, "reg_alpha": 0}
DEFAULTS: dict[str, Config] = {
    "lightgbm": _NO_SAMPLING
    | {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 20, "reg_lambda": 0}
    | {"num_leaves": 31, "min_child_samples": 20},
    "xgboost": _NO_SAMPLING
    | {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 6, "reg_lambda": 1}
    | {"min_child_weight": 1, "gamma": 0},
    "histogram-boosting": {"max_iter": 100, "learning_rate": 0.1, "max_depth": 20}
    | {"max_leaf_nodes": 31, "min_samples_leaf": 20, "max_features": 1, "l2_regularization": 0},
    "random-forest": {"n_estimators": 100, "max_depth": 50, "min_samples_leaf": 1}
    | {"min_samples_split": 2, "max_features": 0.5, "bootstrap": True},
    "svm": {"C": 1, "kernel": "rbf", "gamma": 0.08, "degree": 3, "epsilon": 0.1},
    "mlp": {"epochs": 12, "learning_rate": 1e-3, "weight_decay": 0.01, "dropout": 0}
    | {"batch_size": 64, "width": 64, "depth": 2},
}
"""Each library's defaults, or the nearest values that the wide space can hold."""


class UserSpace(NamedTuple):
    model: str
    space: Space
    arguments: Mapping[str, str]
    """The model's own name for each parameter."""

    def model_config(self, config: Config) -> Config:
        return {self.arguments[name]: value for name, value in config.items()}

    def on_grid(self) -> UserSpace:
        """With each range replaced by a list of 3 to 9 of its values."""
        parameters = dict(self.space.parameters)
        for index, (name, parameter) in enumerate(parameters.items()):
            if not isinstance(parameter, Choice):
                spacing = np.geomspace if parameter.log else np.linspace
                numbers = spacing(parameter.low, parameter.high, 9 - 2 * index % 7)
                values = {parameter.value(float(f"{number:.3g}")) for number in numbers}
                parameters[name] = Choice(sorted(values), when=parameter.when)
        return self._replace(space=Space(parameters))


def _written(
    model: str, prefix: str = "", **parameters: Parameter | tuple[str, Parameter]
) -> UserSpace:
    """A pair gives a parameter the name that this user has for it."""
    space, arguments = {}, {}
    for argument, entry in parameters.items():
        name, parameter = entry if isinstance(entry, tuple) else (argument, entry)
        when = parameter.when if isinstance(parameter.when, Mapping) else {}
        space[prefix + name] = replace(
            parameter, when={prefix + n: v for n, v in when.items()} or None
        )
        arguments[prefix + name] = argument
    return UserSpace(model, Space(space), arguments)


USER_SPACES = {
    "lightgbm-estimator": _written(
        "lightgbm",
        n_estimators=Int(20, 400),
        learning_rate=Float(0.005, 0.3, log=True),
        num_leaves=Int(4, 64),
        min_child_samples=Int(5, 100),
        subsample=Float(0.5, 1),
        colsample_bytree=Float(0.5, 1),
    ),
    "lightgbm-native": _written(
        "lightgbm",
        n_estimators=("num_iterations", Int(10, 500, log=True)),
        learning_rate=("eta", Float(1e-3, 1, log=True)),
        num_leaves=Int(2, 128, log=True),
        min_child_samples=("min_data_in_leaf", Int(2, 100, log=True)),
        colsample_bytree=("feature_fraction", Float(0.4, 1)),
        subsample=("bagging_fraction", Float(0.4, 1)),
        reg_alpha=("lambda_l1", Float(1e-8, 10, log=True)),
        reg_lambda=("lambda_l2", Float(1e-8, 10, log=True)),
    ),
    "lightgbm-pipeline": _written(
        "lightgbm",
        "clf__",
        learning_rate=Float(0.01, 0.5),
        max_depth=Int(2, 12),
        num_leaves=Choice([7, 15, 31, 63, 127]),
        min_child_samples=Int(5, 60, step=5),
        reg_lambda=Float(0, 10),
    ),
    "xgboost-estimator": _written(
        "xgboost",
        n_estimators=Int(25, 300, step=25),
        learning_rate=Float(0.01, 0.3, log=True),
        max_depth=Int(3, 10),
        min_child_weight=Int(1, 10),
        subsample=Float(0.5, 1),
        colsample_bytree=Float(0.5, 1),
        gamma=Float(0, 5),
    ),
    "xgboost-native": _written(
        "xgboost",
        n_estimators=("num_boost_round", Int(10, 400, log=True)),
        learning_rate=("eta", Float(1e-3, 1, log=True)),
        max_depth=Int(1, 9),
        min_child_weight=Float(0.1, 50, log=True),
        subsample=Float(0.2, 1),
        colsample_bytree=Float(0.2, 1),
        reg_alpha=("alpha", Float(1e-8, 1, log=True)),
        reg_lambda=("lambda", Float(1e-8, 10, log=True)),
    ),
    "xgboost-prefixed": _written(
        "xgboost",
        "xgb_",
        learning_rate=("lr", Float(0.005, 0.5, log=True)),
        max_depth=Choice([2, 3, 4, 6, 8]),
        subsample=Float(0.4, 1, step=0.1),
        reg_lambda=Float(0.01, 100, log=True),
    ),
    "histogram-boosting-estimator": _written(
        "histogram-boosting",
        max_iter=Int(10, 150, log=True),
        learning_rate=Float(0.01, 1, log=True),
        max_leaf_nodes=Int(2, 40, log=True),
        min_samples_leaf=Int(2, 100, log=True),
        l2_regularization=Float(1e-6, 100, log=True),
    ),
    "histogram-boosting-pipeline": _written(
        "histogram-boosting",
        "model__",
        max_iter=Choice([25, 50, 75, 100]),
        learning_rate=Float(0.01, 0.4),
        max_depth=Int(2, 6),
        max_features=Float(0.3, 1),
    ),
    "histogram-boosting-prefixed": _written(
        "histogram-boosting",
        "hgb.",
        max_iter=Int(20, 100),
        learning_rate=Float(0.02, 0.5, log=True),
        max_leaf_nodes=Int(4, 24),
        max_depth=Int(3, 12),
        min_samples_leaf=Int(5, 80),
        l2_regularization=Float(0, 5),
    ),
    "random-forest-estimator": _written(
        "random-forest",
        n_estimators=Int(10, 60),
        max_depth=Int(2, 32, log=True),
        min_samples_split=Int(2, 20),
        min_samples_leaf=Int(1, 20),
        max_features=Float(0.1, 1),
    ),
    "random-forest-pipeline": _written(
        "random-forest",
        "clf__",
        n_estimators=Choice([20, 40, 60]),
        max_depth=Choice([4, 8, 12, 20, None]),
        min_samples_leaf=Int(1, 30, log=True),
        max_features=Choice(["sqrt", "log2", None]),
        bootstrap=Choice([True, False]),
    ),
    "random-forest-prefixed": _written(
        "random-forest",
        "rf_",
        n_estimators=Int(8, 64, log=True),
        max_depth=Int(3, 25),
        min_samples_split=Int(2, 64, log=True),
        max_features=Float(0.05, 0.8),
    ),
    "svm-rbf": _written(
        "svm", C=Float(2**-5, 2**15, log=True), gamma=Float(2**-15, 2**3, log=True)
    ),
    "svm-kernels": _written(
        "svm",
        "svc__",
        C=Float(1e-2, 1e3, log=True),
        kernel=Choice(["linear", "rbf", "poly"]),
        gamma=Float(1e-4, 1, log=True, when={"kernel": ["rbf", "poly"]}),
        degree=Int(2, 4, when={"kernel": ["poly"]}),
    ),
    "svm-regression": _written(
        "svm",
        "svr_",
        C=("c", Float(0.1, 1e3, log=True)),
        gamma=Float(1e-4, 10, log=True),
        epsilon=Float(0.01, 1),
    ),
    "mlp-plain": _written(
        "mlp",
        learning_rate=("lr", Float(1e-5, 0.1, log=True)),
        weight_decay=Float(1e-6, 0.1, log=True),
        dropout=Float(0, 0.5),
        batch_size=Choice([64, 128, 256]),
        width=("hidden_size", Int(16, 128, log=True)),
        depth=("n_layers", Int(1, 3)),
    ),
    "mlp-epochs": _written(
        "mlp",
        epochs=Int(3, 20),
        learning_rate=Float(1e-4, 0.3, log=True),
        batch_size=Int(32, 512, log=True),
        width=("units", Int(16, 128, step=16)),
        dropout=("dropout_rate", Float(0, 0.6, step=0.1)),
    ),
    "mlp-nested": _written(
        "mlp",
        learning_rate=("optimizer.lr", Float(1e-4, 0.05, log=True)),
        weight_decay=("optimizer.weight_decay", Float(0, 0.3)),
        batch_size=("data.batch_size", Choice([64, 128, 256, 512])),
        width=("model.hidden_dim", Choice([16, 32, 64, 128])),
        depth=("model.num_layers", Int(1, 4)),
    ),
}
USER_SPACES |= {f"{name}-grid": written.on_grid() for name, written in USER_SPACES.items()}
