import json
import zipfile

import numpy as np
import pytest

from cgrl import InputError, Optimizer, Policy
from cgrl.advice.policy import shipped_policies
from cgrl_env.search.winners import greedy_rows
from cgrl_env.space.matching import align
from cgrl_env.space.stored import dump_space
from cgrl_env.tasks import make_task
from support import cube, random_space


@pytest.fixture
def saved(tmp_path):
    Policy.from_points(cube(2), np.array([[0.25, 0.5]])).save(tmp_path / "policy.npz")
    return tmp_path / "policy.npz"


def rewrite(path, header=None, **changes):
    with np.load(path) as file:
        arrays = dict(file) | changes
    arrays["header"] = json.dumps(json.loads(str(arrays["header"])) | (header or {}))
    np.savez(path, **arrays)


@pytest.mark.parametrize("seed", range(10))
def test_a_policy_and_its_space_survive_saving(seed, tmp_path):
    space = random_space(seed)
    points = np.unique(space.sample(3, np.random.default_rng(0)), axis=0)
    Policy.from_points(space, points).save(tmp_path / "policy.npz")
    loaded = Policy.load(tmp_path)
    assert dump_space(loaded.space) == dump_space(space)
    optimizer = Optimizer(space, policy=loaded)
    assert np.array([optimizer.ask().point for _ in points]) == pytest.approx(points, abs=1e-6)


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for size in range(0, len(whole), 7):
        saved.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            Policy.load(saved)


def test_a_flipped_byte_is_refused_or_harmless(saved):
    whole, expected = saved.read_bytes(), Policy.load(saved).layers[0].weight
    for index in range(len(whole)):
        saved.write_bytes(whole[:index] + bytes([whole[index] ^ 0x55]) + whole[index + 1 :])
        try:
            assert np.array_equal(Policy.load(saved).layers[0].weight, expected)
        except InputError as error:
            assert "policy.npz" in str(error)


@pytest.mark.parametrize(
    ("header", "arrays", "cause"),
    [
        ({"format": "other"}, {}, "isn't a CGRL policy"),
        ({"version": 99}, {}, "version 99.*Upgrade"),
        ({"observation": 99}, {}, "observation version 99.*Upgrade"),
        ({}, {"winner_points": np.zeros((2, 3)), "winner_regrets": np.ones((2, 1))}, "winners"),
        ({"activations": ["exec"]}, {}, "activation 'exec'"),
        ({"space": None}, {}, "damaged"),
        ({}, {"bias_0": np.zeros(3)}, "don't fit"),
        ({}, {"bias_0": np.full(2, np.nan)}, "finite"),
    ],
)
def test_a_file_with_other_content_is_refused(saved, header, arrays, cause):
    rewrite(saved, header, **arrays)
    with pytest.raises(InputError, match=cause):
        Policy.load(saved)


def test_a_foreign_archive_is_refused(saved):
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("data", "an SB3 model, say")
    with pytest.raises(InputError, match="isn't a CGRL policy"):
        Policy.load(saved)


def test_a_pickle_inside_is_never_run(saved, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    rewrite(saved, bias_0=np.array([Touch()], object))
    with pytest.raises(InputError):
        Policy.load(saved)
    assert not (tmp_path / "ran").exists()


def test_a_missing_policy_is_named():
    with pytest.raises(InputError, match="Did you mean 'yahpo-lcbench'"):
        Policy.load("lcbench")
    with pytest.raises(InputError, match=r"no policy file at runs/p\.npz"):
        Policy.load("runs/p.npz")


def test_a_misleading_opening_with_no_prior_is_checked_and_left():
    policy = Policy.from_points(cube(3), np.random.default_rng(0).uniform(0.85, 1, (6, 3)))
    optimizer = Optimizer(cube(3), 25, 0, policy)
    for trial in (optimizer.ask() for _ in range(25)):
        optimizer.tell(trial, ((trial.point - 0.2) ** 2).sum())
    assert list(optimizer.history[6][0].values()) == [0.5] * 3
    assert optimizer.best_value < 0.01


def test_the_greedy_portfolio_takes_the_all_rounder_and_then_the_specialists():
    regrets = np.array([[0, 9, 9], [4, 4, 4], [9, 0, 0.5], [5, 5, 5]]) * [3, 1, 1]
    assert greedy_rows(regrets, 9) == [0, 2, 1, 3]
    assert greedy_rows(regrets / [3, 1, 1] + [[0], [0], [1], [0]], 3) == [1, 2, 0]


@pytest.mark.parametrize("scenario", ["lcbench", "rbv2_xgboost", "rbv2_rpart"])
def test_a_shipped_policy_is_small_and_beats_a_cold_start(scenario, yahpo):
    name = f"yahpo-{scenario}"
    assert shipped_policies()[name].stat().st_size < 1e6
    yahpo(scenario)
    task = make_task(name)
    align(task.space, Policy.load(name).space)

    def mean_regret(policy):
        regrets = []
        for seed, instance in enumerate(task.instances("validation")):
            optimizer = Optimizer(task.space, 6, seed, policy)
            for trial in (optimizer.ask() for _ in range(6)):
                optimizer.tell(trial, task.loss(instance, trial.config))
            regrets.append(task.scale(instance).regret(optimizer.best_value))
        return np.mean(regrets)

    assert mean_regret(name) < 0.7 * mean_regret(None)
