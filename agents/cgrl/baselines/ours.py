"""Our own search, as benchmark methods."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cgrl.advice.policy import Policy
from cgrl.advice.sources import AUTO, PolicySource
from cgrl.baselines.problem import Problem
from cgrl.optimizer import Optimizer
from cgrl.training.portfolio import greedy_portfolio
from cgrl_env.tasks import Task
from cgrl_env.tasks.yahpo.task import YahpoTask


@contextmanager
def _quietly() -> Iterator[None]:
    """Every job would say which knowledge it starts from."""
    logger = logging.getLogger("cgrl.knowledge")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@_quietly()
def search(
    problem: Problem, policy: PolicySource | None, pending: int = 1, **settings: Any
) -> None:
    """`Optimizer`, with `pending` trials in flight at all times, ending in order."""
    goal = problem.goal
    optimizer = Optimizer(
        problem.space,
        None if problem.seconds else problem.budget,
        problem.seed,
        policy,
        cost_budget=problem.seconds,
        objectives=dict(zip(goal.names, goal.directions, strict=True)) if goal.names else None,
        limits=map(str, goal.limits),
        **settings,
    )
    trials = deque(optimizer.ask() for _ in range(pending - 1))
    for _ in range(problem.budget):
        trials.append(optimizer.ask())
        trial = trials.popleft()
        measured = problem.measure(trial.config)
        optimizer.tell(trial, measured, problem.last_seconds if problem.seconds else None)


def _default_policy(problem: Problem) -> PolicySource | None:
    """Shipped knowledge has partly learned from YAHPO's models, so it isn't scored on them."""
    return None if isinstance(problem.task, YahpoTask) else AUTO


def defaults(problem: Problem) -> None:
    search(problem, _default_policy(problem))


@_quietly()
def sampler(problem: Problem, **options: Any) -> None:
    """`CGRLSampler`, told neither the space nor the budget."""
    from cgrl.baselines.samplers import run_sampler
    from cgrl.integrations.optuna.sampler import CGRLSampler

    run_sampler(problem, CGRLSampler(problem.seed, **options))


@_quietly()
def pruned_sampler(problem: Problem) -> None:
    from cgrl.baselines.pruned import run_pruned
    from cgrl.integrations.optuna.pruner import CGRLPruner
    from cgrl.integrations.optuna.sampler import CGRLSampler

    run_pruned(problem, CGRLSampler(problem.seed, _default_policy(problem)), CGRLPruner())


def portfolio(problem: Problem, size: int) -> None:
    """The greedy portfolio of the family's training instances, and then the search."""
    search(problem, _portfolio_policy(problem.task, size))


@cache
def _portfolio_policy(task: Task, size: int) -> Policy:
    return Policy.from_points(task.space, greedy_portfolio(task, size))
