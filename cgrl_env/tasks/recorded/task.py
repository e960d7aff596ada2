"""Models of past studies as the instances of a task family."""

import os
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError, require_known
from cgrl_env.jit import Floats
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.tasks.recorded.model import JointModel
from cgrl_env.tasks.recorded.records import Records, Study
from cgrl_env.tasks.survey import Survey, survey
from cgrl_env.tasks.task import Scale, VectorTask

_TRAINING_INSTANCES, _VALIDATION_INSTANCES = 30, 12
_SHIFT = 0.05  # of a range
_STARTS = 20


class _Instance(NamedTuple):
    study: Study
    model: JointModel
    place: int
    """Of its study in the model."""
    shift: Floats | float = 0.0


class RecordedTask(VectorTask):
    """The train split has a model of each study, and resampled ones: a study's model, with its
    optimum moved a little. The validation split has more of those.

    Args:
        records: from `cgrl.read_runs`, or the `records.npz` of a run folder.
        held_out: the studies of the test split. Each is modelled alone, and informs no other.
        base: priors in the records' space. The first fills the gaps that all studies leave.
    """

    options = ("records", "held_out")

    def __init__(
        self,
        records: Records | str | os.PathLike[str] | None = None,
        held_out: Collection[str] = (),
        base: Sequence[PriorView] = (),
    ) -> None:
        if records is None:
            raise InputError(
                "The recorded environment needs past runs: --runs on the command line, or "
                "records=cgrl.read_runs(...)."
            )
        records = records if isinstance(records, Records) else Records.load(records)
        for name in held_out:
            require_known("study", name, records.names)
        self.space = space = records.space
        self.studies = records.without(held_out).studies
        """Those that aren't held out."""
        self.base = base
        self.model = joint = JointModel(space, self.studies, base[0] if base else None)
        self._instances = {s.name: _Instance(s, joint, i) for i, s in enumerate(self.studies)}
        rng, resampled = np.random.default_rng(0), []
        lacking = max(_TRAINING_INSTANCES - len(self.studies), 0)
        for number in range(_VALIDATION_INSTANCES + lacking):
            original = self._instances[self.studies[number % len(self.studies)].name]
            name = f"{original.study.name}~{number}"
            while name in records.names:
                name += "~"
            shift = rng.normal(0, _SHIFT, len(space)) * ~space.categorical
            self._instances[name] = original._replace(shift=shift)
            resampled.append(name)
        self.splits = {
            "train": [study.name for study in self.studies] + resampled[_VALIDATION_INSTANCES:],
            "validation": resampled[:_VALIDATION_INSTANCES],
            "test": list(held_out),
        }
        for study in records.studies:
            if study.name in held_out:
                self._instances[study.name] = _Instance(study, JointModel(space, [study]), 0)
        self.fingerprint = f"{records.digest()} {sorted(held_out)} {len(base)}"

    def losses(self, instance: str, points: Floats) -> Floats:
        _, model, place, shift = self._instances[instance]
        points, active, _ = self.space.legalise(points)
        return model.predict(place, (points + shift * active).clip(0, 1))

    def origin(self, instance: str) -> str:
        return self._instances[instance].study.name

    def scale(self, instance: str) -> Scale:
        """A model knows little of random configurations, so a typical poor trial stands in."""
        best = self.survey(instance).best
        return Scale(best, best + 1)

    def best_trials(self, instance: str, count: int) -> Floats:
        """The points of its study's best trials, as far as the space allows them."""
        study = self._instances[instance].study
        numbers = study.numbers[study.losses.argsort(kind="stable")[:count]]
        points, _, allowed = self.space.legalise(self.space.points(numbers))
        return points[allowed]

    def _survey(self, instance: str) -> Survey:
        starts = self.best_trials(instance, _STARTS)
        return survey(self.space, partial(self.losses, instance), starts)
