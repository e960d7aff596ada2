"""A task family with each coordinate u turned into 1 - u, so that what a policy knows misleads."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cgrl_env.jit import Floats
from cgrl_env.space import Space
from cgrl_env.space.rules import clauses
from cgrl_env.tasks import Scale, VectorTask, make_task


def _mirror(clause: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: [parameters[name].options[-1 - parameters[name].number(value)] for value in values]
        for name, values in clause.items()
    }


class Mirrored(VectorTask):
    options = ("env",)

    def __init__(self, env: str) -> None:
        self._task = task = make_task(env)
        self.splits = task.splits
        # The conditions are mirrored too, so that every branch keeps its own parameters.
        parameters = task.space.parameters
        self.space = Space(
            {
                name: replace(p, when=[_mirror(c, parameters) for c in clauses(p.when)] or None)
                for name, p in parameters.items()
            }
        )

    def losses(self, instance: str, points: Floats) -> Floats:
        return self._task.losses(instance, 1 - points)

    def scale(self, instance: str) -> Scale:
        return self._task.scale(instance)
