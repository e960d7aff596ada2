"""A YAHPO scenario as a task family."""

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np

from cgrl_env.errors import InputError, require_extra, require_known
from cgrl_env.jit import Floats
from cgrl_env.space import Config, Space
from cgrl_env.tasks.task import Scale, VectorTask
from cgrl_env.tasks.yahpo.data import catalog, scenario_folder
from cgrl_env.tasks.yahpo.model import load_model

_TIMES = ("time", "timetrain", "runtime")


class YahpoTask(VectorTask):
    """The loss is the scenario's validation error, at the highest fidelity.

    `objective` replaces it with a weighted sum of the model's outputs, such as
    `{"val_accuracy": 0.01, "time": 1e-4}`. Outputs keep their own units, and those for which
    higher is better are subtracted. The metrics are the loss and each output.
    """

    options = ("objective",)

    def __init__(self, scenario: str, objective: Mapping[str, float] | None = None) -> None:
        require_known("scenario", scenario, catalog())
        require_extra("", "YAHPO", "onnxruntime")
        facts = self._facts = catalog()[scenario]
        self.model = load_model(scenario, scenario_folder(scenario))
        self.splits = facts["splits"]
        inputs = self.model.space
        fixed = [*facts["fidelities"], facts["instance_column"]]
        self.space = Space({n: p for n, p in inputs.parameters.items() if n not in fixed})
        self._searched = np.array([inputs.names.index(name) for name in self.space.names])
        self._highest = np.array(
            [[parameter.axis.high for parameter in inputs.parameters.values()]]
        )
        self._offset = facts["loss"]["offset"] if objective is None else 0.0
        self._weights = self._signed(facts["loss"]["weights"] if objective is None else objective)
        self._used = np.flatnonzero(self._weights)
        directions = ("minimize" if lower else "maximize" for lower in facts["lower_is_better"])
        self.metrics = {"loss": "minimize", **dict(zip(facts["outputs"], directions, strict=True))}
        self.time_metric = next(name for name in _TIMES if name in self.metrics)
        if facts["fidelities"][0] == "epoch":
            self.curve_steps = int(inputs.parameters["epoch"].axis.high)
        self.fingerprint = self.model.hash + (f" {objective}" if objective else "")
        # A known scale holds for one model and the scenario's own loss alone.
        self._known_scales = facts["scales"].get(self.fingerprint, {})

    def scale(self, instance: str) -> Scale:
        known = self._known_scales.get(instance)
        return Scale(*known) if known else super().scale(instance)

    def losses(self, instance: str, points: Floats) -> Floats:
        return self._losses(self.model.predict(self._inputs(instance, points)))

    def measure(self, instance: str, points: Floats) -> dict[str, Floats]:
        outputs = self.model.predict(self._inputs(instance, points))
        return dict(zip(self.metrics, [self._losses(outputs), *outputs.T], strict=True))

    def partial_loss(self, instance: str, config: Config, fidelity: float) -> float:
        """`fidelity` is a share of the epochs, or of the training set."""
        inputs = self._inputs(instance, self.space.encode(config)[None])
        name = self._facts["fidelities"][0]
        parameter = self.model.space.parameters[name]
        level = parameter.value(max(parameter.axis.low, fidelity * parameter.axis.high))
        inputs[:, self.model.space.names.index(name)] = level
        return float(self._losses(self.model.predict(inputs))[0])

    def _inputs(self, instance: str, points: Floats) -> Floats:
        inputs = np.repeat(self._highest, len(points), axis=0)
        inputs[:, self._searched] = self.space.numbers(points)
        if name := self._facts["instance_column"]:
            index = self.model.space.parameters[name].number(instance)
            if math.isnan(index):
                self.find_instance(instance)
            inputs[:, self.model.space.names.index(name)] = index
        return inputs

    def _losses(self, outputs: Floats) -> Floats:
        return self._offset + outputs[:, self._used] @ self._weights[self._used]

    def _signed(self, objective: Mapping[str, float]) -> Floats:
        if not isinstance(objective, Mapping) or not any(objective.values()):
            raise InputError(f"objective must map outputs to weights, not be {objective!r}.")
        for name, weight in objective.items():
            require_known("output", name, self.model.outputs)
            if not isinstance(weight, Real) or not math.isfinite(weight):
                raise InputError(f"The weight of {name!r} must be a number, not {weight!r}.")
        weights = np.array([objective.get(name, 0.0) for name in self.model.outputs])
        return np.where(self._facts["lower_is_better"], weights, -weights)
