"""Population methods from cmaes and pymoo. They search the unit cube, which is then legalised."""

import importlib

import numpy as np
from cmaes import CMA
from pymoo.core.problem import ElementwiseProblem
from pymoo.optimize import minimize

from cgrl.baselines.problem import Problem


def cma_es(problem: Problem) -> None:
    size = len(problem.space)
    bounds = np.tile([0.0, 1.0], (size, 1))
    strategy = CMA(np.full(size, 0.5), sigma=0.25, bounds=bounds, seed=problem.seed)
    while True:
        points = [strategy.ask() for _ in range(strategy.population_size)]
        strategy.tell([(x, problem.worst_if_failed(problem.evaluate_point(x))) for x in points])


class _Cube(ElementwiseProblem):
    def __init__(self, problem: Problem) -> None:
        super().__init__(n_var=len(problem.space), xl=0.0, xu=1.0)
        self._problem = problem

    def _evaluate(self, point: np.ndarray, out: dict[str, float]) -> None:
        out["F"] = self._problem.worst_if_failed(self._problem.evaluate_point(point))


def pymoo(problem: Problem, algorithm: str) -> None:
    module = importlib.import_module(f"pymoo.algorithms.soo.nonconvex.{algorithm.lower()}")
    method = getattr(module, algorithm)(pop_size=problem.population)
    minimize(_Cube(problem), method, ("n_eval", problem.budget), seed=problem.seed)
