"""Inputs that break other tuners, through every interface that can express them."""

import math
import warnings

import numpy as np
import optuna
import pytest
import torch
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

import cgrl
from cgrl import Choice, Float, InputError, Int
from cgrl.running.result import AllTrialsFailed
from cgrl.running.study.distributions import suggest_config
from cgrl.spaces import as_space
from support import distinct

# Each driver runs `objective` on a space for a budget, and returns the best configuration.


def with_optimizer(objective, space, budget, **options):
    optimizer = cgrl.Optimizer(space, budget, seed=0, **options)
    for _ in range(budget):
        trial = optimizer.ask()
        optimizer.tell(trial, objective(trial.config))
    return optimizer.best_config


def with_minimize(objective, space, budget, **options):
    return cgrl.minimize(objective, space, budget, seed=0, progress=False, **options).best_config


def with_sampler(objective, space, budget, **options):
    space, told = as_space(space), []

    def define_by_run(trial):
        config = suggest_config(trial, space)
        told.append((objective(config), config))
        return told[-1][0]

    sampler = cgrl.CGRLSampler(seed=0, **options)
    optuna.create_study(sampler=sampler).optimize(define_by_run, budget)
    return best_of(told)


class Scored(BaseEstimator):
    """An estimator whose score is minus an objective of whatever parameters it is given."""

    objective = None

    def set_params(self, **config):
        self.config_ = config
        return self

    def fit(self, x, y=None):
        return self

    def score(self, x, y=None):
        loss = Scored.objective(self.config_)
        return -loss if math.isfinite(loss) else math.nan


