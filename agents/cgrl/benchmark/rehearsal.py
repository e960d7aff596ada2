"""A short run before a timed one, so that the first job of a process isn't charged its imports."""

import contextlib
import warnings

from cgrl.baselines.method import Method
from cgrl.baselines.problem import BudgetSpent, Problem
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.loading import load_object
from cgrl_env.space import Config
from cgrl_env.tasks import Task, VectorTask

_EVALUATIONS = 12  # past every method's random start
_rehearsed: set[tuple[str, bool, bool, bool]] = set()


class _Slope(VectorTask):
    """Stands in for a task, in its space and at no cost."""

    def __init__(self, task: Task) -> None:
        self.space, self.splits, self.metrics = task.space, task.splits, task.metrics

    def losses(self, instance: str, points: Floats) -> Floats:
        return points.mean(axis=1)

    def measure(self, instance: str, points: Floats) -> dict[str, Floats]:
        return dict.fromkeys(self.metrics, self.losses(instance, points))

    def partial_loss(self, instance: str, config: Config, fidelity: float) -> float:
        return self.loss(instance, config) + 1 - fidelity


def rehearse(method: Method, problem: Problem) -> None:
    key = method.name, problem.goal.has_several, bool(problem.goal.limits), bool(problem.seconds)
    if key in _rehearsed or method.runs_users_code:  # which may count on being called once
        return
    _rehearsed.add(key)
    task, seconds = _Slope(problem.task), problem.seconds and 600.0
    with contextlib.suppress(BudgetSpent, InputError), warnings.catch_warnings(action="ignore"):
        if method.check:
            method.check(task)
        stand_in = Problem(task, problem.instance, _EVALUATIONS, 0, problem.goal, seconds)
        load_object(method.function)(stand_in, **method.settings)
