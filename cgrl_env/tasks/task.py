"""What a task family provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cgrl_env.errors import InputError, require_known
from cgrl_env.jit import Floats
from cgrl_env.space import Config, Space
from cgrl_env.tasks.survey import Survey, survey

LOSS_AND_SECONDS = MappingProxyType({"loss": "minimize", "seconds": "minimize"})
SPLITS = ("train", "validation", "test")
_SURVEYS: dict[str, dict[str, Survey]] = {}  # by fingerprint, so that a vector shares them

Importances = Callable[[Space, Sequence[tuple[Config, float]]], dict[str, float]]
"""From configurations and their values to each parameter's share of the variance."""


class Scale(NamedTuple):
    """An instance's best known loss, and the median loss of a random configuration."""

    best: float
    median: float

    def regret(self, loss: Any) -> Any:
        """0 at the best known loss and 100 at the median. Takes a number or an array."""
        return 100 * (loss - self.best) / (self.median - self.best or 1.0)


def winners_test_losses(losses: Floats, test_losses: Floats) -> Floats:
    """After each evaluation, the test loss of the first one with the lowest loss so far."""
    losses = np.where(np.isfinite(losses), losses, math.inf)
    is_winner = losses < np.minimum.accumulate(np.append(math.inf, losses))[:-1]
    winners = np.maximum.accumulate(np.where(is_winner, np.arange(len(losses)), -1))
    return np.where(winners >= 0, test_losses[winners], math.nan)


class Task(ABC):
    """A family of related tuning problems. A subclass sets `space` and `splits`, and has `loss`."""

    space: Space
    splits: Mapping[str, Sequence[str]]
    """The names of the instances under "train", "validation" and "test"."""
    options: ClassVar[tuple[str, ...]] = ()
    """Keyword arguments of the constructor that `gym.make` and the command line may set."""
    fingerprint: str = ""
    """Identifies the data and options behind the losses. By default the source code does."""
    needs_whole_machine: bool = False
    """Whether evaluations side by side would compete for one GPU's memory."""
    can_use_gpu: bool = False
    """If so, each of its jobs gets a GPU on a Ray cluster that has any."""
    variant: str = ""
    """Names the options that make the same instance another problem, such as another space."""
    max_regret: float = math.inf
    """Reports cap regret here, so that one diverged model doesn't decide a mean."""
    has_moving_scale: bool = False
    """Whether better runs revise `scale`. If so, reports ask for it, and results don't store it."""
    has_test_loss: bool = False
    """Whether it has `test_losses` and `test_scale`."""
    metrics: Mapping[str, str] = MappingProxyType({"loss": "minimize"})
    """The name and direction of each value that `measure` gives."""
    time_metric: str = ""
    """Which of `metrics` is the training time, if any is."""
    is_timed: bool = False
    """Whether that time is measured here, in CPU seconds, and so differs between machines."""
    curve_steps: int = 20
    """How often a training reports to a pruner, at even shares of its length."""

    @abstractmethod
    def loss(self, instance: str, config: Config) -> float:
        """The value to minimise. NaN or an infinity marks a failed evaluation."""

    def losses(self, instance: str, points: Floats) -> Floats:
        """`loss` at each encoded point. Override it if many can be evaluated at once."""
        return np.array([self.loss(instance, self.space.decode(point)) for point in points], float)

    def measure(self, instance: str, points: Floats) -> dict[str, Floats]:
        """Each of `metrics` at each encoded point, in its own unit."""
        return {"loss": self.losses(instance, points)}

    def partial_loss(self, instance: str, config: Config, fidelity: float) -> float:
        """The loss after a share `fidelity` of the full training, for multi-fidelity methods."""
        raise InputError(f"{type(self).__name__} has no fidelity.")

    def curve(self, instance: str, config: Config, fidelities: Sequence[float]) -> Generator[float]:
        """The loss at each of the rising `fidelities`. Override it if training can go on."""
        for fidelity in fidelities:
            if fidelity < 1:
                yield self.partial_loss(instance, config, fidelity)
            else:
                yield self.loss(instance, config)

    @property
    def has_fidelity(self) -> bool:
        return type(self).partial_loss is not Task.partial_loss

    def warm_up(self, instance: str) -> None:
        """Load the data and the libraries, so that no evaluation is timed with them."""
        return

    def test_losses(self, instance: str, points: Floats) -> Floats:
        """A second loss at each point, which judges a search's winner and which no search sees."""
        raise InputError(f"{type(self).__name__} has no test loss.")

    def test_scale(self, instance: str) -> Scale:
        raise InputError(f"{type(self).__name__} has no test loss.")

    def keeping_trials_in(self, folder: Path) -> Task:
        """A costly task returns a copy that stores each loss in `folder`, and answers from there.

        A search that is run again with its seed then resumes without repeating an evaluation.
        """
        return self

    def write_result(self, folder: Path, importances: Importances) -> str:
        """Save what a finished search leaves, such as its best model, and describe it."""
        return ""

    def scale(self, instance: str) -> Scale:
        """The reference for regret and reward. It is never shown to a policy."""
        found = self.survey(instance)
        return Scale(found.best, found.median)

    def survey(self, instance: str) -> Survey:
        if instance not in self._surveys:
            self._surveys[instance] = self._survey(instance)
        return self._surveys[instance]

    def origin(self, instance: str) -> str:
        """Instances that are variants of one problem have the same origin."""
        return instance

    def instances(self, split: str) -> list[str]:
        require_known("split", split, SPLITS)
        if not self.splits.get(split):
            filled = ", ".join(name for name in SPLITS if self.splits.get(name))
            raise InputError(f"This environment has no {split} instances, only {filled}.")
        return list(self.splits[split])

    def find_instance(self, instance: str | int) -> str:
        known = [name for names in self.splits.values() for name in names]
        require_known("instance", str(instance), known)
        return str(instance)

    def _survey(self, instance: str) -> Survey:
        return survey(self.space, partial(self.losses, instance))

    @cached_property
    def _surveys(self) -> dict[str, Survey]:
        return _SURVEYS.setdefault(self.fingerprint, {}) if self.fingerprint else {}


class VectorTask(Task):
    """A family that evaluates many encoded points at once. A subclass has `losses`."""

    @abstractmethod
    def losses(self, instance: str, points: Floats) -> Floats: ...

    def loss(self, instance: str, config: Config) -> float:
        return float(self.losses(instance, self.space.encode(config)[None])[0])
