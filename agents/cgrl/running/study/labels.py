"""Plain labels for tuple, list and dict choices, which a storage gives back changed."""

import ast
import copy
import json
from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial

from cgrl_env.space import Choice, Config, Space


class Labels:
    """Gives a choice one label, whether it comes from the objective or through JSON."""

    def __init__(self, space: Space | None = None) -> None:
        """The choices of `space` keep the labels that they have there."""
        self._known = {
            (name, text): label
            for name, parameter in (space.parameters if space else {}).items()
            if isinstance(parameter, Choice)
            for option, label in zip(parameter.options, parameter.labels, strict=True)
            if (text := _as_json(_parsed(option)))
        }

    def config(self, config: Mapping[str, Any]) -> Config:
        return {name: self._label(name, value) for name, value in config.items()}

    def distribution(self, name: str, distribution: BaseDistribution) -> Any:
        """The same object, if it has no such choice."""
        choices = getattr(distribution, "choices", ())
        texts = [text for choice in choices if (text := _as_json(choice))]
        if not texts or len(set(texts)) < len(texts):  # (1, 2) beside [1, 2] stays two choices
            return distribution
        labelled = copy.copy(distribution)
        assert isinstance(labelled, CategoricalDistribution)
        labelled.choices = tuple(self._label(name, choice) for choice in choices)
        return labelled

    def trial(self, trial: FrozenTrial) -> FrozenTrial:
        changed = {
            name: labelled
            for name, distribution in trial.distributions.items()
            if (labelled := self.distribution(name, distribution)) is not distribution
        }
        if changed:
            trial = copy.copy(trial)
            trial.params = trial.params | self.config({n: trial.params[n] for n in changed})
            trial.distributions = trial.distributions | changed
        return trial

    def _label(self, name: str, value: Any) -> Any:
        text = _as_json(value)
        return self._known.get((name, text), text) if text else value


def _as_json(value: Any) -> str | None:
    if not isinstance(value, tuple | list | dict):
        return None
    try:
        return json.dumps(json.loads(json.dumps(value)), sort_keys=True)  # keys become text first
    except TypeError, ValueError:  # no storage takes it, so it stays the very object
        return None


def _parsed(option: Any) -> Any:
    """A policy's space has only the `repr` of each choice."""
    if not (isinstance(option, str) and option.startswith(("(", "[", "{"))):
        return option
    try:
        return ast.literal_eval(option)
    except ValueError, SyntaxError, TypeError:
        return option
