"""A task family that steps on a model of recorded runs, and needs none of their libraries."""

import zlib
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError, require_known
from cgrl_env.jit import Floats
from cgrl_env.search.models.prior import FLOOR, Prior
from cgrl_env.search.models.prior_view import Match
from cgrl_env.tasks.fitting import fit_prior, side_by_side, with_costs
from cgrl_env.tasks.real.datasets import SOURCES, SPLITS
from cgrl_env.tasks.real.models import MODELS
from cgrl_env.tasks.real.recordings import SHIPPED, Recording
from cgrl_env.tasks.real.spaces import DEFAULTS, USER_SPACES, WIDE_SPACES
from cgrl_env.tasks.task import LOSS_AND_SECONDS, Scale, VectorTask

_ROUGHNESS = 0.15  # of the log regret: like a real model's, the loss jumps between neighbours
_WAVES = 4


class Runs(NamedTuple):
    """A recording with a row for each step of each run."""

    numbers: Floats
    regrets: Floats
    scale: Scale
    seconds: Floats


@cache
def recorded_runs(model: str, data: str, stops_early: bool = False) -> Runs:
    """With `stops_early`, a step scores as the best one up to it."""
    recording, space = Recording.load(SHIPPED / model / f"{data}.npz"), WIDE_SPACES[model]
    curves = recording.validation
    runs, steps = np.nonzero(np.isfinite(curves))
    numbers, losses = recording.numbers[runs], curves[runs, steps]
    if fidelity := MODELS[model].fidelity:
        numbers[:, space.names.index(fidelity)] = recording.steps[steps]
    scale = Scale(float(losses.min()), float(np.median(losses[runs <= len(curves) // 2])))
    if stops_early:
        losses = np.fmin.accumulate(curves, axis=1)[runs, steps]
    return Runs(numbers, scale.regret(losses) / 100, scale, recording.seconds[runs, steps])


@cache
def _model_of(model: str, split: str) -> Prior:
    """Each split has its own, so that none learns from another's data."""
    space, tasks = WIDE_SPACES[model], [recorded_runs(model, name)[:2] for name in SPLITS[split]]
    return fit_prior(space, *side_by_side(tasks), space.config_numbers(DEFAULTS[model]))


def with_recorded_costs(prior: Prior, model: str, names: Sequence[str]) -> Prior:
    """Parameters of the prior's that the recordings lack must come last."""
    recordings = [recorded_runs(model, name) for name in names]
    numbers, seconds = side_by_side([(runs.numbers, runs.seconds) for runs in recordings])
    unrecorded = np.full((len(numbers), len(prior.space) - numbers.shape[1]), 0.0)
    return with_costs(prior, np.hstack([numbers, unrecorded]), seconds)


@cache
def _costed_model_of(model: str, split: str) -> Prior:
    return with_recorded_costs(_model_of(model, split), model, SPLITS[split])


class ReplayedTask(VectorTask):
    """The loss is the modelled log loss or RMSE on the validation part of a data set.

    Args:
        space: a name in `USER_SPACES`. By default, the wide space of the recordings.
    """

    options = ("space",)
    max_regret = 100.0
    metrics, time_metric = LOSS_AND_SECONDS, "seconds"

    def __init__(self, model: str, space: str | None = None) -> None:
        self._model, self.splits = model, SPLITS
        self.space, self._names = WIDE_SPACES[model], None
        if space is not None:
            require_known("space", space, USER_SPACES)
            written = USER_SPACES[space]
            if written.model != model:
                raise InputError(f"The space {space!r} is for {written.model}, not for {model}.")
            self.space, self._names, self.variant = (
                written.space,
                list(written.arguments.items()),
                space,
            )
        self.fingerprint = f"replayed {model} {space}"
        self._matches: dict[str, Match] = {}
        self._costed: dict[str, Match] = {}
        self._hash = np.random.default_rng(0).normal(0, 1e4, (_WAVES, len(self.space)))

    def losses(self, instance: str, points: Floats) -> Floats:
        split, points = SOURCES[instance].split, self.space.legalise(points).points
        if split not in self._matches:
            self._matches[split] = Match(_model_of(self._model, split), self.space, self._names)
        regrets = self._matches[split].regrets(points)[:, SPLITS[split].index(instance)]
        phases = (points[:, None] * self._hash).sum(axis=2) + zlib.crc32(instance.encode()) % 1000
        jumps = np.sin(phases).sum(axis=1) * (2 / _WAVES) ** 0.5
        regrets = (regrets + FLOOR) * np.exp(_ROUGHNESS * jumps) - FLOOR
        best, median = recorded_runs(self._model, instance).scale
        return best + (median - best) * regrets

    def measure(self, instance: str, points: Floats) -> dict[str, Floats]:
        return {"loss": self.losses(instance, points), "seconds": self.costs(instance, points)}

    def costs(self, instance: str, points: Floats) -> Floats:
        """The modelled CPU seconds of each training."""
        split = SOURCES[instance].split
        if split not in self._costed:
            prior = _costed_model_of(self._model, split)
            self._costed[split] = Match(prior, self.space, self._names)
        logs = self._costed[split].log_costs(points)[:, SPLITS[split].index(instance)]
        return np.exp(logs.astype(float))
