import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from cgrl import Choice, Float, InputError, Int, Space
from cgrl.baselines import Problem
from cgrl.baselines.problem import BudgetSpent
from cgrl.baselines.registry import METHODS
from cgrl_env.loading import load_object
from cgrl_env.search import Goal
from cgrl_env.tasks import Task, make_task
from support import cube


class Function(Task):
    def __init__(self, space, function):
        self.space, self.function, self.splits = space, function, {"test": ["0"]}

    def loss(self, instance, config):
        return self.function(self.space.encode(config))

    def partial_loss(self, instance, config, fidelity):
        return self.loss(instance, config) + 1 - fidelity


def run(name, task, budget, seed=0, **wanted):
    method, problem = METHODS[name], Problem(task, "0", budget, seed, **wanted)
    try:
        method.identity()
    except InputError as error:
        pytest.skip(str(error))
    try:
        load_object(method.function)(problem, **method.settings)
    except BudgetSpent:
        assert sum(problem.evaluations.costs) > budget - 1
    return problem.evaluations


def slope(size):
    return Function(cube(size), lambda point: float(point.mean()))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in METHODS if name != "pbt"])
def test_every_method_spends_its_budget_on_a_conditional_space_and_repeats_with_its_seed(name):
    task = make_task("synthetic")
    if "cgrl.baselines.pruned" in METHODS[name].sources:
        task = Function(task.space, lambda point: float(point.sum()))
    first, again = (run(name, task, 14) for _ in range(2))
    assert 12 <= sum(first.costs) <= 14 + 1e-9
    assert first.losses == again.losses


def test_the_grid_is_a_full_product():
    space = Space({"x": Float(0, 1), "y": Float(0, 1), "c": Choice(["a", "b"])})
    configs = [space.decode(p) for p in run("grid", Function(space, sum), 32).points]
    levels = [0.125, 0.375, 0.625, 0.875]
    assert {tuple(c.values()) for c in configs} == set(itertools.product(levels, levels, "ab"))


def test_sobol_is_more_even_and_art_more_spread_than_random():
    sobol, art, random = (np.array(run(n, slope(2), 32).points) for n in ("sobol", "art", "random"))
    assert qmc.discrepancy(sobol) < qmc.discrepancy(random) / 3
    assert pdist(art).min() > 2 * pdist(random).min()


def test_hyperq_moves_one_parameter_one_step():
    cells = (np.array(run("hyperq", slope(3), 60).points) * 10).astype(int)
    for index in range(1, 60):
        assert abs(cells[:index] - cells[index]).sum(axis=1).min() == 1


def test_hyperq_beats_random_search_on_a_small_grid():
    task = Function(Space({name: Int(0, 9) for name in "abc"}), lambda point: point.sum() - 0.15)
    ours, random = (
        [min(run(n, task, 200, s).losses) for s in range(8)] for n in ("hyperq", "random")
    )
    assert np.mean(ours) < 0.5 * np.mean(random)


def test_hyp_rl_picks_distinct_points_of_a_grid():
    points = np.array(run("hyp-rl", slope(2), 40).points)
    assert len(np.unique(points, axis=0)) == 40
    assert points * 10 % 1 == pytest.approx(0.5)


def test_hyp_rls_agent_learns_the_rewarding_action_where_random_play_does_not():
    import torch

    from cgrl.baselines.hyp_rl import _Agent, _Episode

    torch.manual_seed(0)
    agent, rng = _Agent(np.linspace(0, 1, 8)[:, None]), np.random.default_rng(0)
    for _ in range(200):
        firsts = rng.integers(8, size=8).tolist()
        agent.learn([_Episode([action, action], [float(action == 5), 0.0]) for action in firsts])
    assert agent.act(_Episode()) == 5


@pytest.mark.parametrize("name", ["ppo-basic", "paper", "cma-es", "ga", "pso", "de", "aco"])
def test_learning_methods_beat_random_search_on_a_slope(name):
    def mean_best(method):
        return np.mean([min(run(method, slope(8), 300, seed).losses) for seed in range(3)])

    assert mean_best(name) < 0.9 * mean_best("random")


def test_hyperband_tries_more_configurations_than_its_budget():
    done = run("hyperband", slope(2), 20)
    assert set(done.fidelities) == {1 / 27, 1 / 9, 1 / 3, 1}
    assert len(np.unique(done.points, axis=0)) > 40


@pytest.mark.parametrize("name", ["tpe-median", "tpe-halving", "cgrl-pruner"])
def test_a_pruner_buys_more_configurations_and_finishes_some(name):
    done = run(name, slope(2), 12)
    assert len(np.unique(done.points, axis=0)) > 12 + 1  # the last may be cut short
    assert 1 in done.fidelities


@pytest.mark.parametrize("name", ["cold", "sampler", "tpe", "nsga-ii"])
def test_a_method_is_told_the_limit(name):
    def share_within(limits):
        done = run(name, make_task("synthetic"), 60, goal=Goal.named("loss", limits))
        return np.mean([metrics["seconds"] <= 2 for metrics in done.metrics[30:]])

    assert share_within("seconds <= 2") > share_within("seconds <= 1e9") + 0.2


def test_smac_gets_the_real_conditions():
    pytest.importorskip("smac")
    from cgrl.baselines.smac import to_configspace

    for config in to_configspace(make_task("synthetic").space, 0).sample_configuration(30):
        assert ("epsilon" in config) == (config["optimiser"] == 1) != ("momentum" in config)


def test_flaml_starts_from_the_cheapest_model_and_beats_random_search():
    space = Space({"n_estimators": Int(4, 512, log=True), **cube(4).parameters})
    task = Function(space, lambda point: float(((point - 0.6) ** 2).sum()))
    flaml, random = ([run(name, task, 80, s) for s in range(3)] for name in ("flaml", "random"))
    assert {space.decode(done.points[0])["n_estimators"] for done in flaml} == {4}
    assert sum(min(done.losses) for done in flaml) < 0.6 * sum(min(done.losses) for done in random)


@pytest.mark.parametrize("name", ["cold", "cold-8-pending", "sampler", "cgbp", "random-center"])
def test_a_control_asks_for_no_policy(name):
    assert METHODS[name].settings["policy"] is None
