"""PPO that learns within the run: the published method, its ablations, and PPO-basic."""

from typing import Any

import numpy as np

from cgrl.baselines.problem import Problem
from cgrl.training.online import OneEpisode, online_model
from cgrl_env.env import TuningEnv
from cgrl_env.jit import Floats
from cgrl_env.tasks import VectorTask


class _OneInstance(VectorTask):
    """The problem as a task family, so that the environment's evaluations are recorded."""

    def __init__(self, problem: Problem) -> None:
        self.space, self.splits = problem.space, {"test": ["instance"]}
        self._problem = problem

    def losses(self, instance: str, points: Floats) -> Floats:
        return np.array([self._problem.evaluate_point(point) for point in points])


def online(problem: Problem, **options: Any) -> None:
    task = _OneInstance(problem)
    env = TuningEnv(task, budget=problem.budget, preset="paper", center="online", **options)
    online_model(env, problem.seed).learn(problem.budget, OneEpisode(env))
