import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_env_sb3

import cgrl
from cgrl_env.env import TuningEnv
from cgrl_env.reward import TERMS
from cgrl_env.tasks.synthetic import SyntheticTask
from support import SCENARIOS

SYNTHETIC = "cgrl_env:cgrl/synthetic-v0"


def play(env, seed, policy=None):
    observation, _ = env.reset(seed=seed)
    rng = np.random.default_rng(0)
    steps, ended = [], False
    while not ended:
        action = policy(observation) if policy else rng.random(env.action_space.shape)
        observation, reward, ended, truncated, info = env.step(action)
        assert not truncated
        steps.append((observation.tolist(), reward, info))
    return steps


def test_all_ids_are_registered():
    assert sum(name.startswith("cgrl/yahpo-") for name in gym.registry) == 2 * 14


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", ["synthetic", "svm", *(f"yahpo-{s}" for s in SCENARIOS)])
def test_both_checkers_pass(name, yahpo):
    if name.startswith("yahpo-"):
        yahpo(name.removeprefix("yahpo-"))
    env = gym.make(f"cgrl/{name}-v0", render_mode="rgb_array").unwrapped
    assert env.action_space == gym.spaces.Box(0, 1, (len(env.task.space),))
    check_env(env)
    check_env_sb3(env)


def test_the_same_seed_gives_the_same_episode():
    env = gym.make(SYNTHETIC, budget=30)
    first = play(env, 1)
    assert len(first) == 30
    assert play(env, 2) != first
    assert play(env, 1) == first == play(gym.make(SYNTHETIC, budget=30), 1)


class Rescaled(SyntheticTask):
    def __init__(self, factor, shift):
        super().__init__()
        self.factor, self.shift = factor, shift

    def losses(self, instance, points):
        return self.factor * super().losses(instance, points) + self.shift


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (3e7, 0), (1, -40), (17.3, 1000)])
def test_no_observation_depends_on_the_unit_of_the_loss(preset, factor, shift):
    plain, rescaled = (
        [step[0] for step in play(TuningEnv(task, budget=60, preset=preset), seed=3)]
        for task in (SyntheticTask(), Rescaled(factor, shift))
    )
    assert plain == rescaled


def test_the_reward_is_the_sum_of_its_terms_in_info():
    steps = play(gym.make(SYNTHETIC, budget=12, reward={"stagnation": 0}), 0)
    for _, reward, info in steps:
        assert type(reward) is float
        assert reward == pytest.approx(sum(info[f"reward/{term}"] for term in TERMS))
        assert info["reward/stagnation"] == 0
    assert info["best_loss"] == min(step[2]["loss"] for step in steps)
    assert "learning_rate" in info["best_config"]


def test_split_and_instance_choose_what_runs():
    env = gym.make(SYNTHETIC, split="validation")
    drawn = {env.reset(seed=seed)[1]["instance"] for seed in range(100)}
    assert drawn == set(env.unwrapped.task.splits["validation"])
    assert env.reset(options={"instance": 3})[1] == {"instance": "3"}
    assert gym.make(SYNTHETIC, instance=80).reset()[1] == {"instance": "80"}


def test_the_online_mode_never_asks_for_the_scale():
    class Unscaled(SyntheticTask):
        def scale(self, instance):
            raise AssertionError("a user's task has no known scale")

    steps = play(TuningEnv(Unscaled(), budget=15, center="online"), 0)
    assert sum(reward for _, reward, _ in steps) > 0


def test_failed_evaluations_leave_no_nan():
    class Failing(SyntheticTask):
        def losses(self, instance, points):
            return np.where(points[:, 0] > 0.3, np.nan, super().losses(instance, points))

    steps = play(TuningEnv(Failing(), budget=20), 0)
    assert any(info["loss"] == np.inf for _, _, info in steps)
    assert all(np.isfinite([*observation, reward]).all() for observation, reward, _ in steps)


def test_bad_actions_raise_and_wide_ones_are_clipped():
    env = gym.make(SYNTHETIC, budget=1).unwrapped
    env.reset(seed=0)
    for action, cause in [
        (np.zeros(3), "shape"),
        (np.zeros((1, 8)), "shape"),
        ([np.nan] * 8, "NaN"),
    ]:
        with pytest.raises(cgrl.InputError, match=cause):
            env.step(action)
    wide = env.step(np.array([np.inf, -3, 2, 2, 2, 2, 2, 2]))
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.ones(8))
    env.reset(seed=0)
    assert env.step(np.array([1, 0, 1, 1, 1, 1, 1, 1]))[1:] == wide[1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "tset"}, "'tset'. Did you mean 'test'"),
        ({"instance": "955"}, "instance '955'. Did you mean"),
        ({"tress": 5}, "'tress'. Did you mean 'trees'"),
        ({"surrogate": "sklaern"}, "Did you mean 'sklearn'"),
        ({"preset": "papre"}, "Did you mean 'paper'"),
        ({"reward": {"nearbest": 1}}, "Did you mean 'near_best'"),
        ({"reward": {"progress": -1}}, "progress must be"),
        ({"budget": 0}, "budget must be"),
        ({"budget": None}, "budget must be"),
        ({"objective": {"time": 1}}, "'objective'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(cgrl.InputError, match=message):
        gym.make(SYNTHETIC, **options)


def test_the_picture_follows_the_search():
    env = gym.make(SYNTHETIC, render_mode="rgb_array", budget=10)
    env.reset(seed=0)
    empty = env.render()
    play(env, 0)
    assert empty.shape == (400, 960, 3)
    assert (env.render() != empty).any()


def test_plain_ppo_runs():
    model = PPO("MlpPolicy", gym.make(SYNTHETIC, budget=10), n_steps=64, seed=0).learn(128)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 12


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("guided", [False, True])
def test_the_optimizer_evaluates_what_the_environment_does(preset, guided):
    task = SyntheticTask()
    settings, policy = {"preset": preset, "center": "incumbent"}, None
    if guided:
        layer = cgrl.Policy.from_points(task.space, np.zeros((1, 8))).layers[0]
        weight = np.random.default_rng(0).normal(0, 0.2, layer.weight.shape).astype("f4")
        policy = cgrl.Policy(task.space, [layer._replace(weight=weight)], opening=3, horizon=40)
        settings = {"preset": preset, "initial_design": 3}
    env = TuningEnv(task, instance="5", budget=40, **settings)
    play(env, 7, policy)
    optimizer = cgrl.Optimizer(task.space, 40, 7, policy, **settings)
    assert len(env.search.trials.ended) == 40
    for evaluated in env.search.trials.ended:
        trial = optimizer.ask()
        assert trial.config == task.space.decode(evaluated.point)
        optimizer.tell(trial, evaluated.value)
