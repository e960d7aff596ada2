"""Models of past studies, fitted together so that each fills the gaps of the others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cgrl_env.jit import Floats, Ints
from cgrl_env.search.models.cold_view import ColdView
from cgrl_env.search.models.gaussian_process import GaussianProcess
from cgrl_env.search.models.terms import Group, Term, View
from cgrl_env.search.warps import Warps, relative_gaps
from cgrl_env.space import Space
from cgrl_env.tasks.recorded.records import Study

# A Gaussian process costs the cube of its trials, so each fit sees at most so many.
_WEIGHT_TRIALS, _OWN_TRIALS, _OTHERS_TRIALS, _OTHERS = 500, 250, 700, 12
_ROUNDS = 30
_TYPICAL_QUANTILE = 0.85  # most of a tuner's trials are near its best, so a high one is typical
_FLOOR = 0.15  # the process models log(relative gap + _FLOOR)
_STUDY_WEIGHT, _STUDY_OFFSET = 0.3, 0.3
_DOUBT_TRIALS, _WAVES, _FREQUENCY = 300, 32, 6.0
_CHUNK = 512


class _StudiesView:
    """A view of points whose last column is their study's slot, which acts as a category."""

    def __init__(self, view: View) -> None:
        self._view = view
        own = [Term(_STUDY_WEIGHT, Group.STUDIES, 1.0), *[Term(_STUDY_OFFSET)] * (1 + _OTHERS)]
        self.terms = own + view.terms

    def __call__(self, points: Floats) -> Floats:
        slots, rest = points[:, -1], np.ascontiguousarray(points[:, :-1])
        return np.vstack([slots, np.arange(1 + _OTHERS)[:, None] == slots, self._view(rest)])


class JointModel:
    """Each study's model sees its own trials and those of some others, through `view`."""

    def __init__(self, space: Space, studies: Sequence[Study], view: View | None = None) -> None:
        rng, trials = np.random.default_rng(0), [_trials(space, study) for study in studies]
        self._view, self._trials = view or ColdView(space), trials
        process = GaussianProcess(_StudiesView(self._view))
        self._level = float(np.mean([targets.mean() for _, targets in trials]))

        def fit(chosen: Sequence[int], sizes: Sequence[int], rounds: int) -> None:
            points, targets = [], []
            for slot, (index, size) in enumerate(zip(chosen, sizes, strict=False)):
                rows = _thin_out(trials[index][1], size, rng)
                points.append(np.column_stack([trials[index][0][rows], np.full(len(rows), slot)]))
                targets.append(trials[index][1][rows] - self._level)
            process.fit(
                process.view(np.vstack(points)), Warps.only(np.concatenate(targets)), rounds
            )

        some = rng.permutation(len(studies))[:_OTHERS].tolist()
        fit(some, [_WEIGHT_TRIALS // len(some)] * len(some), _ROUNDS)
        self._means = []
        for index in range(len(studies)):
            others = [i for i in rng.permutation(len(studies))[: 1 + _OTHERS] if i != index]
            sizes = [_OTHERS_TRIALS // max(len(others), 1)] * _OTHERS
            fit([index, *others], [_OWN_TRIALS, *sizes], rounds=0)
            self._means.append(process.mean_function())

    def predict(self, study: int, points: Floats) -> Floats:
        """That study's loss at legal points: 0 at its best trial, and 1 at a typical poor one."""
        points = np.column_stack([points, np.zeros(len(points))])
        chunks = np.split(points, range(_CHUNK, len(points), _CHUNK))
        return np.exp(self._level + np.concatenate(list(map(self._means[study], chunks)))) - _FLOOR

    def plausible(self, studies: int, copies: int, points: Floats) -> Floats:
        """A column for each copy of the first so many studies. Where no study has trials, each
        copy strays by a smooth surface of its own, so that those places still look open."""
        rng, size = np.random.default_rng(0), points.shape[1]
        doubt, columns = self._pooled.predict(points)[1], []
        for study in range(studies):
            mean = self.predict(study, points) + _FLOOR
            for _ in range(copies):
                frequencies = rng.normal(0, _FREQUENCY / size**0.5, (size, _WAVES))
                waves = np.cos(points @ frequencies + rng.uniform(0, 2 * np.pi, _WAVES))
                columns.append(mean * np.exp(doubt * waves.sum(axis=1) * (2 / _WAVES) ** 0.5))
        return np.column_stack(columns) - _FLOOR

    @cached_property
    def _pooled(self) -> GaussianProcess:
        """Of all studies as one, so that its deviation is high only where none has been."""
        points, targets = (np.concatenate(part) for part in zip(*self._trials, strict=True))
        rows = np.random.default_rng(0).permutation(len(points))[:_DOUBT_TRIALS]
        process = GaussianProcess(self._view)
        process.fit(self._view(points[rows]), Warps.only(targets[rows] - self._level), _ROUNDS)
        return process


def _trials(space: Space, study: Study) -> tuple[Floats, Floats]:
    """Points and targets. A trial that was stopped counts as a typical poor one."""
    gaps = np.append(relative_gaps(study.losses, _TYPICAL_QUANTILE), np.ones(len(study.stopped)))
    numbers = np.vstack([study.numbers, study.stopped.reshape(-1, len(space))])
    return space.placed(numbers)[0], np.log(gaps + _FLOOR)


def _thin_out(losses: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Up to `size` rows: a quarter of them the best ones, and the others at random."""
    ranking = losses.argsort(kind="stable")
    best = size // 4
    return np.append(ranking[:best], rng.permutation(ranking[best:])[: size - best])
