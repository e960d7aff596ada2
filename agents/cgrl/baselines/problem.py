"""What every method is given: one instance, a budget and a seed."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise

from cgrl_env.jit import Floats
from cgrl_env.search import Goal
from cgrl_env.space import Config, Space
from cgrl_env.tasks import Task
from cgrl_env.tasks.fronts import metric_names


class BudgetSpent(Exception):
    """Raised by `Problem.evaluate` to end a method's run."""


@dataclass
class Evaluations:
    """Everything that a run evaluated, one entry each."""

    points: list[Floats] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    fidelities: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    metrics: list[dict[str, float]] = field(default_factory=list)
    """Those that the goal names."""
    seconds: list[float] = field(default_factory=list)
    """The CPU time from the run's start to each one's end, with the method's own."""
    test_losses: dict[int, float] = field(default_factory=dict)
    """By index, of the models that their configuration alone doesn't give."""
    objective_seconds: float = 0.0


class Problem:
    """A method is a function that takes a `Problem` and calls `evaluate` until it is stopped."""

    def __init__(
        self,
        task: Task,
        instance: str,
        budget: int,
        seed: int,
        goal: Goal | None = None,
        seconds: float | None = None,
    ) -> None:
        self.space: Space = task.space
        self.budget = budget
        self.seed = seed
        self.goal = goal or Goal()
        """Its `names` are empty if the loss is the one objective and nothing is limited."""
        self.seconds = seconds
        """A budget in CPU time. With it, `budget` is only a cap."""
        self.task, self.instance = task, instance
        """For methods that learn from the family's training instances, or train by themselves."""
        self.evaluations = Evaluations()
        self.last_seconds = 0.0
        """The last evaluation's CPU time, with the method's own since the one before."""
        self._spent = self._elapsed = 0.0
        self._clock = time.process_time()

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
        self._require(fidelity - trained)
        started = time.process_time()
        legal, _, allowed = self.space.legalise(point[None])
        if not allowed[0]:
            metrics = dict.fromkeys(self.task.metrics, math.nan)
        elif fidelity < 1:
            config = self.space.decode(point)
            metrics = {"loss": self.task.partial_loss(self.instance, config, fidelity)}
        elif self.goal.names or self.task.is_timed:
            metrics = {n: float(v[0]) for n, v in self.task.measure(self.instance, legal).items()}
        else:
            metrics = {"loss": float(self.task.losses(self.instance, legal)[0])}
        self.record(legal[0], metrics, fidelity, trained, started)
        return metrics["loss"]

    def measure(self, config: Config) -> float | dict[str, float]:
        """What a user's objective would return: the metrics that `goal` names, or else the loss."""
        loss = self.evaluate(config)
        return self.evaluations.metrics[-1] if self.goal.names else loss

    def train(self, config: Config, fidelities: Sequence[float]) -> Generator[float]:
        """The loss at each of the rising `fidelities`. Close it to stop, and pay for no more."""
        [point], _, [allowed] = self.space.legalise(self.space.encode(config)[None])
        with closing(self.task.curve(self.instance, self.space.decode(point), fidelities)) as curve:
            for trained, fidelity in pairwise([0, *fidelities]):
                self._require(fidelity - trained)
                started = time.process_time()
                loss = next(curve) if allowed else math.nan
                self.record(point, {"loss": loss}, fidelity, trained, started)
                yield loss

    def record(
        self,
        point: Floats,
        metrics: dict[str, float],
        fidelity: float,
        trained: float,
        started: float,
    ) -> None:
        """Count an evaluation that began at that reading of `time.process_time`."""
        now, done = time.process_time(), self.evaluations
        # A task may answer from its memory, or a model may train in another process.
        stated = metrics.get(self.task.time_metric, math.nan) if self.task.is_timed else math.nan
        own = now - started if math.isnan(stated) else stated
        self.last_seconds, self._clock = started - self._clock + own, now
        self._elapsed += self.last_seconds
        done.objective_seconds += now - started
        if self.seconds is not None and self._elapsed > self.seconds:
            raise BudgetSpent  # an evaluation that ends too late doesn't count
        self._spent += fidelity - trained
        done.points.append(point)
        done.losses.append(metrics["loss"])
        done.fidelities.append(fidelity)
        done.costs.append(fidelity - trained)
        done.metrics.append({name: metrics.get(name, math.nan) for name in metric_names(self.goal)})
        done.seconds.append(self._elapsed)

    def worst_if_failed(self, loss: float) -> float:
        """For methods with no notion of failure: the worst loss so far stands in for one."""
        if math.isfinite(loss):
            return loss
        return max(filter(math.isfinite, self.evaluations.losses), default=0.0)

    def _require(self, cost: float) -> None:
        if self._spent + cost > self.budget + 1e-9:
            raise BudgetSpent
