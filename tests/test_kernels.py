"""The compiled loops against plain NumPy and scikit-learn."""

import os

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from cgrl import Choice, Float, Space
from cgrl_env.search import Kind
from cgrl_env.search.distance import nearest
from cgrl_env.search.draws import bell, new_stream, uniform
from cgrl_env.search.models import gaussian_process
from cgrl_env.search.models.forest import Forest
from cgrl_env.search.pool import PoolBuilder
from support import ROOT, cube, python, random_space

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # with the JIT off


def stream(seed=0):
    return new_stream(np.random.default_rng(seed))


def grown(points, targets, categorical=None, trees=8, start=None):
    """A forest that has seen its points from `start` on one at a time."""
    categorical = np.zeros(points.shape[1], bool) if categorical is None else categorical
    forest = Forest(trees, categorical, stream())
    for count in range(start or len(points), len(points) + 1):
        forest.fit(points[:count], targets[:count], points[:0], points[0])
    return forest


def test_draws_have_their_distributions():
    source = stream()
    draws = np.array([(uniform(source), bell(source)) for _ in range(3000)])
    assert draws.mean(axis=0) == pytest.approx([0.5, 0], abs=0.05)
    assert draws.std(axis=0) == pytest.approx([12**-0.5, 1], abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_nearest(seed):
    space, rng = random_space(seed), np.random.default_rng(seed)
    candidates, points = space.sample(9, rng), space.sample(13, rng)
    differences = candidates[:, None] - points
    squares = np.where(space.categorical, differences != 0, differences**2)
    expected = np.sqrt(squares.sum(axis=2).min(axis=1))
    assert nearest(candidates, points, space.distance_scales) == pytest.approx(expected)


@pytest.mark.parametrize("data", ["seeded", "tied", "constant"])
def test_the_forest_predicts_what_walking_its_trees_gives(data):
    rng = np.random.default_rng(0)
    points, targets, candidates = rng.random((40, 3)), rng.random(40), rng.random((15, 3))
    if data != "seeded":
        points, targets = (points * 2).round() / 2 * (data == "tied"), targets.round()
    forest = grown(points, targets, np.array([False, False, True]), start=30)

    def leaf(tree, point):
        index = 0
        while tree[index]["child"] != index:
            node = tree[index]
            index = node["child"] + (
                node["low"] < np.float32(point[node["column"]]) <= node["high"]
            )
        return tree[index]["row"]

    votes = np.array([[targets[leaf(tree, c)] for c in candidates] for tree in forest._nodes])
    mean, deviation = forest.predict(candidates)
    assert mean == pytest.approx(votes.mean(axis=0))
    assert deviation == pytest.approx(votes.std(axis=0), abs=1e-7)


@pytest.mark.parametrize(("size", "start"), [(80, None), (80, 5), (600, 598)])
def test_the_forest_is_as_accurate_as_scikit_learns(size, start):
    points = np.random.default_rng(0).random((size + 100, 4))
    targets = np.sin(5 * points[:, 0]) + points[:, 1] ** 2
    ours = grown(points[:size], targets[:size], trees=12, start=start).predict(points[size:])[0]
    theirs = RandomForestRegressor(12, random_state=0).fit(points[:size], targets[:size])
    errors = [np.std(p - targets[size:]) for p in (ours, theirs.predict(points[size:]))]
    assert errors[0] < 1.5 * errors[1]


def test_the_gaussian_process_matches_scikit_learns_in_prediction_and_gradient():
    rng = np.random.default_rng(0)
    points, candidates = rng.random((20, 3)), rng.random((10, 3))
    targets = np.sin(6 * points[:, 0]) + points[:, 1]
    ours = gaussian_process.GaussianProcess(cube(3))
    ours.fit(points, targets, points[:0], points[0])
    weights, variance, residuals = ours._weights, ours._amplitude**2, targets - ours._mean
    shape = Matern(weights[:-1] ** -0.5, nu=2.5) + WhiteKernel(weights[-1])
    kernel = ConstantKernel(variance, "fixed") * shape
    theirs = GaussianProcessRegressor(kernel, optimizer=None).fit(points, residuals)
    mean, deviation = theirs.predict(candidates, return_std=True)
    predicted = ours.predict(candidates)
    assert predicted[0] == pytest.approx(mean + ours._mean, abs=2e-3)
    assert predicted[1] ** 2 == pytest.approx(deviation**2 - variance * weights[-1], abs=1e-4)

    columns, ones = np.ascontiguousarray(points.T), np.ones(3)
    factors = gaussian_process._factorise(columns, weights, ones)
    gradient = gaussian_process._gradient(columns, residuals, *factors, weights, ones)
    expected = theirs.log_marginal_likelihood(theirs.kernel_.theta, eval_gradient=True)[1]
    assert gradient == pytest.approx(expected * [-0.5, -0.5, -0.5, 1], abs=0.01)


def test_the_gaussian_process_stays_finite_on_constant_targets_and_twin_points():
    points = np.repeat(np.random.default_rng(0).random((3, 2)), 3, axis=0)
    model = gaussian_process.GaussianProcess(cube(2))
    model.fit(points, np.zeros(9), points[:2], points[0])
    assert np.isfinite(model.predict(points)).all()


def test_thinning_keeps_distinct_points_densest_at_the_focus():
    columns, focus = np.random.default_rng(0).random((2, 200)), np.zeros(2)
    rows = gaussian_process._thin_out(columns, focus, np.full(3, 20.0), np.ones(2))
    near = np.hypot(*columns) < 0.5
    assert len(set(rows)) == gaussian_process.MAX_POINTS
    assert rows[0] == np.hypot(*columns).argmin()
    assert near[rows].mean() > 2 * near.mean()


def test_the_pool_has_five_kinds_each_as_described():
    space = Space({"x": Float(0, 1), "y": Float(0, 1), "c": Choice(["a", "b", "c"])})
    center, elite = np.array([0.2, 0.2, 1 / 6]), np.array([0.8, 0.8, 5 / 6])
    points, kinds = PoolBuilder(space, None, stream()).around(center, elite[None], 300)
    assert points[kinds == Kind.CENTER] == pytest.approx(center[None])
    assert np.median(points[kinds == Kind.LOCAL], axis=0) == pytest.approx(center)
    assert np.median(points[kinds == Kind.ELITE], axis=0) == pytest.approx(elite)
    assert points[kinds == Kind.RANDOM].mean(axis=0) == pytest.approx([0.5] * 3, abs=0.12)
    mutations = {tuple(space.decode(point).values()) for point in points[kinds == Kind.MUTATION]}
    assert mutations == {(0.2, 0.2, "b"), (0.2, 0.2, "c"), (0.8, 0.8, "a"), (0.8, 0.8, "b")}


def test_all_this_holds_with_the_jit_off():
    others = ["-k", "not jit_off", "-p", "no:cacheprovider", "--tb=line", __file__]
    python("-m", "pytest", *others, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, cwd=ROOT)
