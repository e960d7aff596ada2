"""Judging configurations whose values are noisy."""

import math
from collections import defaultdict

import numpy as np

from cgrl_env.jit import Floats, Ints
from cgrl_env.search.beliefs import Beliefs
from cgrl_env.search.draws import new_stream
from cgrl_env.search.goal import Goal
from cgrl_env.search.ranking import Ranking
from cgrl_env.search.settings import SearchSettings
from cgrl_env.search.trials import State, Trials
from cgrl_env.space import Space

_CONTENDERS = 64
_MODEL_WORTH = 4  # in trials of the configuration itself


def contenders(ranking: Ranking, trials: Trials, beliefs: Beliefs) -> tuple[Ints, Floats, Ints]:
    """The best rows, the target that each is expected to have, and how often each was tried."""
    rows = ranking.order[:_CONTENDERS]
    if len(ranking.front):
        rows = rows[ranking.feasible[rows]]
    counts = np.bincount(trials.rows)[rows]
    own = counts / (counts + _MODEL_WORTH)
    modelled = beliefs.predict(ranking.points[rows])[0]
    return rows, own * beliefs.targets[rows] + (1 - own) * modelled, counts


def honest_best(space: Space, goal: Goal, trials: Trials) -> tuple[int, float, float]:
    """The best row by the model, its value, and that value's standard error.

    A configuration is repeated because its first value was good, so that value is left out.
    """
    ranking = goal.rank(trials)
    beliefs = Beliefs(space, SearchSettings(), (), new_stream(np.random.default_rng(0)))
    beliefs.update(ranking.objectives[0], trials.points[:0], ranking.order[0])
    rows, expected, counts = contenders(ranking, trials, beliefs)
    draws = defaultdict(list)
    for trial, row in zip(trials.ended, trials.rows, strict=True):
        if trial.state is State.FINISHED:
            draws[row].append(trial.value)
    # The luckiest of many single draws would win too often.
    is_proven = counts >= min(int(counts.max()), 3)
    best = int(rows[is_proven][expected[is_proven].argmin()])
    fresh = draws[best][1:] or draws[best]
    freedom = sum(len(values) - 1 for values in draws.values())
    squares = sum(np.var(values) * len(values) for values in draws.values())
    error = math.sqrt(squares / freedom / len(fresh)) if freedom else math.inf
    return best, float(np.mean(fresh)), error
