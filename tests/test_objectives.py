"""Several objectives, and limits."""

import math
import pickle

import moocore
import numpy as np
import optuna
import pytest

import cgrl
from cgrl_env.search.hypervolume import _cells, _log_dominated

SPACE = dict.fromkeys("xyz", cgrl.Float(0, 1))
QUIET = {"seed": 0, "progress": False}


def trade_off(config):
    """The front has y = 0.3 and z = 0.6, and its hypervolume below (1, 1) is 2/3."""
    x, y, z = config.values()
    return {"a": x, "b": 1 - x**0.5 + 3 * (y - 0.3) ** 2 + 3 * (z - 0.6) ** 2, "note": "kept"}


def volume(front):
    return moocore.hypervolume([[o.metrics["a"], o.metrics["b"]] for o in front], ref=[1, 1])


@pytest.mark.parametrize("objectives", [2, 3, 4, 6])
def test_the_rays_measure_the_gain_in_hypervolume(objectives):
    rng = np.random.default_rng(objectives)
    front = moocore.filter_dominated(rng.uniform(0.2, 0.9, (12, objectives)))
    reference, candidate = np.ones(objectives), np.full(objectives, 0.4)
    ideal, mean = front.min(axis=0), candidate[:, None]
    draws = mean.T + 0.1 * rng.normal(size=(300, objectives))
    volumes = [moocore.hypervolume([*front, draw], ref=reference) for draw in draws]
    gain = np.mean(volumes) - moocore.hypervolume(front, ref=reference)
    estimates = []
    for count in (2000, 4000):
        cells = _cells(front, ideal, reference, count, rng)
        levels = cells.losses.T.copy()
        estimates.append(_log_dominated(mean, np.full_like(mean, 0.1), levels, cells.volumes)[0])
    # Rays cover the positive part of a ball, whose volume is this share of the unit cube's.
    ball = math.pi ** (objectives / 2) / math.gamma(objectives / 2 + 1) / 2**objectives
    measured = np.exp(estimates) * ball * np.prod(reference - ideal)
    assert measured == pytest.approx(gain, rel=0.35)


def test_minimize_finds_the_front_and_keeps_other_metrics():
    result = cgrl.minimize(trade_off, SPACE, 50, objectives=["a", "b"], **QUIET)
    assert volume(result.front) > 0.62
    assert [outcome.metrics for outcome in result.front] == [
        trade_off(outcome.config) for outcome in result.front
    ]
    assert len(result.front) == len(result.study.best_trials)
    assert result.study.metric_names == ["a", "b"]
    with pytest.raises(cgrl.InputError, match=r"Choose among the .* in `front`"):
        _ = result.best_config


def test_units_and_directions_change_no_trial():
    def trials(objectives, report):
        optimizer = cgrl.Optimizer(SPACE, 20, 0, objectives=objectives)
        for _ in range(20):
            trial = optimizer.ask()
            optimizer.tell(trial, report(**trade_off(trial.config)))
        return [config for config, _ in pickle.loads(pickle.dumps(optimizer)).history]

    plain = trials(["a", "b"], lambda a, b, note: (a, b))
    other = trials({"p": "maximize", "q": "minimize"}, lambda a, b, note: [-a * 2**30, b / 2**20])
    assert plain == other


@pytest.mark.parametrize("count", [3, 4, 7])
def test_many_objectives_beat_random_points(count):
    corners = np.random.default_rng(count).uniform(0.3, 0.6, (count, 3))
    optimizer = cgrl.Optimizer(SPACE, 30, 0, objectives=list("abcdefg"[:count]))

    def losses(point):
        return ((corners - list(point)) ** 2).sum(axis=1)

    for _ in range(30):
        trial = optimizer.ask()
        optimizer.tell(trial, losses(trial.config.values()))
    ours = [values for _, values in optimizer.history]
    random = list(map(losses, np.random.default_rng(0).random((60, 3))))
    assert moocore.hypervolume(ours, ref=0.3) > moocore.hypervolume(random, ref=0.3)


def limited(config):
    x, y, z = config.values()
    return {"loss": (x - 0.1) ** 2 + (y - 0.1) ** 2 + (z - 0.5) ** 2, "recall": x + y}


@pytest.mark.parametrize(("bound", "optimum"), [(1.0, 0.32), (1.9, 1.445)])
def test_the_best_meets_a_limit_that_few_points_do(bound, optimum):
    limits = [f"recall >= {bound}"]
    result = cgrl.minimize(limited, SPACE, 40, objectives="loss", limits=limits, **QUIET)
    assert result.best_metrics["recall"] >= bound
    assert optimum <= result.best_value < optimum + 0.02
    assert result.study.best_value == result.best_value


def test_with_no_feasible_trial_the_error_says_how_near_one_came():
    with pytest.raises(cgrl.InputError, match=r"misses recall >= 3 by 1\b") as caught:
        cgrl.minimize(limited, SPACE, 20, objectives="loss", limits=["recall>=3"], **QUIET)
    assert len(caught.value.study.trials) == 20


def test_the_sampler_follows_directions_and_constraints():
    def objective(trial):
        metrics = trade_off({name: trial.suggest_float(name, 0, 1) for name in "xyz"})
        trial.set_constraint("small", metrics["a"] - 0.25)
        if trial.number % 7 == 3:
            raise optuna.TrialPruned
        return metrics["a"], -metrics["b"]

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=cgrl.CGRLSampler(0))
    study.optimize(objective, 50)
    front = [[a, -b] for a, b in (trial.values for trial in study.best_trials)]
    assert moocore.hypervolume(front, ref=[1, 1]) > 0.9 * (1 / 12 + 3 / 8)  # of the whole front
    assert sum(trial.params["x"] <= 0.25 for trial in study.trials[10:]) > 25


