"""Turning a candidate's folds into metrics, and ranking candidates by those."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cgrl.integrations.sklearn.private import TIMES, Fit, metrics_of
from cgrl_env.errors import require_known
from cgrl_env.search import Goal
from cgrl_env.search.goal import Objectives
from cgrl_env.search.metrics import failure, read
from cgrl_env.search.trials import Reading, State, Trials


def goal_of(objectives: Objectives | None) -> Goal:
    """As everywhere in scikit-learn, a score is better if it is higher."""
    goal = Goal.named(objectives, direction="maximize")
    if not goal.names or isinstance(objectives, Mapping):
        return goal
    return replace(
        goal, directions=tuple("minimize" if name in TIMES else "maximize" for name in goal.names)
    )


def reading(goal: Goal, refit: Any, fits: Sequence[Fit]) -> Reading:
    """With no objective named, it follows the metric that `refit` names, or else the first."""
    if not (metrics := metrics_of(fits)):
        return failure(goal)
    if not goal.names:
        return Reading((metrics.get(refit if isinstance(refit, str) else "", _first(metrics)),))
    for name in goal.names:
        require_known("objective", name, metrics)
    # A candidate whose only scorer failed still has its times.
    return read(goal, metrics) if _has_score(metrics) else failure(goal)


def rank(goal: Goal, readings: Sequence[Reading]) -> tuple[list[int], list[int]]:
    """The places of those that didn't fail, best first, and of those on the front."""
    trials = Trials(1)
    for place, own in enumerate(readings):
        trials.end(trials.start(np.array([float(place)]), None), State.FINISHED, own)
    ranking = goal.rank(trials)
    return ranking.order.tolist(), ranking.front.tolist()


def _first(metrics: Mapping[str, float]) -> float:
    return next(iter(metrics.values()))


def _has_score(metrics: Mapping[str, float]) -> bool:
    return any(math.isfinite(value) for name, value in metrics.items() if name not in TIMES)
