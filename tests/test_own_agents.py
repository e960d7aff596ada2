"""A researcher's own model or function as the policy."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO, SAC

import cgrl
from cgrl.cli import main
from cgrl_env.env import Steered
from support import cube

BUDGET = 14
CORNER = "import numpy as np\ndef corner(observation):\n    return np.ones(8)\nnumber = 3\n"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(version, **options):
    return gym.make(f"cgrl_env:cgrl/synthetic-v{version}", budget=BUDGET, **options)


def rescaled(env):
    return gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))


def stirred(model):
    """A new network's actions hardly depend on the observation."""
    for weights in model.policy.parameters():
        weights.data += 0.2 * weights.data.new(weights.shape).normal_()
    return model


def evaluate(*policies):
    options = ["--methods", "cgrl", "--budget", "3", "--seeds", "1", "-j", "1"]
    return main(["evaluate", "--env", "synthetic", "--policy", *policies, *options])


@pytest.mark.parametrize(
    ("algorithm", "network", "version", "wrap"),
    [
        (PPO, "MlpPolicy", 0, gym.Wrapper),
        (PPO, "MlpPolicy", 1, gym.Wrapper),
        (SAC, "MlpPolicy", 1, rescaled),
        (PPO, "MlpPolicy", 1, Steered),
        (RecurrentPPO, "MlpLstmPolicy", 1, gym.Wrapper),
    ],
)
def test_a_model_tunes_as_it_plays_its_environment(algorithm, network, version, wrap):
    settings = {} if version else {"initial_design": 4}
    env = wrap(make(version, instance=70, **settings))
    model, plain = stirred(algorithm(network, env, seed=0)), env.unwrapped
    observation, state = env.reset(seed=5)[0], None
    for _ in range(BUDGET):
        action, state = model.predict(observation, state, deterministic=True)
        observation = env.step(action)[0]

    model.save("model.zip")
    model = algorithm.load("model.zip")
    policy = [model, plain.experience] if version else model
    optimizer = cgrl.Optimizer(plain.task.space, BUDGET, 5, policy, **settings)
    for step, played in enumerate(plain.search.trials.ended):
        if step == 2:  # a recurrent model's memory has to survive this
            optimizer = pickle.loads(pickle.dumps(optimizer))
        trial = optimizer.ask()
        assert trial.point == pytest.approx(played.point, abs=1e-5)
        optimizer.tell(trial, played.value)


def test_a_function_guides_minimize_and_the_sampler():
    import optuna

    def policy(observation):
        return np.array([0.25, 0.75])

    def objective(trial):
        return trial.suggest_float("x0", 0, 1) + trial.suggest_float("x1", 0, 1)

    result = cgrl.minimize(lambda c: c["x0"], cube(2), 12, policy=policy, progress=False)
    study = optuna.create_study(sampler=cgrl.CGRLSampler(policy=policy, space=cube(2)))
    study.optimize(objective, 12)
    for trials in (result.study.trials, study.trials):
        assert trials[0].params == {"x0": 0.25, "x1": 0.75}
        assert len({trial.params["x0"] for trial in trials}) > 6


def test_an_agent_that_does_not_fit_is_refused():
    model = PPO("MlpPolicy", make(0))
    for policy, cause in [
        (model, "trained for another space"),
        ([model, model], "one agent"),
        (lambda observation: np.zeros(5), r"shape \(2,\), not \(5,\)"),
        (lambda observation: [np.nan, 0], "NaN"),
        (PPO, "A policy is a name"),
    ]:
        with pytest.raises(cgrl.InputError, match=cause):
            cgrl.Optimizer(cube(2), policy=policy).ask()


def test_evaluate_scores_models_and_functions(tmp_path):
    (tmp_path / "mine.py").write_text(CORNER)
    PPO("MlpPolicy", make(0), n_steps=32, batch_size=32).learn(32).save("old.zip")
    recurrent = RecurrentPPO("MlpLstmPolicy", make(1), n_steps=32, batch_size=32)
    recurrent.learn(32).save("new.zip")
    assert evaluate("PPO:old.zip", "sb3_contrib:RecurrentPPO:new.zip", "mine.py:corner") == 0
    table = pd.read_csv("results/synthetic_1/evaluations.csv")
    firsts = table[table["evaluation"] == 1].groupby("method")["params_dropout"].agg(set)
    assert set(firsts.index) == {"old.zip", "new.zip", "corner"}
    highest = recurrent.env.envs[0].unwrapped.task.space.decode(np.ones(8))["dropout"]
    assert firsts["corner"] == {highest} != firsts["old.zip"]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("model.zip", "--policy ppo:model.zip"),
        ("pp0:model.zip", "Did you mean 'ppo'"),
        ("ppo:absent.zip", "no model file at absent.zip"),
        ("ppo:model.zip", "isn't a model of ppo"),
        ("pathlib:Path:model.zip", "isn't a subclass"),
        ("mine.py:number", "neither a function"),
        ("mine.py:cornr", "Did you mean 'corner'"),
    ],
)
def test_the_command_line_loads_only_what_is_named_as_code(policy, message, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(CORNER)
    (tmp_path / "model.zip").write_text("not a model")
    assert evaluate(policy) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
