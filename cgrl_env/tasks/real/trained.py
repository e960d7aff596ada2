"""A task family in which every evaluation really trains a model."""

import importlib.metadata
import json
from functools import cache
from pathlib import Path

import numpy as np

from cgrl_env.errors import require_extra, require_known
from cgrl_env.jit import Floats
from cgrl_env.space import Config
from cgrl_env.tasks.real.datasets import SOURCES, SPLITS, load_data, locate
from cgrl_env.tasks.real.models import MODELS, learning_curve
from cgrl_env.tasks.real.spaces import USER_SPACES
from cgrl_env.tasks.survey import Survey
from cgrl_env.tasks.task import Scale, Task, winners_test_losses

SCALES = Path(__file__).with_name("scales.json")
_DRAWS = 200  # to estimate a scale that the file lacks
MAX_ROWS = 1_500  # for training, so that a trial takes about a tenth of a second


class TrainedTask(Task):
    """The loss is the log loss or RMSE on the validation part of a data set.

    Args:
        space: a name in `USER_SPACES`, which also says which model is trained.
    """

    options = ("space",)
    max_regret = 100.0
    has_moving_scale = True
    has_test_loss = True

    def __init__(self, space: str = "lightgbm-estimator") -> None:
        require_known("space", space, USER_SPACES)
        self._name, self._written = space, USER_SPACES[space]
        self._model = MODELS[self._written.model]
        require_extra("real", "Training this model", self._model.library)
        for source in SOURCES.values():
            locate(source)
        self.space, self.splits = self._written.space, SPLITS
        self.variant = space
        self.fingerprint = f"{space} {_version(self._model.library)}"
        self._trained: dict[tuple[str, str], tuple[float, float]] = {}

    def loss(self, instance: str, config: Config) -> float:
        return self._train(instance, config)[0]

    def test_losses(self, instance: str, points: Floats) -> Floats:
        return np.array([self._train(instance, self.space.decode(p))[1] for p in points])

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

    def _train(self, instance: str, config: Config) -> tuple[float, float]:
        key = instance, repr(config)
        if key not in self._trained:
            data = load_data(instance, MAX_ROWS)
            [self._trained[key]] = learning_curve(
                self._model, self._written.model_config(config), data
            )
        return self._trained[key]


@cache
def _version(module: str) -> str:
    """Of whichever distribution provides it: XGBoost has two."""
    return importlib.metadata.version(importlib.metadata.packages_distributions()[module][0])


@cache
def _scales() -> dict[str, dict[str, list[float]]]:
    return json.loads(SCALES.read_bytes())
