"""What a family's train instances teach a search: a prior, and their winners."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from cgrl_env.errors import require_known
from cgrl_env.jit import Floats
from cgrl_env.search.models.prior import Prior
from cgrl_env.search.models.prior_view import Branch, Match, PriorView
from cgrl_env.search.winners import Winners, greedy_rows
from cgrl_env.space import Space
from cgrl_env.tasks.fitting import fit_prior
from cgrl_env.tasks.task import Task

EXPERIENCES = ("all", "prior", "none")
MAX_TASKS, LEADERS, FOLDS = 128, 6, 3
_DRAWS, _NEARBY, _WIDTHS = 2_000, 600, (0.25, 0.2, 0.12, 0.08)
_SURVEY_ROUNDS = slice(3, None, 4)  # from a rough winner to a finely tuned one
_ALL_ROUNDERS, _BRANCH_DRAWS = 24, 256

_Lessons = dict[tuple[tuple[str, ...], str], "Experience"]
_BY_FINGERPRINT: dict[str, _Lessons] = {}  # so that the environments of a vector share them
_BY_TASK = WeakKeyDictionary[Task, _Lessons]()


@dataclass(frozen=True, eq=False)
class Experience:
    space: Space
    priors: Sequence[Prior] = ()
    winners: Winners | None = None

    @cached_property
    def views(self) -> list[PriorView]:
        """Its priors, in its own space."""
        space = self.space
        count = _BRANCH_DRAWS * min(1 + 3 * int(space.has_children.sum()), 8)
        draws, anchors = space.sample(count, np.random.default_rng(0)), np.zeros(len(space), bool)
        branches = [Branch(space, [Match(prior, space)], anchors, draws) for prior in self.priors]
        return [PriorView(space, [branch]) for branch in branches]


def experience_of(task: Task, kind: str = "all", unseen: str | None = None) -> Experience:
    """From the train split, without the fold of the instance `unseen`. Each is learned once.

    Args:
        kind: "all", the "prior" alone, or "none".
    """
    require_known("experience", kind, EXPERIENCES)
    instances = list(task.splits.get("train", ()))[:MAX_TASKS]
    origins = list(dict.fromkeys(map(task.origin, instances)))
    if unseen is not None and task.origin(unseen) in origins:
        fold = origins[origins.index(task.origin(unseen)) % FOLDS :: FOLDS]
        instances = [instance for instance in instances if task.origin(instance) not in fold]
    # Learning takes thousands of evaluations. A family that can't even survey its scale has none.
    if kind == "none" or not instances or task.has_moving_scale:
        return Experience(task.space)
    if task.fingerprint:
        learned = _BY_FINGERPRINT.setdefault(task.fingerprint, {})
    else:
        learned = _BY_TASK.setdefault(task, {})
    if (key := (tuple(instances), kind)) not in learned:
        learned[key] = _learn(task, instances, with_winners=kind == "all")
    return learned[key]


def _learn(task: Task, instances: Sequence[str], with_winners: bool) -> Experience:
    def losses(points: Floats) -> Floats:
        return np.array([task.losses(instance, points) for instance in instances]).T

    table = Table(losses, task.space)
    prior = table.prior()
    if not with_winners:
        return Experience(task.space, [prior])
    tuned = np.vstack([task.survey(instance).winners[_SURVEY_ROUNDS] for instance in instances])
    table.add(np.unique(tuned, axis=0))
    regrets = np.minimum(table.regrets(), 1)
    rows = np.union1d(greedy_rows(regrets, _ALL_ROUNDERS), regrets.argmin(axis=0))
    winners = Winners(table.points[rows], regrets[rows].astype(np.float32))
    return Experience(task.space, [prior], winners)


class Table:
    """The losses of many tasks at the same points: random ones, then some near each task's best.

    `tasks` gives a column of losses for each.
    """

    def __init__(
        self, tasks: Callable[[Floats], Floats], space: Space, starts: Floats | None = None
    ) -> None:
        rng = np.random.default_rng(0)
        self._tasks, self._space = tasks, space
        self.points = space.sample(_DRAWS, rng)
        self._losses, self._random = self._evaluate(self.points), len(self.points)
        if starts is not None and len(starts):
            self.add(starts)
        for width in _WIDTHS:
            leaders = self._losses.argsort(axis=0)[:LEADERS].ravel()
            parents = self.points[rng.choice(leaders, _NEARBY)]
            moves = rng.normal(0, width, parents.shape) * (rng.random(parents.shape) < 0.6)
            nearby, _, allowed = space.legalise(parents + moves)
            self.add(nearby[allowed])

    def add(self, points: Floats) -> None:
        self.points = np.vstack([self.points, points])
        self._losses = np.vstack([self._losses, self._evaluate(points)])

    def regrets(self) -> Floats:
        """1 at the median of the random points. A failure is as bad as the worst."""
        columns = []
        for gaps in (self._losses / 2 - self._losses.min(axis=0) / 2).T:
            random = gaps[: self._random]
            worse = random[(random > 0) & np.isfinite(random)]
            columns.append(np.fmin(gaps / (np.median(worse) if len(worse) else 1.0), 10.0))
        return np.column_stack(columns)

    def prior(self) -> Prior:
        space, regrets = self._space, self.regrets()
        # What a user doesn't tune is guessed to be set as in a good configuration.
        guesses = space.numbers(self.points[np.log(regrets + 0.1).mean(axis=1).argsort()[:1]])
        return fit_prior(space, space.numbers(self.points), regrets, guesses)

    def _evaluate(self, points: Floats) -> Floats:
        losses = self._tasks(points)
        return np.where(np.isfinite(losses), losses, np.inf)
