"""The development suite, on which the search's defaults are chosen. It holds no test instance.

python evaluate.py --suite benchmarks/development.py:SUITE --methods cgrl paper tpe
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from cgrl.benchmark.suites import Instance
from cgrl_env.jit import Floats
from cgrl_env.space import Choice, Config, Float, Space
from cgrl_env.tasks import Task, make_task
from cgrl_env.tasks.real.datasets import SPLITS
from cgrl_env.tasks.real.spaces import USER_SPACES


class Encoded(Task):
    """A task whose losses are computed from encoded points."""

    splits = {"train": [str(number) for number in range(10)]}  # noqa: RUF012

    def loss(self, instance: str, config: Config) -> float:
        return float(self.losses(instance, self.space.encode(config)[None])[0])


@cache
def _draws(instance: str, *shape: int) -> Floats:
    return np.random.default_rng([int(instance), *shape]).random(shape)


def _bowl(points: Floats, instance: str) -> Floats:
    """Smooth, with an optimum inside the cube and parameters of very unequal importance."""
    optimum, importance = _draws(instance, 2, points.shape[1])
    return (points - 0.1 - 0.8 * optimum) ** 2 @ importance**6


def _hills(points: Floats, instance: str) -> Floats:
    """Five basins of different depth and width on a plateau."""
    centers, widths = _draws(instance, 2, 5, points.shape[1])
    offsets = (points[:, None] - centers) / (0.1 + widths * points.shape[1] / 8)
    return -np.exp(-(offsets**2).sum(axis=2)) @ np.linspace(0.6, 1, 5)


def _terraces(points: Floats, instance: str) -> Floats:
    """Flat over most of the cube, and in steps elsewhere."""
    bowl = _bowl(points, instance) / (_draws(instance, 2, points.shape[1])[1] ** 6).sum()
    return np.minimum(np.floor(bowl * 600), 30 + 1e-3 * (bowl > 0.1) + 5 * bowl)


def _noisy(points: Floats, instance: str) -> Floats:
    noise = [np.random.default_rng(zlib.crc32(point.tobytes())).normal() for point in points]
    return np.sqrt(_bowl(points, instance) + 0.01) + 0.02 * np.array(noise)


SHAPES: dict[str, Callable[[Floats, str], Floats]] = {
    "bowl": _bowl,
    "hills": _hills,
    "terraces": _terraces,
    "noisy": _noisy,
}


class Function(Encoded):
    options = ("shape", "size")

    def __init__(self, shape: str, size: int) -> None:
        self.space = Space({f"x{index}": Float(0, 1) for index in range(size)})
        self._shape = SHAPES[shape]

    def losses(self, instance: str, points: Floats) -> Floats:
        return self._shape(points, instance)


class Discrete(Encoded):
    """Twenty choices, each with a cost of its own and one shared with its neighbour."""

    def __init__(self) -> None:
        self.space = Space({f"c{index}": Choice(list("abcde")) for index in range(20)})

    def losses(self, instance: str, points: Floats) -> Floats:
        picks, columns = self.space.numbers(points).astype(int), np.arange(20)
        own = _draws(instance, 20, 5)[columns, picks] * _draws(instance, 20)
        shared = _draws(instance, 20, 5, 5)[columns, picks, np.roll(picks, 1, axis=1)]
        return (own + 0.2 * shared).sum(axis=1)


class Learners(Encoded):
    """A choice among three YAHPO learners, on train instances, each rescaled at random.

    Often the learner with the best typical configuration isn't the one with the best optimum.
    """

    def __init__(self) -> None:
        names = ("rbv2_rpart", "rbv2_xgboost", "lcbench")
        self._learners = [make_task(f"yahpo-{name}") for name in names]
        parameters = {"learner": Choice(names)}
        for name, task in zip(names, self._learners, strict=True):
            for key, parameter in task.space.parameters.items():
                inner = parameter.when[0] if parameter.when else {}
                when = {"learner": [name]} | {f"{name}.{k}": v for k, v in inner.items()}
                parameters[f"{name}.{key}"] = replace(parameter, when=when)
        self.space = Space(parameters)

    def losses(self, instance: str, points: Floats) -> Floats:
        losses, start = np.empty(len(points)), 1
        for index, task in enumerate(self._learners):
            rows = (3 * points[:, 0]).astype(int) == index
            if rows.any():
                name = task.instances("train")[2 * int(instance) + 1]
                found = task.losses(name, points[rows, start : start + len(task.space)])
                best, median = _draws(instance, 2, 3)[:, index]
                regret = np.tanh(task.scale(name).regret(found) / 200)
                losses[rows] = 0.5 * best + (0.5 + 3 * median) * regret
            start += len(task.space)
        return losses


def _own(family: str, names: str, **options: object) -> list[Instance]:
    return [Instance(f"{__file__}:{family}", name, options) for name in names.split()]


def _yahpo(scenario: str, count: int) -> list[Instance]:
    task = make_task(f"yahpo-{scenario}")
    names = task.instances("validation") + task.instances("train")
    return [Instance(f"yahpo-{scenario}", name) for name in names[:count]]


# Models of the recordings, in the spaces that users write. A prior is judged on `VALIDATION`.
VALIDATION, TRAIN = (
    [Instance(w.model, data, {"space": name}) for name, w in USER_SPACES.items() for data in names]
    for names in (SPLITS["validation"], SPLITS["train"][::2])
)
SUITE = [
    *VALIDATION,
    *TRAIN,
    *_yahpo("lcbench", 12),
    *_yahpo("rbv2_xgboost", 12),
    *_yahpo("rbv2_rpart", 5),
    *_own("Learners", "0 1 2 3 4 5 6 7"),
    *_own("Discrete", "0 1"),
    *_own("Function", "0 1", shape="hills", size=2),
    *_own("Function", "2", shape="hills", size=6),
    *_own("Function", "3", shape="bowl", size=10),
    *_own("Function", "4", shape="bowl", size=50),
    *_own("Function", "5", shape="terraces", size=8),
    *_own("Function", "6", shape="noisy", size=8),
]
