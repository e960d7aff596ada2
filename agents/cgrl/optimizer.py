"""Ask and tell."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cgrl.advice import Advice
from cgrl.advice.recognition import describe
from cgrl.advice.sources import AUTO, PolicySource, as_advice
from cgrl.spaces import as_space
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search import Goal, Kind, Search, SearchSettings, search_settings
from cgrl_env.search.region import Region
from cgrl_env.search.stages.stage import Proposal
from cgrl_env.space import Config, Space

_logger = logging.getLogger("cgrl.knowledge")


class AdvisedSearch(Search):
    """A search that asks its advice for each center. Every interface runs on one."""

    def __init__(
        self, space: Space, goal: Goal, seed: int | None, advice: Advice | None, **settings: Any
    ) -> None:
        chosen, is_paper = search_settings(**settings), settings.get("preset") == "paper"
        views = advice.views(space) if advice and not is_paper else []
        opening = advice.opening_in(space) if advice and chosen.center == "policy" else 0
        opening = opening or max([len(views), *(view.opening for view in views)])
        if opening and "initial_design" not in settings:
            controls = 0 if is_paper else SearchSettings.initial_design
            chosen = replace(
                chosen, initial_design=opening, controls=settings.get("controls", controls)
            )
        super().__init__(space, goal, chosen, seed, views)
        self.advice = advice
        self.knowledge = describe(views)

    def suggest(self, region: Region | None = None) -> Proposal:
        return self.propose(self.advice.center(self) if self.advice else None, region)


def announce(knowledge: str) -> None:
    if knowledge:
        _logger.warning("Starting from what is known of: %s.", knowledge)


def as_number(value: Any) -> float:
    """A Python or NumPy number, or a 0-d array or tensor, as a float."""
    item = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(item, str | bytes) or hasattr(item, "ndim") or not hasattr(item, "__float__"):
        raise InputError(f"The objective's value must be one number, not {value!r}.")
    return float(item)


@dataclass(frozen=True, eq=False)
class Trial:
    number: int
    config: Config
    """The active parameters."""
    is_repeat: bool
    """True only once a finite space has no new configuration left."""
    point: Floats = field(repr=False)


class Optimizer:
    """Minimises a loss that the caller evaluates. It pickles, with its pending trials.

    Args:
        space: a dict of parameters, or a ConfigSpace object or file.
        budget: how many evaluations are planned. Asking past it works, and so does None.
        seed: the same seed and the same losses give the same trials.
        policy: "auto" for the shipped knowledge that fits these names, if any; None for a cold
            start; a shipped policy's name, a policy file or a `Policy`; or a list of those.
        settings: `preset`, and any field of `SearchSettings`.
    """

    def __init__(
        self,
        space: Any,
        budget: int | None = None,
        seed: int | None = None,
        policy: PolicySource | None = AUTO,
        **settings: Any,
    ) -> None:
        self.space = as_space(space)
        self.policy = as_advice(policy)
        self._names = self.space.names
        if self.policy:
            self.space = self.policy.fit(self.space)
        self.search = AdvisedSearch(self.space, Goal(budget), seed, self.policy, **settings)
        self.knowledge = self.search.knowledge
        """The priors in use, and the parameters that each knows. Empty for a cold start."""
        self._given: dict[bytes, Config] = {}
        self._has_asked = False

    def ask(self) -> Trial:
        """The next configuration to evaluate. Any number of trials may be pending."""
        if not self._has_asked:
            announce(self.knowledge)
            self._has_asked = True
        return self._start(*self.search.suggest())

    def reserve(self, config: Mapping[str, Any]) -> Trial:
        """A pending trial for a configuration that you chose. `ask` steers clear of it."""
        point = self.space.encode(config)
        self._given[point.tobytes()] = {name: config[name] for name in self.space.decode(point)}
        return self._start(point)

    def tell(self, trial: Trial | Mapping[str, Any], loss: Any) -> None:
        """Report the loss of a trial, or of a configuration that was evaluated elsewhere.

        None, NaN or an infinity marks a failure. Repeats of a configuration are averaged.
        """
        value = math.nan if loss is None else as_number(loss)
        trial = self.reserve(trial) if isinstance(trial, Mapping) else trial
        if not isinstance(trial, Trial):
            raise InputError(f"tell() takes a trial from ask(), or a dict, not {trial!r}.")
        pending = self.search.trials.pending.get(trial.number)
        if pending is None or not np.array_equal(pending.point, trial.point):
            raise InputError(f"Trial {trial.number} was told already, or is another optimizer's.")
        self.search.finish(pending, value)

    @property
    def history(self) -> list[tuple[Config, float]]:
        """Each configuration and loss that was told, in order. A failure's loss is infinite."""
        loss = self.search.goal.loss
        return [
            (self._config(trial.point), loss(trial.value)) for trial in self.search.trials.ended
        ]

    @property
    def best_config(self) -> Config:
        """Of the configurations that the space allows, the one with the lowest mean loss."""
        return self._config(self.search.ranking.points[self._best_row()])

    @property
    def best_value(self) -> float:
        return float(self.search.ranking.losses[self._best_row()])

    def _start(self, point: Floats, origin: Kind | None = None, is_new: bool = True) -> Trial:
        number = self.search.start(point, origin).id
        return Trial(number, self._config(point), not is_new, point.copy())

    def _best_row(self) -> int:
        for row in self.search.ranking.order:
            given = self._given.get(self.search.ranking.points[row].tobytes())
            if given is None or self.space.allows(given):
                return row
        count = len(self.search.trials.ended)
        raise InputError(
            f"None of the {count} trials told so far has a finite loss within the space."
        )

    def _config(self, point: Floats) -> Config:
        # Decoding would clip a value from a wider range, and round any other in its last digit.
        config = self._given.get(point.tobytes()) or self.space.decode(point)
        return {name: config[name] for name in self._names if name in config}
