"""The compiled loops against plain NumPy and scikit-learn."""

import os

import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process.kernels import Matern

from cgrl import Choice, Float, Space
from cgrl_env.search import Kind
from cgrl_env.search.acquisition import log_improvement
from cgrl_env.search.distance import nearest
from cgrl_env.search.draws import bell, new_stream, uniform
from cgrl_env.search.models import covariance
from cgrl_env.search.models.cold_view import ColdView
from cgrl_env.search.models.forest import MAX_ROWS, Forest
from cgrl_env.search.models.gaussian_process import GaussianProcess
from cgrl_env.search.pool import PoolBuilder
from cgrl_env.search.ranking import Ranking
from cgrl_env.search.warps import TARGETS, Warps
from support import ROOT, cube, python, random_space

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # with the JIT off


def stream(seed=0):
    return new_stream(np.random.default_rng(seed))


def grown(points, targets, categorical=None, trees=8, start=None):
    """A forest that has seen its points from `start` on one at a time."""
    categorical = np.zeros(points.shape[1], bool) if categorical is None else categorical
    forest = Forest(trees, categorical, stream())
    for count in range(start or len(points), len(points) + 1):
        forest.fit(points[:count], targets[:count])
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
    points = np.random.default_rng(0).random((size + 1000, 4))
    targets = np.sin(5 * points[:, 0]) + points[:, 1] ** 2
    ours = grown(points[:size], targets[:size], trees=12, start=start).predict(points[size:])[0]
    theirs = RandomForestRegressor(12, random_state=0, max_samples=min(size, MAX_ROWS))
    theirs.fit(points[:size], targets[:size])
    errors = [np.std(p - targets[size:]) for p in (ours, theirs.predict(points[size:]))]
    assert errors[0] < 1.5 * errors[1]


def test_the_gaussian_process_matches_plain_algebra_in_prediction_and_gradient():
    rng = np.random.default_rng(0)
    inputs, scales = rng.random((5, 31)), np.array([1.0, 0, 1, 0, 1])
    targets, leans = np.sin(6 * inputs[0, :21]) + inputs[1, :21], np.array([0, 0.7, 0, -2, 0])
    weights, is_feature = np.array([9, 0.5, 2, 0.3, 0.1, 0.8, 0.01]), scales == 0

    def prior(weights):
        features = inputs[is_feature].T * weights[:5][is_feature] ** 0.5
        matern = Matern(weights[:5][~is_feature] ** -0.5, nu=2.5)(inputs[~is_feature].T)
        return features @ leans[is_feature], weights[-2] * matern + features @ features.T

    def likelihood(logs):
        mean, matrix = prior(np.exp(logs))
        noisy = matrix[:21, :21] + np.exp(logs[-1]) * np.eye(21)
        return stats.multivariate_normal(mean[:21], noisy).logpdf(targets)

    known, candidates = inputs[:, :21].copy(), inputs[:, 21:].copy()
    lower, slopes = covariance.covariances(known, known, weights, scales, True)
    whitener, means = covariance.whitener_of(lower, weights[-1]), leans * weights[:5] ** 0.5
    whitened = covariance.whiten(whitener, (targets - means @ known)[None])[0]
    ours = covariance.likelihood_slopes(known, whitened, whitener, slopes, weights, scales, means)
    assert ours == pytest.approx(optimize.approx_fprime(np.log(weights), likelihood), abs=1e-3)

    cross, _ = covariance.covariances(known, candidates, weights, scales, False)
    ours = covariance.posterior(candidates, cross, whitener, whitened, weights, scales, means)
    mean, matrix = prior(weights)
    gains = np.linalg.solve(matrix[:21, :21] + weights[-1] * np.eye(21), matrix[:21, 21:]).T
    assert ours[0] == pytest.approx(mean[21:] + gains @ (targets - mean[:21]), abs=1e-5)
    variances = np.diag(matrix[21:, 21:] - gains @ matrix[:21, 21:])
    assert ours[1] ** 2 == pytest.approx(variances, abs=1e-5)


def test_the_gaussian_process_stays_finite_on_constant_targets_and_twin_points():
    points = np.repeat(np.random.default_rng(0).random((3, 2)), 3, axis=0)
    model = GaussianProcess(ColdView(cube(2)))
    model.fit(model.view(points), Warps.only(np.zeros(7)), rounds=5)
    assert np.isfinite(model.predict(points)).all()


@pytest.mark.parametrize("form", [lambda x: x, lambda x: np.exp(9 * x), lambda x: 10 ** (200 * x)])
def test_the_chosen_warp_undoes_a_rising_function(form):
    points = np.random.default_rng(0).random((25, 2))
    truth = ((points - 0.3) ** 2).sum(axis=1)
    model, warps = GaussianProcess(ColdView(cube(2))), TARGETS["auto"](Ranking(points, form(truth)))
    model.fit(model.view(points), warps, rounds=12)
    assert np.corrcoef(warps.targets[model.warp], truth)[0, 1] > 0.97


@pytest.mark.parametrize("seed", range(10))
def test_every_warp_keeps_the_order_and_puts_failures_last(seed):
    rng = np.random.default_rng(seed)
    losses = np.append(rng.choice([-1e308, -1, 0, 1e-300, 2, 1e308, np.inf], rng.integers(9)), 2.0)
    warps = TARGETS["auto"](Ranking(np.zeros((len(losses), 1)), losses))
    assert np.isfinite(warps.log_densities).all()
    for targets in warps.targets:
        assert (np.diff(targets[losses.argsort()]) >= 0).all()
        assert targets[losses == np.inf].min(initial=np.inf) > targets[losses < np.inf].max()


def test_expected_improvement_is_right_far_into_the_tail():
    gains = np.array([3, 0, -2, -19.9, -20.1, -30])
    expected = np.log(2 * (stats.norm.pdf(gains) + gains * stats.norm.cdf(gains)))
    assert log_improvement(2 * gains, np.full(6, 2.0)) == pytest.approx(expected, abs=1e-3)
    assert np.isfinite(log_improvement(np.array([-1.0, 1]), np.zeros(2))).all()


def test_thinning_keeps_distinct_points_densest_at_the_focus():
    columns = np.random.default_rng(0).random((2, 200))
    focus, near = np.hypot(*columns).argmin(), np.hypot(*columns) < 0.5
    rows = covariance.thin_out(columns, focus, 64, np.full(4, 20.0), np.ones(2))
    assert len(set(rows)) == 64
    assert rows[0] == focus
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
