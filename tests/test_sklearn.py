import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import SkipTest

import numpy as np
import optuna
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine, make_classification
from sklearn.ensemble import RandomForestClassifier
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
from support import code_of, distinct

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
        "objectives": None,
        "resource": None,
        "min_resources": "auto",
        "max_resources": "auto",
        "factor": 3,
        "aggressive_elimination": False,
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
    assert len(pickle.loads(pickle.dumps(pipeline))[0].study_.trials) == 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("storage", [None, "runs.db"])
def test_the_study_is_kept_without_the_data_that_an_error_quotes(storage, tmp_path):
    scoring = ["f1_macro", "accuracy"]
    search = CGRLSearchCV(Quoting(), {"C": Float(1, 100)}, n_iter=6, cv=2, random_state=0)
    search.set_params(storage=storage and tmp_path / storage, scoring=scoring, refit="accuracy")
    saved = pickle.dumps(search.fit(X, Y))
    study = pickle.loads(saved).study_
    assert b"the first row is" not in saved
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "FAIL"}
    assert (study.best_params, study.best_value) == (search.best_params_, search.best_score_)
    assert set(study.best_trial.user_attrs["metrics"]) == {*scoring, "fit_time", "score_time"}


class Quoting(SVC):
    def fit(self, x, y):
        if self.C > 30:
            raise ValueError(f"the first row is {x[0]}")
        return super().fit(x, y)


def trade_off(estimator, x, y):
    """The front is where `tol` is least, and `alpha` is at most 3."""
    return {
        "up": -abs(estimator.alpha - 3) - estimator.tol,
        "down": -estimator.alpha - estimator.tol,
    }


@pytest.mark.parametrize("resource", [None, "n_samples"])
def test_refit_picks_from_the_front_of_several_metrics(resource):
    def nearest_to_two(results):
        return np.where(results["on_front"], abs(results["param_alpha"] - 2), np.inf).argmin()

    space = {"alpha": Float(1, 9), "tol": Float(0, 1)}
    search = CGRLSearchCV(Ridge(), space, n_iter=30, cv=2, scoring=trade_off, refit=nearest_to_two)
    search.set_params(objectives=["up", "down"], resource=resource, random_state=0)
    search.set_params(storage=optuna.storages.InMemoryStorage(), study_name="front").fit(X, Y)
    table = pd.DataFrame(search.cv_results_)
    scores = table[["mean_test_up", "mean_test_down"]].to_numpy()
    beaten = ((scores[:, None] <= scores).all(2) & (scores[:, None] < scores).any(2)).any(1)
    assert table.on_front.tolist() == (~beaten).tolist()
    assert table.on_front.sum() == len(search.study_.best_trials) >= 8
    assert search.best_params_ == pytest.approx({"alpha": 2, "tol": 0}, abs=0.25)
    with pytest.raises(InputError, match="maximize up and maximize down, not to minimize up"):
        search.set_params(objectives={"up": "minimize", "down": "maximize"}).fit(X, Y)


def test_a_time_is_an_objective_to_minimise_and_a_misspelt_one_is_named():
    search = CGRLSearchCV(TREE, DEPTHS, n_iter=5, cv=2, objectives=["score", "fit_time"]).fit(X, Y)
    results = search.cv_results_
    assert results["on_front"][[results["mean_fit_time"].argmin(), search.best_index_]].all()
    assert search.best_score_ == results["mean_test_score"].max()
    with pytest.raises(InputError, match="Did you mean 'fit_time'"):
        search.set_params(objectives=["score", "fit_tim"]).fit(X, Y)


class Watched(DecisionTreeClassifier):
    """Notes the labels of each fit, and is interrupted on request."""

    seen, interrupt_at = [], None

    def fit(self, x, y, sample_weight=None):
        Watched.seen.append(y)
        if len(Watched.seen) == Watched.interrupt_at:
            raise KeyboardInterrupt
        assert sample_weight is None or len(sample_weight) == len(y)
        return super().fit(x, y, sample_weight)


@pytest.fixture
def halving():
    Watched.seen, Watched.interrupt_at = [], None
    options = {"n_iter": 9, "cv": 3, "resource": "n_samples", "random_state": 0}
    return CGRLSearchCV(Watched(random_state=0), DEPTHS, min_resources="exhaust", **options)


def test_early_rounds_have_few_rows_and_folds_and_the_winner_has_all(halving):
    x, y = make_classification(9_000, 4, random_state=0)
    y[:3] = 2  # a class that a random share would miss
    halving.fit(x, y, sample_weight=np.ones(len(y)))
    sizes = [*[667] * 9, *[2_000] * 3, *[6_000] * 3, 9_000]
    assert list(map(len, Watched.seen)) == pytest.approx(sizes, abs=3)
    assert all(2 in labels for labels in Watched.seen)
    assert (halving.n_candidates_, halving.n_resources_) == ([9, 3, 1], [1_000, 3_000, 9_000])
    table = pd.DataFrame(halving.all_cv_results_)
    assert table.n_splits.tolist() == [1] * 12 + [3]
    for earlier, count in [(0, 3), (1, 1)]:
        best = table[table.iter == earlier].nlargest(count, "mean_test_score")
        assert set(best.param_max_features) == set(table[table.iter > earlier].param_max_features)
    assert halving.cv_results_["n_resources"].tolist() == [9_000]
    assert halving.best_score_ == cross_val_score(halving.best_estimator_, x, y, cv=3).mean()
    assert halving.study_.best_params == halving.best_params_
    assert not hasattr(halving.set_params(resource=None).fit(X, Y), "all_cv_results_")