def with_search_cv(objective, space, budget, **options):
    Scored.objective = objective
    search = cgrl.CGRLSearchCV(
        Scored(), space, n_iter=budget, cv=[([0], [1])], random_state=0, **options
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One or more of the test scores|The space has only")
        return search.fit(np.zeros((2, 1))).best_params_


def with_ray(objective, space, budget, **options):
    pytest.importorskip("ray.tune")
    from cgrl.integrations.ray import CGRLSearcher

    searcher, told = CGRLSearcher(space, seed=0, **options), []
    searcher.set_search_properties("loss", "min", {}, num_samples=budget)
    for name in map(str, range(budget)):
        config = searcher.suggest(name)
        if config != searcher.FINISHED:
            told.append((objective(config), config))
            searcher.on_trial_complete(name, {"loss": told[-1][0], "training_iteration": 1})
    return best_of(told)


def best_of(told):
    return min((pair for pair in told if math.isfinite(pair[0])), key=lambda pair: pair[0])[1]


@pytest.fixture(params=[with_optimizer, with_minimize, with_sampler, with_search_cv, with_ray])
def tune(request):
    """Returns the best configuration, and all that were evaluated."""

    def run(objective, space, budget, **options):
        seen = []

        def recording(config):
            seen.append(config)
            return objective(config)

        return request.param(recording, space, budget, **options), seen

    run.driver = request.param
    return run


UNIT = {"x": Float(0, 1)}
PLANE = {"x": Float(0, 1), "y": Float(0, 1)}


def bowl(config):
    return (config["x"] - 0.3) ** 2 + (config["y"] - 0.8) ** 2


@pytest.mark.parametrize("failure", [math.nan, math.inf, -math.inf])
def test_failures_are_steered_away_from_and_never_the_best(tune, failure):
    best, seen = tune(lambda c: failure if c["x"] > 0.7 else (c["x"] - 0.7) ** 2, UNIT, 60)
    assert sum(config["x"] > 0.7 for config in seen[30:]) < 10
    assert 0.68 <= best["x"] <= 0.7


def test_a_failed_first_trial_does_not_hide_the_best(tune):
    values = iter([math.nan, 3.0, 1.0, 2.0])
    best, seen = tune(lambda _: next(values), UNIT, 4)
    assert best == seen[2]


def test_with_no_finite_value_there_is_an_error_and_the_trials_are_kept():
    with pytest.raises(AllTrialsFailed, match="None of the 12 trials") as caught:
        with_minimize(lambda _: math.nan, UNIT, 12)
    assert distinct(trial.params for trial in caught.value.study.trials) == 12
    with pytest.raises(InputError, match="None of the 12 trials"):
        with_optimizer(lambda _: None, UNIT, 12)


@pytest.mark.filterwarnings("error")
def test_a_constant_objective_gives_distinct_configurations_and_no_warning(tune):
    assert distinct(tune(lambda _: 1.0, PLANE, 40)[1]) == 40


@pytest.mark.parametrize(
    "distort",
    [
        lambda loss, _: loss * 1e-12,
        lambda loss, _: (1 + loss) * 1e12,
        lambda loss, _: loss - 50,
        lambda loss, _: (loss - 0.6) * 1.7e308,
        lambda loss, call: 1e30 if call == 2 else loss,
    ],
    ids=["tiny", "huge", "negative", "near overflow", "outlier"],
)
def test_odd_magnitudes_are_searched_as_well_as_ordinary_ones(tune, distort):
    calls = iter(range(100))
    assert bowl(tune(lambda c: distort(bowl(c), next(calls)), PLANE, 40)[0]) < 1e-3


@pytest.mark.parametrize("driver", [with_optimizer, with_minimize, with_ray])
def test_what_counts_as_a_number(driver):
    for wrap in (np.float32, np.array, lambda x: torch.tensor(x, requires_grad=True)):
        with warnings.catch_warnings(action="ignore"):
            assert driver(lambda c, wrap=wrap: wrap(c["x"]), UNIT, 10)["x"] < 0.1
    for value in ("0.5", [0.5], np.array([0.5, 1.0]), np.array("a")):
        with pytest.raises(InputError, match="one number") as caught:
            driver(lambda _, value=value: value, UNIT, 3)
        assert repr(value) in str(caught.value)


def test_constants(tune):
    constants = {"a": Float(2.5, 2.5, log=True), "b": Int(3, 3), "c": ["only"]}
    fixed = {"a": 2.5, "b": 3, "c": "only"}
    assert tune(lambda _: 0.0, constants, 3)[0] == fixed
    best, _ = tune(lambda c: c["x"], constants | UNIT, 12)
    assert best == fixed | {"x": pytest.approx(0, abs=0.02)}


@pytest.mark.parametrize(
    "choices",
    [
        [True, 1],
        [None, "a", 0.5],
        [(64,), (64, 64)],
        [min, lambda: 0, lambda: 1],
        [1, 10],
        [0, 0.0],
    ],
    ids=["bool", "mixed", "tuples", "functions", "two items", "zeros"],
)
def test_the_objective_gets_the_very_object(tune, choices):
    same = repr if tune.driver is with_search_cv else id  # scikit-learn clones what it is given
    best, seen = tune(
        lambda c: float(same(c["c"]) != same(choices[1])), {"c": choices}, len(choices)
    )
    assert sorted(same(config["c"]) for config in seen) == sorted(map(same, choices))
    assert best["c"] is choices[1]


def test_estimators_as_choices(tune):
    choices = [SVC(), SVC(), SVC(C=3)]
    best, seen = tune(lambda config: -config["model"].C, {"model": choices}, 3)
    assert best["model"] is choices[2]
    assert len(seen) == 3


def test_values_are_plain_and_on_their_grids(tune):
    space = {
        "big": Int(9e8, 1.8e10, log=True),
        "odd": Int(0, 10, step=4),
        "grid": Float(0, 1, step=0.3),
        "rate": Float(1e-5, 0.1, log=True),
    }
    best, seen = tune(lambda c: -c["big"] / 1e10 - c["odd"] - c["grid"] - 9 * c["rate"], space, 40)
    assert all(type(c["big"]) is int and 9e8 <= c["big"] <= 1.8e10 for c in seen)
    assert {c["odd"] for c in seen} == {0, 4, 8}
    assert {c["grid"] for c in seen} <= {0, 0.3, 0.6, 0.9}
    assert best == {"big": 18_000_000_000, "odd": 8, "grid": 0.9, "rate": 0.1}


@pytest.mark.parametrize("budget", [25, 40])
def test_a_small_space_is_covered_before_anything_repeats(tune, budget):
    _, seen = tune(lambda c: c["a"] * c["b"], {"a": Int(1, 5), "b": [3, 1, 4, 2, 5]}, budget)
    assert distinct(seen[:25]) == 25
    assert len(seen) == (budget if tune.driver in (with_optimizer, with_sampler) else 25)


def test_a_child_of_an_inactive_parent_is_absent_and_makes_no_difference(tune):
    space = {
        "kind": ["a", "b", "c"],
        "sub": Choice(["u", "v"], when={"kind": ["a"]}),
        "n": Int(1, 4, when={"sub": ["u"]}),
    }
    _, seen = tune(lambda config: -len(config), space, 7)
    assert distinct(seen) == 7
    assert all(("n" in config) == (config.get("sub") == "u") for config in seen)


@pytest.mark.parametrize(
    "bad",
    [
        Float(2, 1),
        Float(0, 1, log=True),
        Int(1, 9, step=2, log=True),
        [],
        object,
        {"low": 0, "high": 1},
        Float(0, 1, when={"nobody": [1]}),
        Int(0, 1, when={"bad": [1]}),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(tune, bad):
    with pytest.raises(InputError, match="'bad'"):
        tune(lambda _: 0.0, UNIT | {"bad": bad}, 3)


@pytest.mark.parametrize("driver", [with_optimizer, with_minimize, with_search_cv, with_ray])
def test_a_forbidden_combination_is_never_tried(driver):
    space = cgrl.Space({"a": Int(1, 4), "b": Int(1, 4)}, [cgrl.Relation("a", ">=", "b")])
    seen = []
    driver(lambda config: seen.append(config) or 0.0, space, 9)
    assert distinct(seen) == 6
    assert all(config["a"] < config["b"] for config in seen)


@pytest.mark.parametrize("budget", [1, 2, 4])
def test_tiny_budgets(tune, budget):
    assert distinct(tune(bowl, PLANE, budget)[1]) == budget


def test_a_policy_fits_its_parameters_in_any_order(tune):
    trained = as_space({"x": Float(0, 1), "kind": ["a", "b", "c"]})
    opening = [{"x": 0.25, "kind": "a"}, {"x": 0.75, "kind": "c"}]
    policy = cgrl.Policy.from_points(trained, np.array([trained.encode(c) for c in opening]))
    _, seen = tune(lambda c: c["x"], {"kind": ["c", "a", "b"]} | UNIT, 8, policy=policy)
    assert seen[:2] == opening


@pytest.mark.parametrize(
    ("space", "named"),
    [(UNIT, "y"), (PLANE | {"z": [1, 2]}, "z"), (PLANE | {"y": Float(0, 2)}, "y")],
)
def test_a_policy_for_another_space_names_what_differs(tune, space, named):
    policy = cgrl.Policy.from_points(as_space(PLANE), np.zeros((1, 2)))
    with pytest.raises(InputError, match=f"another space.*'{named}'"):
        tune(lambda _: 0.0, space, 3, policy=policy)
