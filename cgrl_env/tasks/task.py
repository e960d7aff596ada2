"""What a task family provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cgrl_env.errors import InputError, require_known
from cgrl_env.jit import Floats
from cgrl_env.space import Config, Space

SPLITS = ("train", "validation", "test")


class Scale(NamedTuple):
    """An instance's best known loss, and the median loss of a random configuration."""

    best: float
    median: float

    def regret(self, loss: Any) -> Any:
        """0 at the best known loss and 100 at the median. Takes a number or an array."""
        return 100 * (loss - self.best) / (self.median - self.best or 1.0)


class Task(ABC):
    """A family of related tuning problems. A subclass sets `space` and `splits`, and has `loss`."""

    space: Space
    splits: Mapping[str, Sequence[str]]
    """The names of the instances under "train", "validation" and "test"."""
    options: ClassVar[tuple[str, ...]] = ()
    """Keyword arguments of the constructor that `gym.make` and the command line may set."""
    fingerprint: str = ""
    """Identifies any data behind the losses, so that results from other data are never reused."""

    @abstractmethod
    def loss(self, instance: str, config: Config) -> float:
        """The value to minimise. NaN or an infinity marks a failed evaluation."""

    def losses(self, instance: str, points: Floats) -> Floats:
        """`loss` at each encoded point. Override it if many can be evaluated at once."""
        return np.array([self.loss(instance, self.space.decode(point)) for point in points], float)

    def partial_loss(self, instance: str, config: Config, fidelity: float) -> float:
        """The loss after a share `fidelity` of the full training, for multi-fidelity methods."""
        raise InputError(f"{type(self).__name__} has no fidelity.")

    def scale(self, instance: str) -> Scale:
        """The reference for regret and reward. It is never shown to a policy."""
        if instance not in self._scales:
            self._scales[instance] = self._estimate_scale(instance)
        return self._scales[instance]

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

    @cached_property
    def _scales(self) -> dict[str, Scale]:
        return {}

    def _estimate_scale(self, instance: str) -> Scale:
        """From 4,000 random draws, and a shrinking local search from the best of them."""
        rng = np.random.default_rng(0)
        points = self.space.sample(4000, rng)
        losses = self.losses(instance, points)
        finite = np.isfinite(losses)
        if not finite.any():
            raise InputError(f"Every configuration of instance {instance!r} fails.")
        points, losses = points[finite], losses[finite]
        median = float(np.median(losses))
        for width in np.geomspace(0.4, 0.02, 20):
            ranked = np.argsort(losses)
            # The leaders of other branches too, since a branch's best may lie in a narrow basin.
            branches = self.space.legalise(points[ranked]).active
            leaders = np.sort(np.unique(branches, axis=0, return_index=True)[1])[:8]
            elites = ranked[np.union1d(leaders, np.arange(min(8, len(ranked))))]
            parents = np.repeat(points[elites], 15, axis=0)
            moves = rng.normal(0, width, parents.shape) * (rng.random(parents.shape) < 0.4)
            children, _, allowed = self.space.legalise(parents + moves)
            found = self.losses(instance, children[allowed])
            points = np.vstack([points[elites], children[allowed]])
            losses = np.concatenate([losses[elites], np.where(np.isfinite(found), found, np.inf)])
        return Scale(float(losses.min()), median)
