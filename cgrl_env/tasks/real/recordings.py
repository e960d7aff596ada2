"""Recorded runs of one model on one data set: a small file each."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cgrl_env.files import reading_arrays, write_arrays
from cgrl_env.jit import Floats, Ints
from cgrl_env.tasks.real.datasets import load_data
from cgrl_env.tasks.real.models import MODELS, learning_curve
from cgrl_env.tasks.real.spaces import WIDE_SPACES

SHIPPED = Path(__file__).with_name("recorded")
_FORMAT = "recording", 1
_MAX_BYTES = 2**26
_MAX_ROWS, _SMALL_ROWS = 12_000, 1_000
_LEAST_RUNS = 40  # a run is cut short once it has had this share of the time
_MAX_RUNS = 400
_OPTIONAL_STEPS = 2
_RANDOM_SHARE, _ELITES, _NEARBY = 0.55, 6, 0.17
_SMALL_RANDOM_SHARE, _SMALL_FAVOURED_SHARE = 0.12, 0.8  # where those phases end


class Recording(NamedTuple):
    """Curves have a row for each run and a column for each step, with NaN where a run ended."""

    numbers: Floats
    """Each run's configuration in the model's wide space, as `Space.numbers` has it."""
    steps: Ints
    validation: Floats
    test: Floats
    seconds: Floats
    """CPU time up to each step, scoring included."""

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = {name: values.astype(np.float32) for name, values in self._asdict().items()}
        write_arrays(path, *_FORMAT, {}, arrays | {"steps": self.steps})

    @classmethod
    def load(cls, path: Path) -> Recording:
        with reading_arrays(path, *_FORMAT, _MAX_BYTES) as (_, arrays):
            curves = {name: arrays[name].astype(float) for name in cls._fields if name != "steps"}
            return cls(steps=arrays["steps"], **curves)


def best_points(model: str, data: str) -> Floats:
    """The best few runs of a shipped recording."""
    recording = Recording.load(SHIPPED / model / f"{data}.npz")
    best = np.fmin.reduce(recording.validation, axis=1).argsort()[:_ELITES]
    return WIDE_SPACES[model].points(recording.numbers[best])


def record(
    model_name: str, data_name: str, seconds: float, seed: int, favourites: Floats | None = None
) -> Recording:
    """Random runs, and then runs near the best ones. `seconds` is for 2,000 training rows.

    With `favourites`, it records a small sample of the data instead, and mostly near those points.
    """
    model, space = MODELS[model_name], WIDE_SPACES[model_name]
    data = load_data(data_name, _MAX_ROWS if favourites is None else _SMALL_ROWS)
    seconds *= max(len(data.train.y) / 2_000, 0.3) ** 0.5
    steps = [1]
    if model.fidelity:
        low, high = np.log2(space.parameters[model.fidelity].axis[:2])
        steps = np.exp2(np.arange(low, high + 1)).astype(int).tolist()
    rng = np.random.default_rng(seed)
    points, curves = np.empty((_MAX_RUNS, len(space))), np.full((3, _MAX_RUNS, len(steps)), np.nan)
    list(learning_curve(model, {}, data, steps[:1]))  # so that no run's time has the import in it
    run, spent = 0, 0.0
    while (progress := max(spent / seconds, run / _MAX_RUNS)) < 1:
        point = rng.random(len(space))
        if favourites is not None and _SMALL_RANDOM_SHARE < progress <= _SMALL_FAVOURED_SHARE:
            point = rng.choice(favourites) + rng.normal(0, _NEARBY, len(space))
        elif progress > _RANDOM_SHARE:
            elites = np.fmin.reduce(curves[0, :run], axis=1).argsort()[:_ELITES]
            point = points[rng.choice(elites)] + rng.normal(0, _NEARBY, len(space))
        points[run] = space.legalise(point[None]).points[0]
        # The last doublings cost the most and tell the least, so only some runs have them.
        own_steps = steps[: max(len(steps) - int(rng.integers(_OPTIONAL_STEPS + 1)), 1)]
        curve = learning_curve(model, space.decode(points[run]), data, own_steps)
        started = time.process_time()
        for step, losses in enumerate(curve):
            curves[:, run, step] = *losses, time.process_time() - started
            if curves[2, run, step] > seconds / _LEAST_RUNS:
                break
        run, spent = run + 1, spent + time.process_time() - started
    return Recording(space.numbers(points[:run]), np.array(steps), *curves[:, :run])
