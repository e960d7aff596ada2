"""Past studies as plain arrays over one space."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.files import Migrations, as_path, reading_arrays, write_arrays
from cgrl_env.jit import Floats
from cgrl_env.space import Space
from cgrl_env.space.stored import dump_space, load_space

_FORMAT = "records", 2
MAX_STUDIES = 1_000
MAX_VALUES = 50_000_000  # trials times parameters


def _without_stopped_trials(header: dict[str, Any]) -> dict[str, Any]:
    empty = {f"stopped_{index}": np.zeros((0, 0)) for index in range(len(header["studies"]))}
    return header | {"arrays": header["arrays"] | empty}


_MIGRATIONS: Migrations = {1: _without_stopped_trials}


class Study(NamedTuple):
    name: str
    numbers: Floats
    """A row for each trial, as `Space.numbers` has it. NaN is inactive or unknown."""
    losses: Floats
    """Finite, and lower is better."""
    stopped: Floats = np.zeros((0, 0))
    """As `numbers`, for the trials that were stopped early."""


@dataclass(frozen=True, eq=False)
class Records:
    space: Space
    studies: Sequence[Study]
    summary: str = ""
    """What was understood of the sources, for people to read."""

    def __post_init__(self) -> None:
        if not 0 < len(self.studies) <= MAX_STUDIES:
            raise InputError(f"There must be 1 to {MAX_STUDIES:,} studies: {len(self.studies):,}.")
        if len(set(self.names)) < len(self.studies):
            raise InputError("Two studies have the same name.")
        for name, numbers, losses, stopped in self.studies:
            fits = numbers.shape == (len(losses), len(self.space)) and len(losses)
            if not fits or stopped.size != len(stopped) * len(self.space):
                raise InputError(f"The arrays of study {name!r} don't fit the space.")
            if not np.isfinite(losses).all():
                raise InputError(f"The losses of study {name!r} aren't all finite.")

    @property
    def names(self) -> list[str]:
        return [study.name for study in self.studies]

    def without(self, names: Collection[str]) -> Records:
        return Records(self.space, [study for study in self.studies if study.name not in names])

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([dump_space(self.space), self.names]).encode())
        for study in self.studies:
            digest.update(
                study.numbers.tobytes() + study.losses.tobytes() + study.stopped.tobytes()
            )
        return digest.hexdigest()[:16]

    def save(self, path: str | os.PathLike[str]) -> None:
        header = {"space": dump_space(self.space), "studies": self.names, "summary": self.summary}
        arrays = {}
        for index, study in enumerate(self.studies):
            arrays[f"numbers_{index}"], arrays[f"losses_{index}"] = study.numbers, study.losses
            arrays[f"stopped_{index}"] = study.stopped
        write_arrays(as_path(path), *_FORMAT, header, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Records:
        with reading_arrays(as_path(path), *_FORMAT, 17 * MAX_VALUES, _MIGRATIONS) as (
            header,
            arrays,
        ):
            studies = [
                Study(name, *(arrays[f"{part}_{index}"] for part in Study._fields[1:]))
                for index, name in enumerate(header["studies"])
            ]
            return cls(load_space(header["space"]), studies, header["summary"])
