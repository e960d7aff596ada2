"""An embedded family of related tasks, shaped like tuning a small neural network."""

from functools import cache
from typing import NamedTuple

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.space import Choice, Float, Int, Space
from cgrl_env.tasks.task import LOSS_AND_SECONDS, VectorTask

SPACE = Space(
    {
        "learning_rate": Float(1e-5, 1.0, log=True),
        "width": Int(8, 1024, log=True),
        "depth": Int(1, 8),
        "dropout": Float(0.0, 0.9, step=0.05),
        "activation": Choice(["relu", "tanh", "gelu"]),
        "optimiser": Choice(["sgd", "adam", "rmsprop"]),
        "momentum": Float(0.0, 0.99, when={"optimiser": ["sgd", "rmsprop"]}),
        "epsilon": Float(1e-10, 1e-4, log=True, when={"optimiser": ["adam"]}),
    }
)
_NUMERIC = ~SPACE.categorical
# Instances come in two kinds, each scattered around its own optimum. A policy gains by knowing
# both, and gains again by telling from the first few losses which kind it faces.
_OPTIMA = np.array([[0.25, 0.85, 0.25, 0.15, 0.85, 0.2], [0.7, 0.8, 0.8, 0.2, 0.8, 0.25]])
_IMPORTANCE = np.array([5.0, 2.0, 1.5, 1.5, 1.0, 1.0])
_ACTIVATION_COST = np.array([0.1, 0.4, 0.0])
_OPTIMISER_COST = np.array([[0.4, 0.0, 0.3], [0.0, 0.2, 0.3]])


class _Landscape(NamedTuple):
    optimum: Floats
    importance: Floats
    choice_costs: Floats
    floor: float
    span: float


@cache
def _landscape(instance: str) -> _Landscape:
    rng = np.random.default_rng(int(instance))
    kind = int(instance) % 2
    return _Landscape(
        optimum=np.clip(_OPTIMA[kind] + rng.normal(0, 0.06, 6), 0, 1),
        importance=_IMPORTANCE * rng.lognormal(0, 0.3, 6),
        choice_costs=np.array([_ACTIVATION_COST, _OPTIMISER_COST[kind]]) + rng.random((2, 3)) / 8,
        floor=rng.uniform(0.02, 0.3),
        span=rng.uniform(0.1, 0.7),
    )


class SyntheticTask(VectorTask):
    """A rippled bowl that flattens far from its optimum, with a cost for each choice."""

    metrics, time_metric = LOSS_AND_SECONDS, "seconds"

    def __init__(self) -> None:
        self.space = SPACE
        names = [str(number) for number in range(96)]
        self.splits = {"train": names[:64], "validation": names[64:76], "test": names[76:]}

    def losses(self, instance: str, points: Floats) -> Floats:
        landscape = _landscape(instance)
        points, active, _ = self.space.legalise(points)
        offsets = (points[:, _NUMERIC] - landscape.optimum) * active[:, _NUMERIC]
        cost = (offsets**2 + 0.004 * (1 - np.cos(25 * offsets))) @ landscape.importance
        choices = (3 * points[:, ~_NUMERIC]).astype(int)
        cost += landscape.choice_costs[[0, 1], choices].sum(axis=1)
        return landscape.floor + landscape.span * (1 - np.exp(-cost))

    def measure(self, instance: str, points: Floats) -> dict[str, Floats]:
        """The seconds grow with the network's weights, so the best networks are slow."""
        width, depth = self.space.numbers(points)[:, 1:3].T
        return {"loss": self.losses(instance, points), "seconds": 1 + depth * (width / 32) ** 2}