@pytest.mark.filterwarnings("ignore:The space has only")
@pytest.mark.parametrize(
    ("options", "candidates", "trees"),
    [
        ({}, [9, 1], [3, 9]),
        ({"min_resources": "smallest"}, [9, 3, 1], [1, 3, 9]),
        ({"min_resources": 3}, [9, 3], [3, 9]),
        ({"min_resources": 3, "aggressive_elimination": True}, [9, 1], [3, 9]),
        ({"min_resources": 9}, [9], [9]),
        ({"n_iter": 16, "factor": 2, "max_resources": 8}, [16, 2], [4, 8]),
        ({"n_iter": 4, "factor": 2, "min_resources": "exhaust"}, [4, 2, 1], [2, 4, 9]),
        ({"n_iter": 1}, [1], [9]),
        ({"n_iter": 6, "factor": 1.2, "min_resources": 1, "max_resources": 2}, [6, 2], [1, 2]),
        ({"param_distributions": {"max_depth": [1, 2]}}, [2, 1], [3, 9]),
    ],
)
def test_a_parameter_can_be_the_resource(options, candidates, trees):
    search = CGRLSearchCV(RandomForestClassifier(random_state=0), DEPTHS, n_iter=9, cv=2)
    search.set_params(**{"resource": "n_estimators", "max_resources": 9} | options).fit(X, Y)
    assert (search.n_candidates_, search.n_resources_) == (candidates, trees)
    assert (search.all_cv_results_["param_n_estimators"] == np.repeat(trees, candidates)).all()
    assert len(search.best_estimator_.estimators_) == trees[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resource": "trees"}, "nor a parameter of Watched"),
        ({"resource": "max_leaf_nodes"}, "as max_resources"),
        ({"resource": "max_depth", "max_resources": 5}, "leave it out of the space"),
        ({"max_resources": 500}, "more than the 178 rows"),
        ({"min_resources": 500}, "more than max_resources=178"),
        ({"factor": 1}, "'factor' parameter"),
        ({"param_distributions": {"max_features": Float(2.1, 3)}}, "All the 27 fits failed"),
    ],
)
def test_a_resource_that_cannot_work_is_explained(halving, options, message):
    with pytest.raises(ValueError, match=message):
        halving.set_params(**options).fit(X, Y)


@pytest.mark.filterwarnings("ignore")
def test_if_the_finalist_fails_on_all_the_rows_the_next_goes_on():
    def scoring(estimator, x, y):
        return np.nan if estimator.alpha == 3 and estimator.max_iter == 3 else estimator.alpha

    search = CGRLSearchCV(Ridge(), {"alpha": [1, 2, 3]}, n_iter=3, cv=2, scoring=scoring)
    search.set_params(resource="max_iter", max_resources=3).fit(X, Y)
    assert search.best_params_ == {"alpha": 2, "max_iter": 3}


@pytest.mark.parametrize("done", [4, 10])
def test_a_search_in_rounds_resumes_in_any_of_them(halving, done, tmp_path):
    halving.set_params(storage=tmp_path / "runs.db", study_name="mine", min_resources=20)
    Watched.interrupt_at = 3 * done + 2
    with pytest.raises(KeyboardInterrupt):
        halving.fit(X, Y)
    Watched.seen, Watched.interrupt_at = [], None
    best = halving.set_params(random_state=None).fit(X, Y).best_params_
    assert len(Watched.seen) == 3 * (13 - done) + 1
    assert halving.n_candidates_ == [9, 3, 1]
    assert halving.fit(X, Y).best_params_ == best
    assert len(Watched.seen) == 3 * (13 - done) + 1 + 2
    names = optuna.get_all_study_names(f"sqlite:///{tmp_path}/runs.db")
    assert sorted(names) == ["mine", "mine/n_samples=20", "mine/n_samples=60"]
    with pytest.raises(InputError, match="in its resource"):
        halving.set_params(max_resources=100).fit(X, Y)


def test_workers_share_the_rounds(halving, tmp_path):
    halving.set_params(storage=tmp_path / "runs.db", study_name="ours", min_resources=20)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: clone(halving).fit(X, Y), range(2))
    assert first.n_candidates_ == second.n_candidates_ == [9, 3, 1]
    assert first.best_params_ == second.best_params_


def test_the_code_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_of("docs/scikit-learn.md"), names)
    assert names["search"].best_estimator_