@pytest.mark.parametrize(
    ("returned", "options", "message"),
    [
        ((1, 2, 3), {}, "2 values, for a, b, and gave 3"),
        (1.0, {}, "2 values, for a, b, and gave 1"),
        ({"a": 1}, {}, "'b' is missing"),
        ({"a": 1, "b": "2"}, {}, "'b' must be one number"),
        ({"a": 1, "b": 2}, {"limits": ["c <= 1"]}, "'c' is missing"),
        ({"a": 1}, {"objectives": None}, "Say which to optimise"),
        (0, {"limits": ["c < 1"]}, "A limit reads as"),
        (0, {"objectives": None, "limits": ["c <= 1"]}, "name the metric"),
        (0, {"objectives": ["a", "a"]}, "distinct"),
        (0, {"objectives": {"a": "max"}}, "Did you mean 'maximize'"),
        (0, {"noisy": True}, "one objective"),
    ],
)
def test_bad_input_is_named(returned, options, message):
    with pytest.raises(cgrl.InputError, match=message):
        cgrl.minimize(lambda _: returned, SPACE, 3, **{"objectives": ["a", "b"]} | options | QUIET)


def test_a_nan_in_any_objective_fails_the_trial():
    def objective(config):
        return trade_off(config) | ({"b": math.nan} if config["x"] > 0.5 else {})

    result = cgrl.minimize(objective, SPACE, 25, objectives=["a", "b"], **QUIET)
    failed = [trial.state.name == "FAIL" for trial in result.study.trials]
    assert any(failed)
    assert failed == [trial.params["x"] > 0.5 for trial in result.study.trials]


def test_workers_resume_a_front_and_a_changed_goal_is_refused(tmp_path):
    stored = {"storage": tmp_path / "runs.db", "study_name": "front", **QUIET}
    goal = {"objectives": ["a", "b"], "limits": ["a <= 0.9"]}
    first = cgrl.minimize(trade_off, SPACE, 12, **goal, **stored)
    later = cgrl.minimize(trade_off, SPACE, 30, n_jobs=3, **goal, **stored)
    assert volume(later.front) > volume(first.front)
    assert cgrl.Result.of(later.study).front == later.front
    for change, message in [
        ({"objectives": {"a": "minimize", "b": "maximize"}}, "minimize b, not to .* maximize b"),
        ({"objectives": ["b", "a"]}, "not to minimize b and minimize a"),
        ({"limits": ["a <= 0.5"]}, "under a <= 0.9, not under a <= 0.5"),
    ]:
        with pytest.raises(cgrl.InputError, match=message):
            cgrl.minimize(trade_off, SPACE, 31, **goal | change, **stored)


@pytest.mark.parametrize(
    "goal", [{"objectives": ["a", "b"]}, {"objectives": "b", "limits": ["a <= 0.5"]}]
)
def test_trials_far_from_the_front_are_stopped(goal):
    def objective(config):
        metrics = trade_off(config)
        for step in range(1, 21):
            yield metrics | {"b": metrics["b"] + 1 / step - 1 / 20}

    result = cgrl.minimize(objective, SPACE, 40, **goal, **QUIET)
    assert sum(trial.state.name == "PRUNED" for trial in result.study.trials) >= 3
    assert all(o.metrics == pytest.approx(trade_off(o.config)) for o in result.front)
    assert volume(result.front) > (0.6 if "limits" not in goal else 0.33)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_the_front_is_right_whatever_the_values(seed):
    rng = np.random.default_rng(seed)
    pools = [[0.0], [0.0, 1.0], [-1e150, 1e-300, 3.0, 1e150], [*rng.normal(size=9), math.nan]]
    own = {name: pools[rng.integers(4)] for name in "abc"}
    names, limits = ["a", "b", "c"][: 1 + seed % 3], ["c <= 0.5"] * (seed % 2)
    space = SPACE if seed < 6 else {"n": cgrl.Int(1, 9), "kind": ["p", "q", "r"]}
    surrogate = ["blend", "blend", "forest", "none"][seed % 4]
    options = {"objectives": names, "limits": limits, "cost_budget": 20, "surrogate": surrogate}
    optimizer, told = cgrl.Optimizer(space, seed=seed, **options), []
    for _ in range(8):
        for trial in [optimizer.ask() for _ in range(3)]:
            told.append({name: rng.choice(pool) for name, pool in own.items()})
            optimizer.tell(trial, told[-1], cost=rng.choice([0, 1, 1e-9]))
    rows = [tuple(m[name] for name in names) for m in told if not limits or m["c"] <= 0.5]
    rows = [row for row in rows if np.isfinite(row).all()]
    best = {row for row in rows if not any(o != row and np.less_equal(o, row).all() for o in rows)}
    assert {tuple(o.metrics[name] for name in names) for o in optimizer.front} == best


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_constraints_may_be_infinite_or_come_and_go():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("always", math.inf if x < 0.3 else -math.inf if x > 0.9 else 0.5 - x)
        if trial.number % 3 == 2:
            trial.set_constraint("sometimes", -1)
        return x

    study = optuna.create_study(sampler=cgrl.CGRLSampler(0))
    study.optimize(objective, 30)
    assert 0.5 <= study.best_value < 0.53


def test_a_region_that_fails_is_left_alone():
    optimizer = cgrl.Optimizer(SPACE, 50, 0, objectives=["a", "b"])
    for _ in range(50):
        trial = optimizer.ask()
        optimizer.tell(trial, None if trial.config["x"] > 0.6 else trade_off(trial.config))
    assert sum(values[0] == math.inf for _, values in optimizer.history) < 15
    assert volume(optimizer.front) > 0.58
