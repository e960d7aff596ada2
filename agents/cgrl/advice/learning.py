"""Learning priors: from a task family, and from the records of past studies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cgrl.advice.policy import Policy
from cgrl.advice.sources import AUTO, PolicySource, as_advice
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search.models.prior import Prior
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.settings import SearchSettings
from cgrl_env.space import Space
from cgrl_env.tasks import Task
from cgrl_env.tasks.fitting import fit_prior
from cgrl_env.tasks.recorded.records import Records
from cgrl_env.tasks.recorded.task import RecordedTask

MAX_TASKS, _LEAST_TASKS = 128, 30
_DRAWS, _NEARBY, _WIDTHS = 2_000, 600, (0.25, 0.2, 0.12, 0.08)
_LEADERS = 6


def learn(records: Records, base: PolicySource | None = AUTO) -> Policy:
    """A policy for the next study, from past ones.

    Args:
        records: from `cgrl.read_runs`.
        base: the knowledge to build on, where it fits the records' parameters. It takes what
            `policy=` takes: by default the shipped knowledge, and None for none.
    """
    if not isinstance(records, Records):
        raise InputError(f"learn() takes what cgrl.read_runs() returns, not {records!r}.")
    views = base_views(base, records.space)
    return learn_from_models(RecordedTask(records, base=views))


def base_views(base: PolicySource | None, space: Space) -> list[PriorView]:
    advice = as_advice(base)
    return advice.views(space) if advice else []


def learn_from_models(task: RecordedTask) -> Policy:
    """The prior of its studies, with the priors that their models were built on."""
    names = [study.name for study in task.studies]
    winners = np.vstack([task.best_trials(name, _LEADERS) for name in names[:MAX_TASKS]])
    inherited = {m.prior: None for v in task.base for branch in v.branches for m in branch.matches}
    count = min(len(names), MAX_TASKS)
    copies = partial(task.model.plausible, count, max(_LEAST_TASKS // count, 1))
    priors = [_fit_to(copies, task.space, winners), *inherited]
    if len(names) > 1 or not len(winners):
        return Policy.from_priors(task.space, priors)
    # A model of one study can't say where tasks agree, but its winner is a fair first try.
    policy = Policy.from_points(task.space, winners[:1])
    return replace(policy, opening=SearchSettings.initial_design, adapts=True, priors=priors)


def learn_prior(task: Task) -> Prior:
    """From its train split."""
    instances = task.instances("train")[:MAX_TASKS]
    return _fit_to(
        lambda points: np.array([task.losses(i, points) for i in instances]).T, task.space
    )


def _fit_to(tasks: Callable[[Floats], Floats], space: Space, starts: Floats | None = None) -> Prior:
    """`tasks` gives a column of losses for each: at random points, then near each's best."""
    rng = np.random.default_rng(0)

    def losses_at(points: Floats) -> Floats:
        losses = tasks(points)
        return np.where(np.isfinite(losses), losses, np.inf)

    points = space.sample(_DRAWS, rng)
    losses, random = losses_at(points), len(points)
    if starts is not None and len(starts):
        points, losses = np.vstack([points, starts]), np.vstack([losses, losses_at(starts)])
    for width in _WIDTHS:
        parents = points[rng.choice(losses.argsort(axis=0)[:_LEADERS].ravel(), _NEARBY)]
        moves = rng.normal(0, width, parents.shape) * (rng.random(parents.shape) < 0.6)
        nearby, _, allowed = space.legalise(parents + moves)
        points = np.vstack([points, nearby[allowed]])
        losses = np.vstack([losses, losses_at(nearby[allowed])])
    gaps = losses / 2 - losses.min(axis=0) / 2
    regrets = np.column_stack([_regrets(column, random) for column in gaps.T])
    # What a user doesn't tune is guessed to be set as in a good configuration.
    guesses = space.numbers(points[np.log(regrets + 0.1).mean(axis=1).argsort()[:1]])
    return fit_prior(space, space.numbers(points), regrets, guesses)


def _regrets(gaps: Floats, random: int) -> Floats:
    """1 at the median of the first so many. A failure is as bad as the worst."""
    worse = gaps[:random][(gaps[:random] > 0) & np.isfinite(gaps[:random])]
    return np.fmin(gaps / (np.median(worse) if len(worse) else 1.0), 10.0)
