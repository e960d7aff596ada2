"""The preset `paper` gives the trajectories that are pinned in `data/trajectories.json`."""

import json
from collections import deque

import gymnasium as gym
import numpy as np
import optuna
import pytest

import cgrl
from cgrl.running.study.distributions import suggest_config
from cgrl_env.tasks import make_task
from support import ROOT

PINNED = ROOT / "tests/data/trajectories.json"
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
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RUNS)
def test_a_trajectory_is_as_pinned(name):
    expected = json.loads(PINNED.read_bytes())[name]
    assert RUNS[name]() == pytest.approx(expected, rel=1e-6, nan_ok=True)
