"""A task family in which every evaluation really trains a model."""

import importlib.metadata
import json
import time
from collections.abc import Generator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError, require_extra, require_known
from cgrl_env.jit import Floats
from cgrl_env.space import Config
from cgrl_env.tasks.real.datasets import SOURCES, SPLITS, load_data, locate
from cgrl_env.tasks.real.models import MODELS, learning_curve
from cgrl_env.tasks.real.spaces import USER_SPACES
from cgrl_env.tasks.survey import Survey
from cgrl_env.tasks.task import LOSS_AND_SECONDS, Scale, Task, winners_test_losses

SCALES = Path(__file__).with_name("scales.json")
_DRAWS = 200  # to estimate a scale that the file lacks
MAX_ROWS = 1_500  # for training, so that a trial takes about a tenth of a second


class _Training(NamedTuple):
    loss: float
    test_loss: float
    seconds: float


class TrainedTask(Task):
    """The loss is the log loss or RMSE on the validation part of a data set.

    Args:
        space: a name in `USER_SPACES`, which also says which model is trained.
    """

    options = ("space",)
    max_regret = 100.0
    has_moving_scale = True
    has_test_loss = True
    metrics, time_metric, is_timed = LOSS_AND_SECONDS, "seconds", True

    def __init__(self, space: str = "lightgbm-estimator") -> None:
        require_known("space", space, USER_SPACES)
        self._name, self.written = space, USER_SPACES[space]
        self._model = MODELS[self.written.model]
        require_extra("real", "Training this model", self._model.library)
        for source in SOURCES.values():
            locate(source)
        self.space, self.splits = self.written.space, SPLITS
        self.variant = space
        self.curve_steps = min(self._model.default_steps, self.curve_steps)
        self.fingerprint = f"{space} {_version(self._model.library)}"
        self._trained: dict[tuple[str, str], _Training] = {}
        self._curve_ends: dict[tuple[str, str], float] = {}  # their test losses
        self._warm: set[str] = set()

    def loss(self, instance: str, config: Config) -> float:
        return self._train(instance, config).loss

    def measure(self, instance: str, points: Floats) -> dict[str, Floats]:
        """A configuration that was trained before has the seconds that it took then."""
        trainings = [self._train(instance, self.space.decode(point)) for point in points]
        losses, _, seconds = np.reshape(trainings, (-1, 3)).T
        return {"loss": losses, "seconds": seconds}

    @property
    def has_fidelity(self) -> bool:
        return bool(self._model.fidelity)

    def partial_loss(self, instance: str, config: Config, fidelity: float) -> float:
        return next(self.curve(instance, config, [fidelity]))

    def curve(self, instance: str, config: Config, fidelities: Sequence[float]) -> Generator[float]:
        """A fidelity is a share of the configuration's rounds, trees or epochs."""
        if not self.has_fidelity:
            raise InputError(f"The model {self.written.model} has no fidelity.")
        settings = self.written.model_config(config)
        last = settings.get(self._model.fidelity, self._model.default_steps)
        steps = [max(1, round(fidelity * last)) for fidelity in fidelities]
        data = load_data(instance, MAX_ROWS)
        scores = learning_curve(self._model, settings, data, sorted(set(steps)))
        done = 0
        for step in steps:
            if step > done:
                done, (loss, test_loss) = step, next(scores)
            if step == last:
                self._curve_ends[instance, repr(config)] = test_loss
            yield loss

    def warm_up(self, instance: str) -> None:
        if instance not in self._warm:
            self._warm.add(instance)
            list(learning_curve(self._model, {}, load_data(instance, MAX_ROWS), [1]))

    def test_losses(self, instance: str, points: Floats) -> Floats:
        return np.array([self._test_loss(instance, self.space.decode(point)) for point in points])

    def scale(self, instance: str) -> Scale:
        known = _scales().get(f"{self._name}/{instance}")
        return Scale(*known["validation"]) if known else super().scale(instance)

    def test_scale(self, instance: str) -> Scale:
        if known := _scales().get(f"{self._name}/{instance}"):
            return Scale(*known["test"])
        points = self._draws()
        losses = self.test_losses(instance, points)
        winners = winners_test_losses(self.losses(instance, points), losses)
        return Scale(float(np.nanmin(winners)), float(np.nanmedian(losses)))

    def _survey(self, instance: str) -> Survey:
        """Random draws alone, since the usual survey would train thousands of models."""
        points = self._draws()
        losses = self.losses(instance, points)
        best = np.nanargmin(losses)
        return Survey(float(np.nanmedian(losses)), float(losses[best]), points[[best]])

    def _draws(self) -> Floats:
        return self.space.sample(_DRAWS, np.random.default_rng(0))

    def _train(self, instance: str, config: Config) -> _Training:
        key = instance, repr(config)
        if key not in self._trained:
            self.warm_up(instance)
            data, started = load_data(instance, MAX_ROWS), time.process_time()
            [losses] = learning_curve(self._model, self.written.model_config(config), data)
            self._trained[key] = _Training(*losses, time.process_time() - started)
        return self._trained[key]

    def _test_loss(self, instance: str, config: Config) -> float:
        known = self._curve_ends.get((instance, repr(config)))
        return self._train(instance, config).test_loss if known is None else known


@cache
def _version(module: str) -> str:
    """Of whichever distribution provides it: XGBoost has two."""
    return importlib.metadata.version(importlib.metadata.packages_distributions()[module][0])


@cache
def _scales() -> dict[str, dict[str, list[float]]]:
    return json.loads(SCALES.read_bytes())
