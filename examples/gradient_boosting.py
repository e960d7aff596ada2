"""Tune gradient boosting in one call. Run it again, and it resumes from boosting.db."""

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score, train_test_split

import cgrl

x, y = load_breast_cancer(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x, y, stratify=y, random_state=0)

space = {
    "learning_rate": cgrl.Float(0.01, 1, log=True),
    "max_leaf_nodes": cgrl.Int(2, 32, log=True),
    "min_samples_leaf": cgrl.Int(2, 100, log=True),
    "max_features": cgrl.Float(0.1, 1),
}


def model(config):
    return HistGradientBoostingClassifier(max_iter=40, random_state=0, **config)


def accuracy(config):
    return cross_val_score(model(config), x_train, y_train, cv=3).mean()


result = cgrl.maximize(
    accuracy, space, budget=20, seed=0, storage="boosting.db", study_name="boosting"
)
print(result.best_config)
print(f"validation accuracy {result.best_value:.3f}")
print(f"test accuracy {model(result.best_config).fit(x_train, y_train).score(x_test, y_test):.3f}")
