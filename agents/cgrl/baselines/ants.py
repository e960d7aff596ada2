"""Ant colony optimisation for continuous domains, from pygmo."""

import numpy as np
import pygmo

from cgrl.baselines.problem import Problem


class _Cube:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def __deepcopy__(self, memo: object) -> _Cube:
        return self  # pygmo copies its problems, and a copy would keep its own evaluations

    def fitness(self, point: np.ndarray) -> list[float]:
        return [self._problem.worst_if_failed(self._problem.evaluate_point(point))]

    def get_bounds(self) -> tuple[list[float], list[float]]:
        return [0.0] * len(self._problem.space), [1.0] * len(self._problem.space)


def ant_colony(problem: Problem) -> None:
    """The archive of solutions is the whole colony, as in pygmo's defaults."""
    ants = problem.population
    colony = pygmo.gaco(gen=max(1, problem.budget // ants), ker=ants, seed=problem.seed)
    pygmo.algorithm(colony).evolve(pygmo.population(_Cube(problem), ants, seed=problem.seed))
