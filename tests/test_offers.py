"""The -v1 environments: what they offer, what they have learned from, and steering by offers."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import optuna
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_env_sb3

import cgrl
from cgrl.training.algorithms import for_training
from cgrl.training.pairing import GROUP, PairedVecEnv
from cgrl_env.env import BeliefEnv, Steered, TuningEnv
from cgrl_env.search.models.hypotheses import Hypotheses
from cgrl_env.search.models.network import Layer
from cgrl_env.search.observation import WITH_OFFERS
from cgrl_env.search.offers import OFFERS
from cgrl_env.search.steering import INPUTS, OUTPUTS, steer
from cgrl_env.tasks import Scale, VectorTask
from cgrl_env.tasks.experience import experience_of
from support import cube, random_space


class Needles(VectorTask):
    """Each instance is a bowl with a narrow pit of its own, and odd and even ones lie apart."""

    space = cube(2)
    fingerprint = "needles"

    def __init__(self, factor=1.0, shift=0.0):
        self.splits = {"train": list("012345"), "validation": list("67")}
        self.factor, self.shift = factor, shift

    def pit(self, instance):
        return np.array([0.2 + 0.6 * (int(instance) % 2), 0.15 + 0.1 * int(instance)])

    def losses(self, instance, points):
        distances = np.linalg.norm(points - self.pit(instance), axis=1)
        return self.factor * (distances - (distances < 0.03)) + self.shift


def random_policy(task, horizon):
    weight = np.random.default_rng(0).normal(0, 0.3, (OUTPUTS, INPUTS)).astype("f4")
    learned, layers = experience_of(task), [Layer(weight, np.zeros(OUTPUTS, "f4"), "identity")]
    return cgrl.Policy(
        task.space, layers, 10, horizon, False, learned.priors, WITH_OFFERS, learned.winners
    )


def play(env, seed, policy):
    observations = [env.reset(seed=seed)[0]]
    for _ in range(env.unwrapped.budget):
        observations.append(env.step(policy(observations[-1]))[0])
    return np.array(observations)


def taking(offer):
    return lambda observation: np.eye(OUTPUTS)[OFFERS.index(offer)]


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized", "ignore:.*different from the unw")
@pytest.mark.parametrize("wrap", [lambda env: env, Steered])
def test_both_checkers_pass(wrap):
    env = gym.make("cgrl/synthetic-v1", split="validation", render_mode="rgb_array").unwrapped
    check_env(wrap(env), skip_render_check=wrap is Steered)
    check_env_sb3(wrap(env))


def test_no_episode_has_learned_from_its_own_instance():
    task = Needles()

    def knows_pit(experience, instance):
        gaps = np.linalg.norm(experience.winners.points - task.pit(instance), axis=1)
        return gaps.min() < 0.005

    for instance in task.splits["train"]:
        env = Steered(BeliefEnv(task, instance=instance, budget=10))
        play(env, 0, taking("winner"))
        assert knows_pit(env.unwrapped.experience, instance)
        assert not knows_pit(experience_of(task, unseen=instance), instance)
        assert np.linalg.norm(env.unwrapped.search.incumbent - task.pit(instance)) > 0.005
        [view] = env.unwrapped.search.priors
        assert view.branches[0].log_regrets(np.zeros((1, 2))).shape == (1, 4)


def test_no_observation_depends_on_the_unit_or_the_known_scale():
    class Misscaled(Needles):
        def scale(self, instance):
            return Scale(-50.0, 70.0)

    policy = random_policy(Needles(), 16)
    plain, *others = (
        play(BeliefEnv(task, instance=6, budget=16), 3, policy)
        for task in (Needles(), Needles(3e7, -40), Misscaled())
    )
    assert all(np.array_equal(plain, other) for other in others)


def test_the_surrogate_is_fitted_once_for_a_step(monkeypatch):
    counts, fit = [], Hypotheses.fit

    def counted(self, points, *arguments):
        counts.append(len(points))
        return fit(self, points, *arguments)

    monkeypatch.setattr(Hypotheses, "fit", counted)
    play(Steered(BeliefEnv(Needles(), instance=6, budget=20)), 0, taking("bold"))
    assert counts == list(range(2, 20))


def test_the_like_winner_follows_the_tasks_that_agree():
    for instance in "67":
        task = Needles()
        env = Steered(BeliefEnv(task, instance=instance, budget=5))
        play(env, 0, taking("like winner"))
        later = env.unwrapped.search.trials.points[2:4, 0]
        assert later == pytest.approx(task.pit(instance)[0], abs=0.15)


def test_small_outputs_take_the_usual_offer_exactly_and_a_move_keeps_the_choices():
    env = gym.make("cgrl/synthetic-v1", split="validation", budget=7).unwrapped
    categorical, size = env.task.space.categorical, len(env.task.space)
    observation = play(env, 0, lambda _: np.random.default_rng(0).random(size))[-2]
    usual = (observation[-len(OFFERS) * size :][:size].astype(float) + 1) / 2
    incumbent = (observation[37 : 37 + size] + 1) / 2
    noise = np.random.default_rng(0).uniform(-0.07, 0.07, (20, OUTPUTS))
    assert (steer(np.tile(observation, (20, 1)), noise, categorical) == usual).all()
    moved = steer(observation, np.eye(OUTPUTS)[-1], categorical)
    assert moved == pytest.approx(np.where(categorical, usual, (usual + incumbent) / 2))


def test_a_saved_policy_tunes_as_it_plays_and_can_be_switched_off(tmp_path):
    task = Needles()
    policy, env = random_policy(task, 25), BeliefEnv(task, instance=7, budget=25)
    play(env, 4, policy)
    policy.save(tmp_path / "policy.npz")

    def tuned(policy, **settings):
        optimizer = cgrl.Optimizer(task.space, 25, 4, policy, **settings)
        for trial in (optimizer.ask() for _ in range(25)):
            optimizer.tell(trial, task.losses("7", trial.point[None])[0])
        return optimizer.search.trials.points

    assert tuned(tmp_path) == pytest.approx(env.search.trials.points, abs=1e-6)
    prior_alone = cgrl.Policy.from_priors(task.space, policy.priors)
    assert np.array_equal(tuned(tmp_path, center="incumbent"), tuned(prior_alone))


def test_the_sampler_takes_a_winner_before_it_has_seen_the_whole_space():
    task = Needles()
    policy = random_policy(task, 25)
    bias = taking("winner")(None).astype("f4")
    policy = replace(policy, layers=[Layer(np.zeros((OUTPUTS, INPUTS), "f4"), bias, "identity")])
    study = optuna.create_study(sampler=cgrl.CGRLSampler(seed=0, policy=policy))
    study.optimize(lambda t: task.loss("7", {n: t.suggest_float(n, 0, 1) for n in ("x1", "x0")}), 3)
    optimizer = cgrl.Optimizer(task.space, policy=policy)
    for trial in study.trials:
        assert trial.params == pytest.approx(optimizer.ask().config, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_one_network_steers_any_space_with_failures_and_pending_trials(seed):
    space = random_space(seed, finite=seed % 2)
    policy = replace(random_policy(Needles(), 30), space=space, priors=(), winners=None)
    optimizer, rng = cgrl.Optimizer(space, 30, seed, policy), np.random.default_rng(seed)
    trials = []
    for _ in range(10):
        trials += (batch := [optimizer.ask() for _ in range(3)])
        for trial in batch:
            optimizer.tell(trial, None if rng.random() < 0.3 else trial.point.sum())
    new = [repr(trial.config) for trial in trials if not trial.is_repeat]
    assert len(new) == len(set(new))
    assert all(space.allows(trial.config) for trial in trials)
    assert len(new) == 30 or not optimizer.search.has_new_point()


def test_a_group_plays_one_episode_and_is_paid_its_differences():
    envs = [BeliefEnv(Needles(), budget=3) for _ in range(2 * GROUP)]
    vector = PairedVecEnv([lambda env=env: for_training(env) for env in envs])
    vector.seed(0)
    vector.reset()
    actions, instances = np.zeros((2 * GROUP, OUTPUTS)), set()
    actions[0] = taking("winner")(None)
    for _ in range(12):
        assert len({env.instance for env in envs[:GROUP]}) == 1
        instances.add((envs[0].instance, envs[GROUP].instance))
        _, rewards, _, infos = vector.step(actions)
        own = [sum(v for name, v in info.items() if name.startswith("reward/")) for info in infos]
        assert np.sign(rewards[0]) == np.sign(own[0] - own[1]) != 0
        assert rewards[GROUP:] == pytest.approx(0, abs=1e-5)
    assert any(first != second for first, second in instances)


def test_bad_input_is_named():
    with pytest.raises(cgrl.InputError, match="Did you mean 'prior'"):
        gym.make("cgrl/synthetic-v1", experience="priors")
    with pytest.raises(cgrl.InputError, match="-v1"):
        Steered(TuningEnv(Needles()))
