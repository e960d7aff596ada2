"""What every method is given: one instance, a budget and a seed."""

import math
import time
from dataclasses import dataclass, field

from cgrl_env.jit import Floats
from cgrl_env.space import Config, Space
from cgrl_env.tasks import Task


class BudgetSpent(Exception):
    """Raised by `Problem.evaluate` to end a method's run."""


@dataclass
class Evaluations:
    """Everything that a run evaluated, one entry each."""

    points: list[Floats] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    fidelities: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    objective_seconds: float = 0.0


class Problem:
    """A method is a function that takes a `Problem` and calls `evaluate` until it is stopped."""

    def __init__(self, task: Task, instance: str, budget: int, seed: int) -> None:
        self.space: Space = task.space
        self.budget = budget
        self.seed = seed
        self.task = task
        """For methods that learn from the family's training instances."""
        self.evaluations = Evaluations()
        self._instance = instance
        self._spent = 0.0

    @property
    def population(self) -> int:
        """For population methods, whose usual sizes would spend a tuning budget at once."""
        return max(6, round(2 * math.sqrt(self.budget)))

    def evaluate(self, config: Config, fidelity: float = 1.0, trained: float = 0.0) -> float:
        """The loss of `config`; NaN if it is forbidden.

        A `fidelity` below 1 costs that share of an evaluation, less the share already `trained`.
        """
        return self.evaluate_point(self.space.encode(config), fidelity, trained)

    def evaluate_point(self, point: Floats, fidelity: float = 1.0, trained: float = 0.0) -> float:
        """As `evaluate`, for a point of the unit cube."""
        cost = fidelity - trained
        if self._spent + cost > self.budget + 1e-9:
            raise BudgetSpent
        started = time.process_time()
        legal, _, allowed = self.space.legalise(point[None])
        if not allowed[0]:
            loss = math.nan
        elif fidelity < 1:
            loss = self.task.partial_loss(self._instance, self.space.decode(point), fidelity)
        else:
            loss = float(self.task.losses(self._instance, legal)[0])
        self._spent += cost
        self.evaluations.objective_seconds += time.process_time() - started
        self.evaluations.points.append(legal[0])
        self.evaluations.losses.append(loss)
        self.evaluations.fidelities.append(fidelity)
        self.evaluations.costs.append(cost)
        return loss

    def worst_if_failed(self, loss: float) -> float:
        """For methods with no notion of failure: the worst loss so far stands in for one."""
        if math.isfinite(loss):
            return loss
        return max(filter(math.isfinite, self.evaluations.losses), default=0.0)
