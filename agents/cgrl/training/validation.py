"""Scoring a policy on fixed instances and seeds."""

import math
from collections.abc import Sequence

import numpy as np

from cgrl.policy import Policy
from cgrl_env.search import Search, SearchSettings
from cgrl_env.tasks import Task

_EPISODES = 48
_NOTHING_FOUND = 300.0


def validation_regret(
    policy: Policy, task: Task, instances: Sequence[str], settings: SearchSettings
) -> float:
    """The mean regret from the end of the policy's opening to its horizon."""
    regrets = []
    for seed in range(math.ceil(_EPISODES / len(instances)) * len(instances)):
        instance = instances[seed % len(instances)]
        search = Search(task.space, policy.horizon, settings, seed)
        for step in range(1, policy.horizon + 1):
            point = search.propose(policy.center(search)).point
            search.record(point, float(task.losses(instance, point[None])[0]))
            if step >= min(policy.opening, policy.horizon):
                regrets.append(task.scale(instance).regret(search.history.best_loss))
    return float(np.nan_to_num(regrets, posinf=_NOTHING_FOUND).mean())
