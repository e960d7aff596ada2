"""The space of a define-by-run study, as far as its trials have shown it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution

from cgrl.spaces import from_distribution
from cgrl_env.space import Choice, Parameter, Space
from cgrl_env.space.conditions import infer_conditions


class SeenSpace:
    """Each parameter spans all the ranges in which it was ever asked for."""

    def __init__(self) -> None:
        self.parameters: dict[str, Parameter] = {}
        self.narrowed: dict[str, Parameter] = {}
        """The parameters whose range has settled on a part of that span."""
        self.grown = False
        self._latest: dict[str, tuple[BaseDistribution | None, int]] = {}
        self._unsettled: set[str] = set()

    def note(self, name: str, distribution: BaseDistribution, trial_number: int) -> None:
        latest, since = self._latest.get(name, (None, 0))
        if latest == distribution:
            # One trial's range may just follow from its other parameters.
            if name in self._unsettled and trial_number > since:
                self._unsettled.remove(name)
                self.narrowed[name] = from_distribution(distribution)
            return
        self._latest[name] = distribution, trial_number
        asked = from_distribution(distribution)
        span = _span(self.parameters.get(name, asked), asked)
        self.grown |= span != self.parameters.get(name)
        self.parameters[name] = span
        self.narrowed.pop(name, None)
        (self._unsettled.discard if span == asked else self._unsettled.add)(name)

    def build(self, configs: Sequence[Mapping[str, Any]], whole: Sequence[bool]) -> Space:
        """The space, with the conditions that explain which parameters `configs` have."""
        self.grown = False
        flat = Space(self.parameters)
        numbers = np.reshape([flat.config_numbers(config) for config in configs], (-1, len(flat)))
        conditions = infer_conditions(self.parameters, numbers, np.array(whole, bool))
        if not conditions:
            return flat
        return Space({n: replace(p, when=conditions.get(n)) for n, p in self.parameters.items()})


def _span(earlier: Parameter, asked: Parameter) -> Parameter:
    """`asked`, widened along its own grid to cover `earlier`."""
    if isinstance(asked, Choice) or isinstance(earlier, Choice):
        return asked
    low, high = min(earlier.low, asked.low), max(earlier.high, asked.high)
    if asked.step and low < asked.low:
        low = asked.low - asked.step * math.ceil((asked.low - low) / asked.step - 1e-9)
    return replace(asked, low=asked.low if asked.log and low <= 0 else low, high=high)
