"""Real models on real data that no default was chosen on, beside TPE and the GP sampler.

    python benchmarks/real_models.py [--budget 30] [--seeds 3]

Each search maximises accuracy over 3 folds of the training part. The winner is then refitted and
scored on the test part. A seed sets the split, the folds and the sampler.
"""

import argparse
import runpy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from cgrl import CGRLSampler, Choice, Float, Int, Policy, Space
from cgrl.running.study.distributions import stored_config, suggest_config

DATA = ("wine", "breast_cancer", "digits")
MAX_TRAINING_ROWS = 300
XGBOOST = runpy.run_path(str(Path(__file__).parent.parent / "examples/xgboost_policy.py"))

MODELS: dict[str, tuple[Space, Callable[[dict[str, Any]], Any]]] = {
    "boosting": (
        Space(
            {
                "learning_rate": Float(0.01, 1, log=True),
                "max_leaf_nodes": Int(2, 16, log=True),
                "min_samples_leaf": Int(2, 60, log=True),
                "max_features": Float(0.05, 1),
                "l2_regularization": Float(1e-4, 100, log=True),
            }
        ),
        lambda c: HistGradientBoostingClassifier(max_iter=15, max_bins=32, random_state=0, **c),
    ),
    "svm": (
        Space(
            {
                "C": Float(1e-3, 1e4, log=True),
                "kernel": Choice(["rbf", "poly", "sigmoid"]),
                "gamma": Float(1e-5, 10, log=True),
                "degree": Int(2, 5, when={"kernel": ["poly"]}),
                "coef0": Float(-1, 2, when={"kernel": ["poly", "sigmoid"]}),
            }
        ),
        lambda c: make_pipeline(StandardScaler(), SVC(max_iter=20_000, **c)),
    ),
    "mlp": (
        Space(
            {
                "hidden_layer_sizes": Int(4, 128, log=True),
                "activation": Choice(["relu", "tanh", "logistic"]),
                "alpha": Float(1e-6, 10, log=True),
                "learning_rate_init": Float(1e-4, 0.3, log=True),
                "batch_size": Int(32, 128, log=True),
            }
        ),
        lambda c: make_pipeline(StandardScaler(), MLPClassifier(max_iter=20, random_state=0, **c)),
    ),
    "xgboost": (Policy.load(XGBOOST["POLICY"]).space, XGBOOST["model"]),
}
SAMPLERS: dict[str, Callable[[int], Any]] = {
    "cgrl": CGRLSampler,
    "tpe": lambda seed: optuna.samplers.TPESampler(seed=seed),
    "gp": lambda seed: optuna.samplers.GPSampler(seed=seed, deterministic_objective=True),
    "cgrl with policy": lambda seed: CGRLSampler(seed, XGBOOST["POLICY"]),
}


def load(data: str) -> tuple[Any, Any]:
    x, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    return x, y > np.median(y) if data == "diabetes" else y


def tune(
    model: str, data: str, sampler: Any, budget: int, seed: int, **where: Any
) -> tuple[float, float]:
    """The winner's validation and test accuracy."""
    space, build = MODELS[model]
    x, y = load(data)
    rows = min(MAX_TRAINING_ROWS, 2 * len(y) // 3)
    x, x_test, y, y_test = train_test_split(x, y, train_size=rows, stratify=y, random_state=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler, **where)
    study.optimize(
        lambda trial: cross_val_score(build(suggest_config(trial, space)), x, y, cv=3).mean(),
        budget,
        catch=(ValueError,),
    )
    winner = build(stored_config(study.best_params, space)).fit(x, y)
    return study.best_value, winner.score(x_test, y_test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"| model | data | {' | '.join(SAMPLERS)} |\n|---|---|{'---|' * len(SAMPLERS)}")
    for model in options.models:
        for data in DATA:
            cells = []
            for make in list(SAMPLERS.values())[: None if model == "xgboost" else -1]:
                runs = [tune(model, data, make(s), options.budget, s) for s in range(options.seeds)]
                cells.append("{:.1f} / {:.1f}".format(*100 * np.mean(runs, axis=0)))
            cells += [""] * (len(SAMPLERS) - len(cells))
            print(f"| {model} | {data} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
