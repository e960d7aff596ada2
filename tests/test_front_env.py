import gymnasium as gym
import mo_gymnasium as mo_gym
import moocore
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from mo_gymnasium.wrappers import LinearReward, MORecordEpisodeStatistics
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv
from stable_baselines3.common.env_checker import check_env as check_env_sb3

from cgrl import Float, InputError, Optimizer, Space
from cgrl_env.front_env import FrontEnv
from cgrl_env.tasks import VectorTask
from cgrl_env.tasks.fronts import goal_of, limit_of, survey_front


class Triangle(VectorTask):
    """Its front is the line y = 0. The score is to be high, and comes in any `unit`."""

    space = Space({"x": Float(0, 1), "y": Float(0, 1)})
    splits = {"train": ["0"]}  # noqa: RUF012
    metrics = {"loss": "minimize", "score": "maximize", "flat": "minimize"}  # noqa: RUF012

    def __init__(self, unit=1.0, fails_above=1.0):
        self.unit, self.fails_above = unit, fails_above

    def losses(self, instance, points):
        return np.where(points[:, 0] > self.fails_above, np.nan, points.sum(axis=1))

    def measure(self, instance, points):
        x, y = points.T
        return {"loss": self.losses(instance, points), "score": self.unit * (x - y), "flat": 0 * x}


def play(env, action=None):
    env.reset(seed=0)
    rng, steps = np.random.default_rng(0), []
    while not (steps and steps[-1][2]):
        steps.append(env.step(rng.random(env.action_space.shape) if action is None else action))
    return steps


def triangle(*arguments, **options):
    return FrontEnv(Triangle(*arguments), objectives=["loss", "score"], budget=20, **options)


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", ["synthetic", "svm", "yahpo-lcbench"])
def test_both_checkers_pass(name, yahpo):
    if name.startswith("yahpo-"):
        yahpo(name.removeprefix("yahpo-"))
    env = gym.make(f"cgrl_env:cgrl/front-{name}-v0", render_mode="rgb_array").unwrapped
    check_env(env)
    check_env_sb3(env)


def test_the_survey_finds_a_known_front_and_limit():
    task = Triangle()
    known = survey_front(task, "0", goal_of(task, ["loss", "score"]))
    assert known.reference == pytest.approx([1, 0], abs=0.03)
    assert moocore.hypervolume(known.front, [1, 0]) == pytest.approx(0.5, abs=0.005)
    bound = 1 - 0.4**0.5  # x - y is above it in a corner whose area is a fifth
    assert limit_of(task, "score", known) == ("score", ">=", pytest.approx(bound, abs=0.03))
    assert known.limited_scale.best == pytest.approx(-known.bound, abs=0.005)


def test_the_return_is_the_share_of_the_hypervolume_in_any_unit():
    steps = play(triangle())
    rewards, infos = [step[1] for step in steps], [step[4] for step in steps]
    losses = [(info["metrics"]["loss"], -info["metrics"]["score"]) for info in infos]
    assert sum(rewards) == pytest.approx(moocore.hypervolume(losses, [1, 0]) / 0.5, abs=0.03)
    assert sum(rewards) == pytest.approx(1 - infos[-1]["regret"] / 100)
    assert min(rewards) == 0
    assert len(infos[-1]["front"]) == moocore.is_nondominated(losses).sum()
    assert [step[1] for step in play(triangle(1024.0))] == pytest.approx(rewards)


def test_the_optimizer_replays_an_episode_whose_centers_are_ignored():
    steps = play(triangle(center="incumbent"))
    objectives = {"loss": "minimize", "score": "maximize"}
    optimizer = Optimizer(Triangle.space, 20, 0, None, objectives=objectives, center="incumbent")
    for *_, info in steps:
        trial = optimizer.ask()
        assert sum(trial.config.values()) == pytest.approx(info["metrics"]["loss"])
        optimizer.tell(trial, info["metrics"])


def test_a_failure_earns_nothing_under_any_objective():
    steps = play(triangle(1.0, 0.6, vector_reward=True))
    failed = [(reward, info) for _, reward, *_, info in steps if "metrics" not in info]
    assert failed
    assert not any(reward.any() or info["hypervolume_gain"] for reward, info in failed)


def test_the_weights_of_the_vector_reward_choose_the_end_of_the_front():
    def earned(weight, x):
        env = LinearReward(triangle(vector_reward=True, pool_size=1), np.array(weight))
        return sum(step[1] for step in play(env, [x, 0]))

    assert earned([1, 0], x=0) > earned([1, 0], x=1)
    assert earned([0, 1], x=1) > earned([0, 1], x=0)


def test_mo_gymnasium_makes_wraps_and_vectorises_it():
    def make():
        return mo_gym.make("cgrl_env:cgrl/mo-synthetic-v0", budget=5, instance="0")

    env = MORecordEpisodeStatistics(make())
    steps = play(env)
    assert all(reward in env.unwrapped.reward_space for _, reward, *_ in steps)
    assert steps[-1][4]["episode"]["r"] == pytest.approx(sum(step[1] for step in steps))
    vector = MOSyncVectorEnv([make] * 3)
    vector.reset(seed=0)
    assert vector.step(vector.action_space.sample())[1].shape == (3, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "two objectives or more"),
        ({"objectives": ["loss", "scor"]}, "Did you mean 'score'"),
        ({"objectives": ["loss", "loss"]}, "distinct"),
        ({"objectives": ["loss", "flat"]}, "no hypervolume"),
        ({"reward": {"progress": 1}}, "no terms"),
    ],
)
def test_bad_objectives_are_named(options, message):
    with pytest.raises(InputError, match=message):
        FrontEnv(Triangle(), **options).reset()
