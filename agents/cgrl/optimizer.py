"""Ask and tell."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cgrl.advice import Advice
from cgrl.advice.recognition import describe
from cgrl.advice.sources import AUTO, PolicySource, as_advice
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_weight
from cgrl_env.jit import Floats
from cgrl_env.search import Goal, Kind, Search, SearchSettings, search_settings
from cgrl_env.search.goal import Objectives
from cgrl_env.search.metrics import as_number, failure, named_metrics, read
from cgrl_env.search.region import Region
from cgrl_env.search.stages.stage import Proposal
from cgrl_env.search.standings import Best, Outcome, Standings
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
        cost_budget: how much may be spent, in the unit of the costs that `tell` is given.
        objectives: which of the metrics that `tell` is given to optimise: a name, a list of names
            to minimise, or a dict from each name to "minimize" or "maximize".
        limits: on those metrics, such as `["latency <= 20"]`.
        noisy: whether to repeat promising configurations, and name the best by the model.
        settings: `preset`, and any field of `SearchSettings`.
    """

    def __init__(
        self,
        space: Any,
        budget: int | None = None,
        seed: int | None = None,
        policy: PolicySource | None = AUTO,
        *,
        cost_budget: float | None = None,
        objectives: Objectives | None = None,
        limits: Iterable[str] = (),
        noisy: bool = False,
        **settings: Any,
    ) -> None:
        self.space = as_space(space)
        self.policy = as_advice(policy)
        self._names = self.space.names
        if self.policy:
            self.space = self.policy.fit(self.space)
        goal = Goal.named(objectives, limits, budget=budget, cost_budget=cost_budget, noisy=noisy)
        self.search = AdvisedSearch(self.space, goal, seed, self.policy, **settings)
        self._standings = Standings(self.space, goal, self._config)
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

    def tell(self, trial: Trial | Mapping[str, Any], loss: Any, cost: Any = None) -> None:
        """Report the loss of a trial, or of a configuration that was evaluated elsewhere.

        With `objectives`, `loss` is a dict of metrics, or has a value for each objective. None,
        NaN or an infinity marks a failure. Repeats of a configuration are averaged.
        """
        goal = self.search.goal
        reading = failure(goal) if loss is None else read(goal, loss)
        if cost is not None:
            require_weight("cost", cost := as_number(cost, "A cost"))
        elif goal.cost_budget is not None and reading.is_finite and isinstance(trial, Trial):
            raise InputError("With a cost_budget, give each trial's cost: tell(..., cost=...).")
        trial = self.reserve(trial) if isinstance(trial, Mapping) else trial
        if not isinstance(trial, Trial):
            raise InputError(f"tell() takes a trial from ask(), or a dict, not {trial!r}.")
        pending = self.search.trials.pending.get(trial.number)
        if pending is None or not np.array_equal(pending.point, trial.point):
            raise InputError(f"Trial {trial.number} was told already, or is another optimizer's.")
        pending.cost = cost
        self.search.finish(pending, reading)
        given = self._given.get(pending.point.tobytes())
        if reading.is_finite and (given is None or self.space.allows(given)):
            self._standings.add(pending.point, reading, named_metrics(goal, loss))

    @property
    def history(self) -> list[tuple[Config, Any]]:
        """Each configuration and value that was told, in order. A failure's is infinitely bad.

        With several objectives, each has a tuple of values.
        """
        goal = self.search.goal
        worst = tuple(sign * math.inf for sign in goal.signs)
        told = [
            (self._config(trial.point), trial.reading.values if trial.reading else worst)
            for trial in self.search.trials.ended
        ]
        return told if goal.has_several else [(config, value) for config, [value] in told]

    @property
    def best_config(self) -> Config:
        """Of the configurations within the space and the limits, the one with the best mean."""
        return self._best().config

    @property
    def best_value(self) -> float:
        return self._best().value

    @property
    def best_error(self) -> float:
        """With `noisy`, the standard error of `best_value`. Otherwise NaN."""
        return self._best().error

    @property
    def front(self) -> list[Outcome]:
        """The configurations within the limits that no other beats on every objective."""
        return self._standings.front()

    @property
    def cost_left(self) -> float:
        """Of the cost budget: 0 once it is spent, and infinite if there is none."""
        return self.search.goal.cost_left(self.search.trials)

    def _best(self) -> Best:
        if not len(self._standings.trials):
            count = len(self.search.trials.ended)
            raise InputError(
                f"None of the {count} trials told so far has a finite loss within the space."
            )
        return self._standings.best()

    def _start(self, point: Floats, origin: Kind | None = None, is_new: bool = True) -> Trial:
        number = self.search.start(point, origin).id
        return Trial(number, self._config(point), not is_new, point.copy())

    def _config(self, point: Floats) -> Config:
        # Decoding would clip a value from a wider range, and round any other in its last digit.
        config = self._given.get(point.tobytes()) or self.space.decode(point)
        return {name: config[name] for name in self._names if name in config}
