"""The scheduler on a real local Ray."""

import pytest

from test_ray import CGRLSearcher, cluster, connected, tune  # noqa: F401

pytestmark = pytest.mark.xdist_group("ray")


@pytest.mark.usefixtures("connected")
def test_it_stops_poor_trials_and_lets_the_best_finish(tmp_path):
    from cgrl.integrations.ray import CGRLScheduler

    def train(config):
        for epoch in range(1, 13):
            tune.report({"score": -abs(config["x"] - 0.3) - 0.1 / epoch})

    settings = tune.TuneConfig(
        metric="score",
        mode="max",
        search_alg=CGRLSearcher(seed=0),
        scheduler=CGRLScheduler(),
        num_samples=16,
        reuse_actors=True,
    )
    results = tune.Tuner(
        train,
        param_space={"x": tune.uniform(0, 1)},
        tune_config=settings,
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    assert not results.errors
    assert sum(result.metrics["training_iteration"] < 6 for result in results) >= 3
    assert results.get_best_result().metrics["training_iteration"] == 12
