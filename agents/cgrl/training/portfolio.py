"""The greedy portfolio: a few configurations that, between them, do well on every instance."""

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.winners import greedy_rows
from cgrl_env.tasks import Task


def greedy_portfolio(task: Task, size: int) -> Floats:
    """From the training instances' winners and random draws, judged on those instances."""
    instances = task.instances("train")
    draws = task.space.sample(1000, np.random.default_rng(0))
    winners = [task.survey(instance).winners for instance in instances]
    candidates = np.unique(np.vstack([draws, *winners]), axis=0)
    regrets = np.array([task.scale(i).regret(task.losses(i, candidates)) for i in instances]).T
    finite = np.isfinite(regrets)
    return candidates[greedy_rows(np.where(finite, regrets, regrets[finite].max()), size)]
