"""The greedy portfolio: a few configurations that, between them, do well on every instance."""

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.tasks import Task


def greedy_rows(regrets: Floats, size: int) -> list[int]:
    """Repeatedly take the row that most lowers the mean of the columns' best regrets."""
    best = np.full(regrets.shape[1], np.inf)
    rows: list[int] = []
    for _ in range(min(size, len(regrets))):
        means = np.minimum(regrets, best).mean(axis=1)
        means[rows] = np.inf
        rows.append(int(np.lexsort((regrets.mean(axis=1), means))[0]))
        best = np.minimum(best, regrets[rows[-1]])
    return rows


def greedy_portfolio(task: Task, size: int) -> Floats:
    """From the training instances' winners and random draws, judged on those instances."""
    instances = task.instances("train")
    draws = task.space.sample(1000, np.random.default_rng(0))
    winners = [task.survey(instance).winners for instance in instances]
    candidates = np.unique(np.vstack([draws, *winners]), axis=0)
    regrets = np.array([task.scale(i).regret(task.losses(i, candidates)) for i in instances]).T
    finite = np.isfinite(regrets)
    return candidates[greedy_rows(np.where(finite, regrets, regrets[finite].max()), size)]
