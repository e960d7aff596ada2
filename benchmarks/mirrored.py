"""Task families that are changed so that what a policy knows of them misleads."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.space import Space
from cgrl_env.space.rules import clauses
from cgrl_env.tasks import Scale, VectorTask, make_task


def _mirror(clause: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: [parameters[name].options[-1 - parameters[name].number(value)] for value in values]
        for name, values in clause.items()
    }


class _Changed(VectorTask):
    options = ("env", "space")

    def __init__(self, env: str, **options: str) -> None:
        self._task = task = make_task(env, **options)
        self.space, self.splits, self.max_regret = task.space, task.splits, task.max_regret
        self.variant = task.variant or env

    def scale(self, instance: str) -> Scale:
        return self._task.scale(instance)


class Mirrored(_Changed):
    """Each coordinate u is turned into 1 - u."""

    def __init__(self, env: str, **options: str) -> None:
        super().__init__(env, **options)
        # The conditions are mirrored too, so that every branch keeps its own parameters.
        parameters = self.space.parameters
        self.space = Space(
            {
                name: replace(p, when=[_mirror(c, parameters) for c in clauses(p.when)] or None)
                for name, p in parameters.items()
            }
        )

    def losses(self, instance: str, points: Floats) -> Floats:
        return self._task.losses(instance, 1 - points)


class Shuffled(_Changed):
    """Each number's name really sets the next one, among those that are equally finely divided."""

    def losses(self, instance: str, points: Floats) -> Floats:
        space, moved = self.space, points.copy()
        is_free = ~space.categorical & [not p.when for p in space.parameters.values()]
        is_fine = (space.levels == 0) | (space.levels > 15)
        for group in (is_free & is_fine, is_free & ~is_fine):
            moved[:, group] = np.roll(points[:, group], 1, axis=1)
        return self._task.losses(instance, moved)
