"""Scoring a policy on fixed instances and seeds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cgrl.advice import Advice
from cgrl.optimizer import AdvisedSearch
from cgrl_env.jit import Floats
from cgrl_env.search import Goal
from cgrl_env.tasks import Task

_EPISODES = 48
_NOTHING_FOUND = 300.0


def regret_curves(
    policy: Advice | None, task: Task, instances: Sequence[str], budget: int, **settings: Any
) -> Floats:
    """The best regret so far, by round, instance and evaluation."""
    curves = np.empty((math.ceil(_EPISODES / len(instances)), len(instances), budget))
    for seed, curve in enumerate(curves.reshape(-1, budget)):
        instance = instances[seed % len(instances)]
        search = AdvisedSearch(task.space, Goal(budget), seed, policy, **settings)
        for step in range(budget):
            point = search.suggest().point
            search.finish(search.start(point), float(task.losses(instance, point[None])[0]))
            curve[step] = task.scale(instance).regret(search.ranking.best_loss)
    return np.nan_to_num(np.minimum(curves, task.max_regret), posinf=_NOTHING_FOUND)
