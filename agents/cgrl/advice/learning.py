"""Learning a prior from the records of past studies."""

from dataclasses import replace
from functools import partial

import numpy as np

from cgrl.advice.policy import Policy
from cgrl.advice.sources import AUTO, PolicySource, as_advice
from cgrl_env.errors import InputError
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.settings import SearchSettings
from cgrl_env.space import Space
from cgrl_env.tasks.experience import LEADERS, MAX_TASKS, Table
from cgrl_env.tasks.recorded.records import Records
from cgrl_env.tasks.recorded.task import RecordedTask

_LEAST_TASKS = 30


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
    winners = np.vstack([task.best_trials(name, LEADERS) for name in names[:MAX_TASKS]])
    inherited = {m.prior: None for v in task.base for branch in v.branches for m in branch.matches}
    count = min(len(names), MAX_TASKS)
    copies = partial(task.model.plausible, count, max(_LEAST_TASKS // count, 1))
    priors = [Table(copies, task.space, winners).prior(), *inherited]
    if len(names) > 1 or not len(winners):
        return Policy.from_priors(task.space, priors)
    # A model of one study can't say where tasks agree, but its winner is a fair first try.
    policy = Policy.from_points(task.space, winners[:1])
    return replace(policy, opening=SearchSettings.initial_design, adapts=True, priors=priors)
