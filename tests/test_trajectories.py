"""Seeded searches give the trajectories that are pinned in `data/trajectories.json`."""

import json
from collections import deque

import gymnasium as gym
import numpy as np
import optuna
import pytest
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import cgrl
from cgrl.running.study.distributions import suggest_config
from cgrl_env.tasks import make_task
from support import ROOT

PINNED = ROOT / "tests/data/trajectories.json"
POLICY = str(ROOT / "tests/data/version-1/run")
TASK = make_task("synthetic")


def loss(config):
    return float("nan") if config["dropout"] > 0.7 else TASK.loss("3", config)


def ask_and_tell(budget=40, pending=1, **options):
    optimizer = cgrl.Optimizer(TASK.space, budget, 0, **options)
    trials = deque(optimizer.ask() for _ in range(pending - 1))
    for step in range(budget):
        trials.append(optimizer.ask())
        trial = trials.pop() if step % 3 else trials.popleft()
        optimizer.tell(trial, loss(trial.config))
    return [value for _, value in optimizer.history]


def sampler(pending=1, **options):
    study = optuna.create_study(direction="maximize", sampler=cgrl.CGRLSampler(0, **options))
    running, losses = deque(), []
    for step in range(40):
        trial = study.ask()
        running.append((trial, loss(suggest_config(trial, TASK.space))))
        if len(running) == pending:
            trial, value = running.popleft()
            trial.report(-value - 1, 1)
            losses.append(value)
            pruned = {"state": optuna.trial.TrialState.PRUNED}
            study.tell(trial, **(pruned if step % 5 == 4 else {"values": -value}))
    return losses


def minimize(**options):
    study = cgrl.minimize(loss, TASK.space, 30, seed=0, progress=False, **options).study
    return [trial.value or float("inf") for trial in study.trials]


def search_cv():
    space = {"ccp_alpha": cgrl.Float(1e-3, 1, log=True), "max_features": cgrl.Float(0.1, 1)}
    model = DecisionTreeClassifier(random_state=0)
    search = cgrl.CGRLSearchCV(model, space, n_iter=12, cv=2, random_state=0)
    return list(search.fit(*load_iris(return_X_y=True)).cv_results_["param_ccp_alpha"])


def ray_searcher():
    pytest.importorskip("ray")
    from cgrl.integrations.ray import CGRLSearcher

    searcher, losses = CGRLSearcher(TASK.space, "score", "max", seed=0), []
    for name in map(str, range(30)):
        losses.append(loss(searcher.suggest(name)))
        results = [{"score": -losses[-1] - 1 / n, "training_iteration": n} for n in (1, 2, 3)]
        for result in results[: 1 if int(name) % 4 == 3 else 3]:
            searcher.on_trial_result(name, result)
        searcher.on_trial_complete(name, results[1 if int(name) % 4 == 3 else 2])
    return losses


def environment(**options):
    env, rng = gym.make("cgrl_env:cgrl/synthetic-v0", **options), np.random.default_rng(0)
    env.reset(seed=0)
    steps = [env.step(rng.random(8, np.float32)) for _ in range(50)]
    return [float(observation.sum()) + reward for observation, reward, *_ in steps]


RUNS = {
    "paper": lambda: ask_and_tell(preset="paper"),
    "paper, pending": lambda: ask_and_tell(preset="paper", pending=4),
    "paper, sampler": lambda: sampler(preset="paper"),
    "paper, environment": lambda: environment(preset="paper"),
    "cold": lambda: ask_and_tell(120),
    "cold, pending": lambda: ask_and_tell(pending=4),
    "no surrogate": lambda: ask_and_tell(surrogate="none"),
    "policy": lambda: ask_and_tell(80, policy=POLICY),
    "policy, pending": lambda: ask_and_tell(pending=4, policy=POLICY),
    "sampler": sampler,
    "sampler, pending": lambda: sampler(pending=3),
    "sampler, policy": lambda: sampler(pending=2, policy=POLICY),
    "minimize": minimize,
    "minimize, policy": lambda: minimize(policy=POLICY),
    "scikit-learn": search_cv,
    "ray": ray_searcher,
    "environment": environment,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RUNS)
def test_a_trajectory_is_as_pinned(name):
    expected = json.loads(PINNED.read_bytes())[name]
    assert RUNS[name]() == pytest.approx(expected, rel=1e-6, nan_ok=True)
