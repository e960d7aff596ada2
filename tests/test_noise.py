"""Searching when a configuration's value differs from trial to trial."""

import numpy as np

import cgrl

SPACE = dict.fromkeys("xyz", cgrl.Float(0, 1))


def bowl(config):
    return sum((value - 0.3) ** 2 for value in config.values())


def test_the_reported_value_is_honest():
    noise, errors, stated = 0.025, [], []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        optimizer = cgrl.Optimizer(SPACE, 50, seed, noisy=True)
        for _ in range(50):
            trial = optimizer.ask()
            optimizer.tell(trial, bowl(trial.config) + noise * rng.normal())
        assert bowl(optimizer.best_config) < 2 * noise
        errors.append(optimizer.best_value - bowl(optimizer.best_config))
        stated.append(optimizer.best_error)
    assert abs(np.mean(errors)) < noise / 2
    assert 0.5 < np.mean(stated) / np.std(errors) < 2


def test_a_small_noisy_space_is_never_exhausted():
    rng = np.random.default_rng(0)
    result = cgrl.maximize(
        lambda config: config["n"] + 0.5 * rng.normal(),
        {"n": [1, 2, 3]},
        30,
        noisy=True,
        seed=0,
        progress=False,
    )
    assert (result.best_config, result.stop_reason) == ({"n": 3}, "budget")
    assert abs(result.best_value - 3) < 3 * result.best_error < 0.6
