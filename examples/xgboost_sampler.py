"""Tune XGBoost in an Optuna script. The sampler recognises it by the parameters' names.

It needs `pip install xgboost`.
"""

import optuna
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score, train_test_split
from xgboost import XGBClassifier

import cgrl

x, y = load_breast_cancer(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)


def objective(trial):
    model = XGBClassifier(
        n_estimators=trial.suggest_int("n_estimators", 10, 150),
        learning_rate=trial.suggest_float("learning_rate", 1e-3, 1, log=True),
        max_depth=trial.suggest_int("max_depth", 1, 10),
        min_child_weight=trial.suggest_float("min_child_weight", 0.1, 50, log=True),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.2, 1),
        n_jobs=1,
    )
    return cross_val_score(model, x_train, y_train, cv=3, scoring="neg_log_loss").mean()


study = optuna.create_study(direction="maximize", sampler=cgrl.CGRLSampler(seed=0))
study.optimize(objective, n_trials=15)
best = XGBClassifier(**study.best_params, n_jobs=1).fit(x_train, y_train)
print(study.best_params)
print(f"test accuracy {best.score(x_test, y_test):.3f}")
