"""Budgets in cost, and objectives that may be stopped."""

import math
import time

import numpy as np
import optuna
import pytest

import cgrl

SPACE = {"size": cgrl.Float(1, 1000, log=True), "x": cgrl.Float(0, 1), "y": cgrl.Float(0, 1)}
QUIET = {"seed": 0, "progress": False}


def loss(config):
    return (config["x"] - 0.3) ** 2 + (config["y"] - 0.7) ** 2 + 0.01 / config["size"]


def spend(seed, unit=1.0, **options):
    optimizer, sizes = cgrl.Optimizer(SPACE, seed=seed, **options), []
    while sum(sizes) < 1500 and len(sizes) < 60:
        trial = optimizer.ask()
        sizes.append(trial.config["size"])
        optimizer.tell(trial, loss(trial.config), cost=unit * sizes[-1])
    return optimizer, sizes


def test_a_cost_budget_buys_more_trials_and_a_better_loss():
    aware, blind = ([spend(s, **o) for s in range(5)] for o in ({"cost_budget": 1500}, {}))
    assert np.mean([len(s) for _, s in aware]) > 1.5 * np.mean([len(s) for _, s in blind])
    assert np.mean([o.best_value for o, _ in aware]) < np.mean([o.best_value for o, _ in blind])
    assert max(sum(sizes) for _, sizes in aware) < 1.1 * 1500


def test_costs_change_nothing_without_a_budget_that_binds():
    plain = spend(0, budget=60)[1]
    assert spend(0, unit=7.0, budget=60)[1] == plain
    assert spend(0, budget=60, cost_budget=1e12)[1] == plain


def test_the_prior_makes_the_first_trials_cheap():
    space = {
        "n_estimators": cgrl.Int(8, 1024, log=True),
        "num_leaves": cgrl.Int(4, 256, log=True),
        "learning_rate": cgrl.Float(0.01, 1, log=True),
    }

    def rounds(**options):
        optimizer = cgrl.Optimizer(space, seed=0, **options)
        return sum(optimizer.ask().config["n_estimators"] for _ in range(3))

    assert rounds(cost_budget=10) < rounds() / 2


@pytest.mark.parametrize("cost", [-1, math.nan, math.inf, "3", None])
def test_a_bad_cost_leaves_the_trial_pending(cost):
    optimizer = cgrl.Optimizer(SPACE, cost_budget=1)
    trial = optimizer.ask()
    with pytest.raises(cgrl.InputError, match="cost"):
        optimizer.tell(trial, 1.0, cost=cost)
    optimizer.tell(trial, 1.0, cost=5)
    assert optimizer.cost_left == 0
    for _ in range(8):  # past the budget, and with trials that cost nothing
        trial = optimizer.ask()
        optimizer.tell(trial, loss(trial.config), cost=0)
    assert len({repr(config) for config, _ in optimizer.history}) == 9


def test_a_timeout_alone_runs_until_the_time_is_spent(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def objective(config):
        now[0] += 1
        return loss(config)

    result = cgrl.minimize(objective, SPACE, timeout=120, **QUIET)
    assert (result.stop_reason, len(result.study.trials)) == ("timeout", 120)


def test_the_sampler_learns_what_trials_take():
    def mean_size(**options):
        def objective(trial):
            config = {name: trial.suggest_float(name, 0, 1) for name in "xy"}
            config["size"] = trial.suggest_float("size", 1, 1000, log=True)
            time.sleep(config["size"] / 5000)
            return loss(config)

        study = optuna.create_study(sampler=cgrl.CGRLSampler(0, **options))
        study.optimize(objective, 14)
        return np.mean([trial.params["size"] for trial in study.trials[5:]])

    assert mean_size(cost_budget=1.0) < mean_size()


def curve(config, closed=None):
    try:
        for step in range(1, 21):
            yield loss(config) * (1 + 1 / step)
    finally:
        if closed is not None:
            closed.append(step)


@pytest.mark.parametrize("pruner", ["auto", optuna.pruners.MedianPruner(), None])
def test_an_objective_that_yields_is_stopped_and_the_best_has_finished(pruner):
    closed = []
    result = cgrl.minimize(lambda c: curve(c, closed), SPACE, 30, pruner=pruner, **QUIET)
    assert closed == [trial.last_step for trial in result.study.trials]
    assert (min(closed) < 20) == (pruner is not None)
    assert result.best_value == pytest.approx(1.05 * loss(result.best_config))
    assert result.best_value < 0.01


def test_a_generator_may_name_its_steps_and_return_its_value():
    def objective(config):
        yield {"step": 100, "loss": 3.0}
        yield {"step": 250.0, "loss": 2.0}
        return {"loss": 1.0, "size": np.float32(4)}

    result = cgrl.minimize(objective, SPACE, 1, objectives="loss", **QUIET)
    assert result.study.trials[0].intermediate_values == {100: 3.0, 250: 2.0}
    assert result.best_metrics == {"loss": 1.0, "size": 4.0}


def test_catch_covers_a_generators_later_steps():
    def objective(config):
        yield 1.0
        yield loss(config) if config["x"] < 0.6 else 1 / 0

    result = cgrl.minimize(objective, SPACE, 10, catch=ZeroDivisionError, pruner=None, **QUIET)
    assert {trial.state.name for trial in result.study.trials} == {"COMPLETE", "FAIL"}
