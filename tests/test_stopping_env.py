"""The stopping environment, its curves, and training on it."""

import gzip
import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

from cgrl import InputError
from cgrl.advice.stopping import as_stopping_policy
from cgrl.cli import main
from cgrl.training.stopping import StoppingSettings, _Agent, mean_regret
from cgrl.training.stopping_evolution import Evolution, EvolutionSettings, play
from cgrl_env.stopping.curves import Curves
from cgrl_env.stopping.env import GO_ON, STOP, StoppingEnv
from cgrl_env.stopping.episode import Episode, Rules, advance
from cgrl_env.stopping.families import FAMILIES, lcbench_errors
from cgrl_env.stopping.judge import Judge
from cgrl_env.stopping.policy import StoppingPolicy
from cgrl_env.stopping.rungs import RUNGS, climb
from cgrl_env.stopping.synthetic import synthetic_curves
from cgrl_env.tasks import make_task


def test_both_checkers_pass():
    env = gym.make("cgrl_env:cgrl/stopping-v0", families="mlp").unwrapped
    check_env(env)
    env_checker.check_env(env)


@pytest.mark.parametrize("seed", range(10))
def test_a_curve_at_the_rungs_is_its_lowest_loss_interpolated(seed):
    rng = np.random.default_rng(seed)
    positions = np.unique(rng.integers(1, 300, 12)).astype(float)
    losses = np.append(1, rng.choice([*rng.random(5), np.nan], len(positions) - 1))
    known = np.isfinite(losses)
    lowest = np.minimum.accumulate(losses[known])
    expected = np.interp(np.log(RUNGS), np.log(positions[known]), lowest, left=np.nan)
    np.testing.assert_allclose(climb(positions, losses)[1], expected)


def test_the_return_is_the_area_under_the_regret():
    # Whichever comes first, the better curve ends at cost 1 or 2, and the other has regret 1.
    env = StoppingEnv({"own": [Curves([1, 2], [[9, 1], [9, 3]])]}, budget=4, varied=False)
    returns = set()
    for seed in range(10):
        env.reset(seed=seed)
        _, reward, is_over, _, info = env.step(GO_ON)
        assert is_over
        assert (info["trials"], info["finished_regret"]) == (2, 0)
        returns.add(round(reward, 6))
    assert returns == {-0.5, round(-(2**0.5) / 2, 6)}
    with pytest.raises(InputError, match="0 to go on or 1 to stop"):
        env.step(2)


@pytest.mark.parametrize("seed", range(8))
def test_a_real_study_shows_a_policy_what_an_episode_does(seed):
    curves, seen, rng = synthetic_curves(seed), [], np.random.default_rng(seed)
    # At these steps, every report reaches a new rung.
    curves = curves.resampled(
        RUNGS[RUNGS.searchsorted(curves.steps[-1], "right") > np.arange(len(RUNGS))]
    )
    actions = (rng.random(10_000) < 0.3).tolist()

    class Spy:
        def stops(self, observation):
            seen.append(observation)
            return actions[len(seen) - 1]

    judge = Judge(Spy(), 1)
    for trial, (losses, length) in enumerate(zip(curves.losses[:30], curves.lengths, strict=False)):
        for count in range(1, length + 1):
            judge.report(trial, dict(zip(curves.steps[:count], losses, strict=False)))
            if count < length and judge.stops(trial):
                break
        judge.end(trial, losses[count - 1] if count == length else None)
    episode = Episode.start(curves.pool, Rules(1e9), np.arange(30))
    advance(episode, False)
    for observation, action in zip(seen, actions, strict=False):
        np.testing.assert_allclose(episode.observation, observation)
        advance(episode, action)
    assert seen
    assert episode.state.is_over


def test_evolution_learns_and_exports_the_network_that_it_played():
    evolution = Evolution(StoppingEnv("trees"), 0, EvolutionSettings(pairs=64))
    held_out = StoppingEnv("trees", "validation")
    before = mean_regret(held_out, evolution.policy(), 100)
    for update in range(40):
        evolution.update(update / 40)
    after = mean_regret(held_out, evolution.policy(), 100)
    assert after < before - 2
    held_out.np_random = np.random.default_rng(0)
    played = [play(held_out.draw_episode(), evolution.weights)[0] for _ in range(100)]
    assert -100 * np.mean(played) == pytest.approx(after, abs=0.01)


def test_the_shipped_policy_ends_ahead_of_never_and_always_stopping():
    env = StoppingEnv("synthetic", "validation", budget=20, varied=False)

    def final_regret(stops, seed):
        observation, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            observation, _, is_over, _, info = env.step(int(stops(observation)))
        return info["reported_regret"]

    shipped, never, always = (
        np.mean([final_regret(stops, seed) for seed in range(100)])
        for stops in (as_stopping_policy(None).stops, lambda _: GO_ON, lambda _: STOP)
    )
    assert shipped < 0.8 * min(never, always)


def test_an_sb3_agent_exports_the_actions_that_it_takes():
    agent = _Agent(StoppingSettings("a2c", n_envs=2, task={"families": "mlp"}))
    agent.update(0)
    observations = np.random.default_rng(0).normal(
        size=(200, *agent._model.observation_space.shape)
    )
    actions = agent._model.predict(observations, deterministic=True)[0]
    assert 0 < actions.mean() < 1
    assert list(map(agent.policy().stops, observations)) == (actions == STOP).tolist()


@pytest.mark.parametrize("algo", ["es", "ppo"])
def test_the_command_writes_a_policy(algo, tmp_path):
    command = ["train", "--env", "stopping", "--task", "families=mlp", "-f", str(tmp_path)]
    assert main([*command, "--algo", algo, "-n", "9", "--budget", "3", "--n-envs", "2"]) == 0
    folder = tmp_path / algo / "stopping_1"
    assert StoppingPolicy.load(folder / "policy.npz").layers
    assert list(folder.glob("events.*"))
    for wrong in (["--online"], ["--algo", "sac"], ["--hyperparameters", "pairs=0"]):
        assert main([*command, *wrong]) != 0
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_lcbench_curves_are_those_of_its_task(yahpo):
    yahpo("lcbench")
    task = make_task("yahpo-lcbench")
    points, instance = task.space.sample(3, np.random.default_rng(0)), task.instances("train")[0]
    errors = lcbench_errors(task, instance, points)
    np.testing.assert_allclose(errors[:, -1], task.losses(instance, points), atol=1e-5)
    early = task.partial_loss(instance, task.space.decode(points[1]), 4 / 52)
    assert errors[1, 3] == pytest.approx(early, abs=1e-5)


def test_translation_curves_are_read_by_problem(tmp_path, monkeypatch):
    monkeypatch.delenv("TRANSLATION_CURVES", raising=False)
    with pytest.raises(InputError, match="Set TRANSLATION_CURVES"):
        FAMILIES["translation"]("train")
    runs = [
        {"dataset_name": data, "basemodel": "xglm", "perplexity_curve": curve}
        for data in ("zh-en", "fr-en")
        for curve in ([9, 8, 7], [5, 4])
    ]
    path = tmp_path / "curves.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, runs)).encode()))
    monkeypatch.setenv("TRANSLATION_CURVES", str(path))
    [(name, curves)] = FAMILIES["translation"]("train").items()
    assert (name, curves.lengths.tolist(), curves.training) == ("zh-en/xglm", [3, 2], 2.5)
    assert list(FAMILIES["translation"]("test")) == ["fr-en/xglm"]
