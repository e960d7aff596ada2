"""What is known of the trade-off between an instance's metrics, and regret against that."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import moocore
import numpy as np

from cgrl_env.errors import InputError, require_known
from cgrl_env.jit import Floats
from cgrl_env.search.goal import Goal, Limit
from cgrl_env.space import Space
from cgrl_env.tasks.survey import survey
from cgrl_env.tasks.task import Scale, Task

FEASIBLE_SHARE = 0.2
_DRAWS, _TIMED_DRAWS = 4_000, 60
_ROUNDS, _CHILDREN = 30, 300


class KnownFront(NamedTuple):
    """Each array has a column for each metric, negated where higher is better."""

    draws: Floats
    """Of random configurations."""
    front: Floats
    """The best known."""

    def adding(self, losses: Floats) -> KnownFront:
        return self._replace(front=nondominated(np.vstack([self.front, losses])))

    @property
    def reference(self) -> Floats:
        return np.median(self.draws, axis=0)

    @property
    def scales(self) -> list[Scale]:
        """Of each metric alone."""
        pairs = np.column_stack([self.front.min(axis=0), self.reference])
        return [Scale(*pair) for pair in pairs.tolist()]

    @property
    def bound(self) -> float:
        """The limit on the last metric that a fifth of the space meets."""
        return float(np.quantile(self.draws[:, -1], FEASIBLE_SHARE))

    @property
    def limited_scale(self) -> Scale:
        """Of the first metric, among the configurations that meet `bound`."""
        front, draws = (rows[rows[:, -1] <= self.bound, 0] for rows in (self.front, self.draws))
        return Scale(float(front.min()), float(np.median(draws)))


class Hypervolume:
    """Of a growing set of evaluations, as a share of the best known front's."""

    def __init__(self, known: KnownFront) -> None:
        self._reference = known.reference
        self._whole = moocore.hypervolume(known.front, self._reference)
        if not self._whole:
            raise InputError(
                "No known configuration beats the median one on every objective, so the front "
                "has no hypervolume. Leave out the objective that hardly varies."
            )
        self._front = np.empty((0, len(self._reference)))
        self.share = 0.0

    @property
    def regret(self) -> float:
        return 100 * (1 - self.share)

    def add(self, losses: Floats) -> float:
        """Returns the regret. A failure adds nothing."""
        if np.isfinite(losses).all() and (losses < self._reference).all():
            self._front = nondominated(np.vstack([self._front, losses]))
            self.share = moocore.hypervolume(self._front, self._reference) / self._whole
        return self.regret


def nondominated(losses: Floats) -> Floats:
    finite = losses[np.isfinite(losses).all(axis=1)]
    return moocore.filter_dominated(finite) if len(finite) else finite


def goal_of(task: Task, objectives: Sequence[str], **fields: Any) -> Goal:
    """With each objective in the direction that the task gives it."""
    names = Goal.named(objectives).names
    for name in names:
        require_known("metric", name, task.metrics)
    return Goal.named({name: task.metrics[name] for name in names}, **fields)


def metric_names(goal: Goal) -> list[str]:
    return [*goal.names, *(limit.metric for limit in goal.limits)]


def limit_of(task: Task, metric: str, known: KnownFront) -> Limit:
    if task.metrics[metric] == "minimize":
        return Limit(metric, "<=", known.bound)
    return Limit(metric, ">=", -known.bound)


def loss_table(goal: Goal, measured: Mapping[str, Any]) -> Floats:
    return np.array([measured[name] for name in goal.names], float).T * goal.signs


def survey_front(task: Task, instance: str, goal: Goal) -> KnownFront:
    """Random draws and an evolutionary search. A task that really trains gets a few draws alone."""

    def objective(points: Floats) -> Floats:
        return loss_table(goal, task.measure(instance, points))

    rng = np.random.default_rng(0)
    points = task.space.sample(_TIMED_DRAWS if task.is_timed else _DRAWS, rng)
    losses = objective(points)
    finite = np.isfinite(losses).all(axis=1)
    if not finite.any():
        raise InputError(f"No random configuration has finite values of {', '.join(goal.names)}.")
    known = KnownFront(losses[finite], nondominated(losses))
    if task.is_timed:
        return known

    def limited(points: Floats) -> Floats:
        losses = objective(points)
        return np.where(losses[:, -1] <= known.bound, losses[:, 0], np.nan)

    # The best under the limit is one point of the front, and needs a search of its own.
    points = np.vstack([points, survey(task.space, limited).winners])
    losses = np.vstack([losses, objective(points[len(losses) :])])
    return known.adding(_evolve(task.space, objective, points, losses, rng))


def _evolve(
    space: Space,
    objective: Callable[[Floats], Floats],
    points: Floats,
    losses: Floats,
    rng: np.random.Generator,
) -> Floats:
    for width in np.geomspace(0.4, 0.02, _ROUNDS):
        finite = np.flatnonzero(np.isfinite(losses).all(axis=1))
        kept = finite[moocore.is_nondominated(losses[finite])]
        # Crossing two members of the front fills the gap between them.
        first, second = points[rng.choice(kept, (2, _CHILDREN))]
        crossed = np.where(rng.random(first.shape) < 0.2, second, first)
        moves = rng.normal(0, width, first.shape) * (rng.random(first.shape) < 0.4)
        children, _, allowed = space.legalise(crossed + moves)
        children = children[allowed]
        points = np.vstack([points[kept], children])
        losses = np.vstack([losses[kept], objective(children)])
    return losses
