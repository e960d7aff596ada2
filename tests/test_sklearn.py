import contextlib
import pickle
from unittest import SkipTest

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RandomizedSearchCV,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

from cgrl import CGRLSearchCV, Float, InputError, read_runs
from support import distinct

X, Y = load_wine(return_X_y=True)
TREE = DecisionTreeClassifier(random_state=0)
DEPTHS = {"max_depth": stats.randint(1, 6), "max_features": stats.uniform(0.1, 0.9)}
# No search passes these.
LEFT_OUT = ("check_supervised_y_2d", "check_requires_y_none")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "search",
    [
        CGRLSearchCV(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, n_iter=2, random_state=0),
        CGRLSearchCV(LogisticRegression(), {"C": Float(0.1, 1)}, cv=2, n_iter=2, random_state=0),
    ],
    ids=["regressor", "classifier"],
)
def test_scikit_learns_estimator_checks(search, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    checks = list(estimator_checks_generator(search.set_params(error_score="raise")))
    assert len(checks) > 40
    for estimator, check in checks:
        # Some array API checks are for GPUs and their libraries.
        needs_gpu = (SkipTest,) if check.func.__name__.startswith("check_array_api") else ()
        # With a CUDA build of torch and no GPU, scikit-learn fails where it should skip.
        lacks_gpu = "cuda" in repr(check.keywords) and not torch.cuda.is_available()
        if check.func.__name__ not in LEFT_OUT and not lacks_gpu:
            with contextlib.suppress(*needs_gpu):
                check(estimator)


def test_it_has_the_results_and_defaults_of_the_search_that_it_replaces():
    ours, theirs = (
        kind(TREE, DEPTHS, n_iter=8, cv=3, random_state=0).fit(X, Y)
        for kind in (CGRLSearchCV, RandomizedSearchCV)
    )
    assert ours.get_params(deep=False) == theirs.get_params(deep=False) | {
        "policy": "auto",
        "storage": None,
        "study_name": None,
    }
    assert {k: len(v) for k, v in ours.cv_results_.items()} == dict.fromkeys(theirs.cv_results_, 8)
    assert ours.best_score_ == cross_val_score(ours.best_estimator_, X, Y, cv=3).mean()
    assert (pickle.loads(pickle.dumps(ours)).predict(X) == ours.predict(X)).all()
    assert clone(ours).set_params(n_jobs=2).fit(X, Y).best_params_ == ours.best_params_


def test_a_list_of_dicts_chooses_among_pipelines():
    pipeline = Pipeline([("scale", "passthrough"), ("model", SVC())])
    branches = [
        {"model": [TREE], "model__max_depth": [1]},
        {"scale": [StandardScaler()], "model__C": stats.loguniform(1e-3, 1e3)},
        {},
    ]
    search = CGRLSearchCV(pipeline, branches, n_iter=12, cv=3, random_state=0).fit(X, Y)
    assert {frozenset(p) for p in search.cv_results_["params"]} == set(map(frozenset, branches))
    assert search.best_score_ > 0.97


@pytest.mark.parametrize(("refit", "expected"), [("up", 5), ("down", 1), (False, 5)])
def test_with_several_metrics_it_follows_refit_or_else_the_first(refit, expected):
    def scoring(estimator, x, y):
        return {"up": estimator.alpha, "down": -estimator.alpha}

    search = CGRLSearchCV(Ridge(), {"alpha": Float(1, 5)}, scoring=scoring, refit=refit, cv=2)
    alphas = search.set_params(n_iter=12, random_state=0).fit(X, Y).cv_results_["mean_test_up"]
    assert expected in alphas
    assert abs(np.median(alphas[5:]) - expected) < 2


@pytest.mark.filterwarnings("ignore:One or more of the")
@pytest.mark.parametrize("error_score", [np.nan, 0.0])
@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1_macro"]])
def test_failed_candidates_keep_their_rows_and_are_steered_away_from(error_score, scoring):
    search = CGRLSearchCV(
        TREE,
        {"max_features": Float(0.1, 2.1)},  # over 1 is invalid, and the middle comes first
        n_iter=30,
        cv=2,
        scoring=scoring,
        refit="accuracy" if scoring else True,
        error_score=error_score,
        return_train_score=True,
        random_state=0,
    )
    with pytest.warns(FitFailedWarning, match="max_features"):
        results = search.fit(X, Y).cv_results_
    failed = results["param_max_features"].data > 1
    scores = results["mean_test_accuracy" if scoring else "mean_test_score"]
    assert failed[0]
    assert failed[15:].sum() < 5
    np.testing.assert_array_equal(scores[failed], error_score)
    assert (scores[~failed] > 0.5).all()
    assert search.best_params_["max_features"] <= 1


def test_errors_are_raised_if_asked_for_or_if_every_fit_fails():
    search = CGRLSearchCV(TREE, {"max_features": Float(2.1, 2.9)}, n_iter=3, cv=2)
    with pytest.raises(ValueError, match="All the 6 fits failed"):
        search.fit(X, Y)
    with pytest.raises(ValueError, match=r"^The 'max_features' parameter"):
        search.set_params(error_score="raise").fit(X, Y)


def test_candidates_share_their_folds_though_the_splitter_shuffles():
    unused = {"verbose": [False, 0]}
    search = CGRLSearchCV(SVC(), unused, n_iter=2, cv=KFold(3, shuffle=True)).fit(X, Y)
    assert all(len(set(search.cv_results_[f"split{i}_test_score"])) == 1 for i in range(3))


def test_groups_and_fit_parameters_arrive():
    search = CGRLSearchCV(TREE, DEPTHS, n_iter=2, cv=GroupKFold(3))
    assert search.fit(X, Y, groups=Y).best_score_ == 0
    search.set_params(cv=3).fit(X, Y, sample_weight=(Y == 2).astype(float))
    assert set(search.predict(X)) == {2}


def test_more_workers_than_folds_evaluate_several_candidates_at_once():
    search = CGRLSearchCV(TREE, DEPTHS, n_iter=5, cv=ShuffleSplit(1))
    assert len(search.set_params(n_jobs=2).fit(X, Y).cv_results_["params"]) == 5


class Counted(SVC):
    """Counts its fits, fails for a large C, and is interrupted on request."""

    fits, interrupt_at = 0, None

    def fit(self, x, y):
        Counted.fits += 1
        if Counted.fits == Counted.interrupt_at:
            raise KeyboardInterrupt
        if self.C > 30:
            raise ValueError("too large")
        return super().fit(x, y)


@pytest.mark.filterwarnings("ignore")
def test_an_interrupted_search_resumes_and_other_data_gets_a_study_of_its_own(tmp_path):
    x, y = load_iris(return_X_y=True)
    space = {"C": stats.loguniform(0.01, 1000), "class_weight": [None, {0: 2}]}
    options = {"cv": 2, "scoring": ["accuracy", "f1_macro"], "refit": "accuracy", "random_state": 0}
    options |= {"n_iter": 12, "storage": tmp_path / "runs.db", "study_name": "mine"}
    Counted.fits, Counted.interrupt_at = 0, 2 * 7 + 2
    with pytest.raises(KeyboardInterrupt):
        CGRLSearchCV(Counted(), space, **options).fit(x, y)
    Counted.fits, Counted.interrupt_at = 0, None
    resumed = CGRLSearchCV(Counted(), space, **options).fit(x.copy(), y.copy())
    assert Counted.fits == 2 * 5 + 1
    scores = resumed.cv_results_["mean_test_accuracy"]
    assert distinct(resumed.cv_results_["params"]) == 12
    assert np.isnan(scores).any()
    for params, score in zip(resumed.cv_results_["params"], scores, strict=True):
        assert params["C"] > 30 or score == cross_val_score(SVC(**params), x, y, cv=2).mean()

    again = CGRLSearchCV(Counted(), space, **options).fit(x, y)
    np.testing.assert_equal(again.cv_results_["mean_test_accuracy"], scores)
    assert again.best_params_ == resumed.best_params_
    assert x.tobytes() not in pickle.dumps(again)

    for part, change, data in [
        ("data", {}, x[:, :2]),
        ("folds", {"cv": 3}, x),
        ("estimator", {"estimator__gamma": 0.5}, x),
        ("scoring", {"refit": "f1_macro"}, x),
    ]:
        with pytest.raises(InputError, match=f"in its {part}"):
            clone(again).set_params(**change).fit(data, y)
    unnamed = clone(again).set_params(study_name=None).fit(x[:, :2], y)
    assert set(read_runs(tmp_path / "runs.db").names) == {"mine", unnamed.study_name_}


@pytest.mark.filterwarnings("ignore")
def test_a_password_is_not_shown_and_not_saved_with_a_fitted_search(tmp_path):
    url = f"sqlite:///{tmp_path}/runs.db?password=hunter2"
    pipeline = Pipeline([("search", CGRLSearchCV(TREE, DEPTHS, n_iter=2, cv=2, storage=url))])
    assert pickle.loads(pickle.dumps(clone(pipeline)))[0].storage == url
    pipeline.fit(X, Y)
    assert "hunter2" not in repr(pipeline) + pipeline._repr_html_() + repr(pipeline.get_params())
    assert b"hunter2" not in pickle.dumps(pipeline)
