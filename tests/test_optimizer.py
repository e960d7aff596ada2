import pickle

import numpy as np
import optuna
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import cgrl
from cgrl import Choice, Float, InputError, Int
from cgrl.spaces import as_space
from support import distinct

PLANE = {"x": Float(0, 1), "y": Float(0, 1)}


def bowl(config):
    return (config["x"] - 0.3) ** 2 + (config["y"] - 0.8) ** 2


def advance(optimizer, count):
    for _ in range(count):
        trial = optimizer.ask()
        optimizer.tell(trial, bowl(trial.config))
    return optimizer


@pytest.mark.parametrize("told", [0, 6])
def test_eight_pending_trials_are_spread_and_can_be_told_in_any_order(told):
    optimizer = advance(cgrl.Optimizer(PLANE, 50, seed=0), told)
    trials = [optimizer.ask() for _ in range(8)]
    assert pdist([list(trial.config.values()) for trial in trials]).min() > 0.05
    for trial in reversed(trials):
        optimizer.tell(trial, bowl(trial.config))
    assert [config for config, _ in optimizer.history[told:]] == [t.config for t in trials[::-1]]


def test_a_trial_is_told_once_and_to_its_own_optimizer():
    optimizer, other = (advance(cgrl.Optimizer(PLANE, seed=seed), 2) for seed in (0, 1))
    trial, foreign = optimizer.ask(), other.ask()
    with pytest.raises(InputError, match="another optimizer's"):
        optimizer.tell(foreign, 0.0)
    with pytest.raises(InputError, match="one number"):
        optimizer.tell(trial, "high")
    optimizer.tell(trial, 1.0)
    before = optimizer.history
    with pytest.raises(InputError, match="told already"):
        optimizer.tell(trial, -5.0)
    assert optimizer.history == before


def test_repeats_from_outside_are_averaged_and_kept_as_told():
    optimizer = cgrl.Optimizer({"rate": Float(1e-4, 1, log=True)}, seed=0)
    for rate, loss in [(0.3, 0.0), (0.3, 4.0), (3.0, 1.0), (3.0, 2.0), (3.0, None)]:
        optimizer.tell({"rate": rate}, loss)
    assert (optimizer.best_config, optimizer.best_value) == ({"rate": 0.3}, 2.0)
    assert optimizer.history[2] == ({"rate": 3.0}, 1.0)  # out of range: it informs, but can't win
    assert all(1e-4 <= optimizer.ask().config["rate"] <= 1 for _ in range(10))


def test_results_from_outside_inform_the_search():
    optimizer = cgrl.Optimizer(PLANE, 700, seed=0)
    for x, y in np.random.default_rng(0).random((690, 2)):
        optimizer.tell({"x": x, "y": y}, bowl({"x": x, "y": y}))
    assert min(loss for _, loss in advance(optimizer, 10).history[690:]) < 1e-3


def test_asking_past_the_budget_works():
    assert distinct(c for c, _ in advance(cgrl.Optimizer(PLANE, 3, seed=0), 30).history) == 30


def test_a_pickled_optimizer_goes_on_as_the_original_does():
    original = advance(cgrl.Optimizer(PLANE, 40, seed=0), 15)
    pending = original.ask()
    copy = pickle.loads(pickle.dumps(original))
    for optimizer in (original, copy):
        optimizer.tell(pending, 0.5)
    assert advance(copy, 20).history == advance(original, 20).history


def test_two_optimizers_and_the_global_generator_leave_each_other_alone():
    alone = advance(cgrl.Optimizer(PLANE, 20, seed=0), 20)
    first, second = cgrl.Optimizer(PLANE, 20, seed=0), cgrl.Optimizer(PLANE, 20, seed=1)
    for step in range(20):
        np.random.seed(step)  # noqa: NPY002
        advance(first, 1), advance(second, 1)
        assert np.random.random() == np.random.RandomState(step).random()  # noqa: NPY002
    assert first.history == alone.history != second.history


def test_spaces_in_other_libraries_terms():
    space = as_space(
        {
            "a": stats.uniform(2, 3),
            "b": stats.loguniform(1e-3, 10),
            "c": stats.randint(1, 5),
            "d": optuna.distributions.IntDistribution(2, 8, step=2),
            "e": optuna.distributions.FloatDistribution(0.1, 1, log=True),
            "f": optuna.distributions.CategoricalDistribution(["u", "v"]),
            "g": [1, 10],
        }
    )
    assert list(space.parameters.values()) == [
        Float(2, 5),
        Float(1e-3, 10, log=True),
        Int(1, 4),
        Int(2, 8, step=2),
        Float(0.1, 1, log=True),
        Choice(("u", "v")),
        Choice([1, 10]),
    ]


def test_any_other_scipy_distribution_keeps_its_shape():
    space = as_space({"scale": stats.expon(scale=100), "count": stats.poisson(3)})
    middle = space.decode(np.full(2, 0.5))
    assert middle["scale"] == pytest.approx(100 * np.log(2), rel=0.02)
    assert type(middle["count"]) is int


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"budget": 100_001}, "100,000"), ({"budget": 2.5}, "whole"), ({"seed": -1}, "seed")],
)
def test_bad_arguments(options, cause):
    with pytest.raises(InputError, match=cause):
        cgrl.Optimizer(PLANE, **options)
