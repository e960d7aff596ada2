"""Tune real XGBoost with the policy that was trained on YAHPO's model of it.

It needs `pip install xgboost`.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import cgrl

POLICY = "yahpo-rbv2_xgboost"
MAX_ROUNDS = 100  # the space goes up to 2,981 rounds, and dart's cost grows with their square

# The space has the names of XGBoost's R package. Most are the same in Python.
RENAMED = {"eta": "learning_rate", "lambda": "reg_lambda", "alpha": "reg_alpha"}
IMPUTERS = {"impute.mean": "mean", "impute.median": "median", "impute.hist": "most_frequent"}


def model(config):
    options = {RENAMED.get(name, name): value for name, value in config.items()}
    imputer = SimpleImputer(strategy=IMPUTERS[options.pop("num.impute.selected.cpo")])
    rounds = min(options.pop("nrounds"), MAX_ROUNDS)
    return make_pipeline(
        imputer, XGBClassifier(n_estimators=rounds, n_jobs=1, verbosity=0, **options)
    )


if __name__ == "__main__":
    x, y = load_breast_cancer(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)
    result = cgrl.maximize(
        lambda config: cross_val_score(model(config), x_train, y_train, cv=3).mean(),
        cgrl.Policy.load(POLICY).space,
        budget=15,
        seed=0,
        policy=POLICY,
    )
    print(result.best_config)
    print(f"validation accuracy {result.best_value:.3f}")
    print(
        f"test accuracy {model(result.best_config).fit(x_train, y_train).score(x_test, y_test):.3f}"
    )
