"""Methods that never look at a loss."""

import math

import numpy as np
from scipy.stats import qmc

from cgrl.baselines.problem import Problem
from cgrl_env.jit import Floats, Ints
from cgrl_env.search.distance import nearest
from cgrl_env.space import Space


def grid_levels(space: Space, numeric: int) -> Ints:
    """How many values each parameter has on a grid: all of a category's, or up to `numeric`."""
    capped = np.minimum(np.where(space.levels == 0, numeric, space.levels), numeric)
    return np.where(space.categorical, space.levels, capped)


def grid_points(space: Space, numeric: int, count: int, rng: np.random.Generator) -> Floats:
    """Up to `count` distinct points of a grid, in random order. A larger grid is sampled."""
    levels = grid_levels(space, numeric)
    if math.prod(levels.tolist()) <= 20 * count:
        cells = np.indices(levels.tolist()).reshape(len(levels), -1).T
    else:
        cells = rng.integers(levels, size=(20 * count, len(levels)))
    points, _, allowed = space.legalise((cells + 0.5) / levels)
    return rng.permutation(np.unique(points[allowed], axis=0))[:count]


def grid(problem: Problem) -> None:
    """The coarsest grid that fills the budget."""
    rng = np.random.default_rng(problem.seed)
    for numeric in range(2, problem.budget + 3):
        points = grid_points(problem.space, numeric, problem.budget, rng)
        if len(points) == problem.budget:
            break
    for point in points:
        problem.evaluate_point(point)


def sobol(problem: Problem) -> None:
    sequence = qmc.Sobol(len(problem.space), seed=problem.seed)
    for point in sequence.random_base2(math.ceil(math.log2(problem.budget))):
        problem.evaluate_point(point)


def adaptive_random(problem: Problem, candidates: int) -> None:
    """ART-HPO, reconstructed: of some random candidates, the farthest from all evaluated points."""
    rng, space = np.random.default_rng(problem.seed), problem.space
    evaluated = np.empty((problem.budget, len(space)))
    for step in range(problem.budget):
        pool = space.legalise(rng.random((candidates, len(space)))).points
        evaluated[step] = pool[nearest(pool, evaluated[:step], space.distance_scales).argmax()]
        problem.evaluate_point(evaluated[step])
