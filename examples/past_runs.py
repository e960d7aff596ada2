"""Tune an SVM on several data sets, learn from the storage, and tune it on a new one."""

import subprocess
import sys

from sklearn import datasets
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import cgrl

SPACE = {
    "svc__kernel": cgrl.Choice(["rbf", "sigmoid"]),
    "svc__C": cgrl.Float(1e-4, 1e4, log=True),
    "svc__gamma": cgrl.Float(1e-7, 1e2, log=True),
}


def tune(data, trials, **options):
    model = make_pipeline(StandardScaler(), SVC())
    search = cgrl.CGRLSearchCV(model, SPACE, n_iter=trials, cv=3, random_state=0, **options)
    return search.fit(*data).best_score_


for load in (datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer):
    tune(load(return_X_y=True), 30, storage="svm.db")  # each data set gets a study of its own

# The same as `cgrl train --runs svm.db`.
subprocess.run([sys.executable, "-m", "cgrl", "train", "--runs", "svm.db"], check=True)

digits = datasets.load_digits(return_X_y=True)
print(f"after 3 trials from cold: {tune(digits, 3, policy=None):.3f}")
print(f"with the policy: accuracy {tune(digits, 3, policy='logs/ppo/recorded_1'):.3f}")
