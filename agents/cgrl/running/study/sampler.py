"""Giving a study's trials their values, one parameter at a time."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from cgrl.advice.policy import Policy
from cgrl.advice.sources import AUTO, PolicySource, as_advice
from cgrl.optimizer import AdvisedSearch, announce
from cgrl.running.study.labels import Labels
from cgrl.running.study.log import KNOWLEDGE
from cgrl.running.study.private import contains, fixed_by_sampler
from cgrl.running.study.search import StudySearch
from cgrl.spaces import as_space, from_distribution
from cgrl_env.errors import InputError, require_known
from cgrl_env.search import Goal, search_settings
from cgrl_env.search.search import check_seed
from cgrl_env.space import Config, Parameter, Space
from cgrl_env.space.matching import align
from cgrl_env.space.stored import dump_space, load_space

_CONTEXT = 32  # a trial's latest parameters, by which a new one is recognised


@dataclass
class _Plan:
    """What one running trial is to be given."""

    fixed: Config = field(default_factory=dict)
    """What it gets from elsewhere, if it asks: from the queue, or a `PartialFixedSampler`."""
    values: Config | None = None
    given: Config = field(default_factory=dict)
    is_new: bool = True


class StudySampler(BaseSampler):
    """Plans each trial's whole configuration at its first `suggest` call, and again if the
    objective takes a turn that the plan didn't foresee. `CGRLSampler` lists its arguments."""

    def __init__(
        self,
        seed: int | None = None,
        policy: PolicySource | None = AUTO,
        *,
        budget: int | None = None,
        space: Any = None,
        cost_budget: float | None = None,
        noisy: bool = False,
        **settings: Any,
    ) -> None:
        check_seed(seed)
        search_settings(**settings)  # a bad one is refused before the first trial
        self._seed = int(np.random.default_rng(seed).integers(2**63))
        self.goal = Goal(budget, cost_budget=cost_budget, noisy=noisy)
        """The study has the directions."""
        self._policy = as_advice(policy)
        self._settings = settings
        own = self._policy if isinstance(self._policy, Policy) else None
        self._is_strict = bool(own and own.is_strict)
        self._space = own.space if own and own.is_strict else None
        self._labels = Labels(own.space if own else None)
        self.knowledge = ""
        """The priors in use, and the parameters that each knows. Empty for a cold start."""
        if space is not None:
            given = self._policy.fit(as_space(space)) if self._policy else as_space(space)
            self._labels = Labels(given)
            self._space = load_space(dump_space(given))  # a study holds each choice's label
        self._forget()

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._search: StudySearch | None = None
        self._plans: dict[int, _Plan] = {}
        self._fitting: dict[str, BaseDistribution] = {}
        self._has_checked_overlap = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_search": None, "_plans": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        # Optuna silently drops relative values that no longer fit. Giving them out one at a
        # time lets the plan follow branches and changing ranges.
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {n: self.sample_independent(study, trial, n, d) for n, d in search_space.items()}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        asked = self._labels.distribution(param_name, param_distribution)
        with self._lock:
            search = self._follow(study)
            if trial.number not in self._plans:
                search.update()
                self._note_knowledge(search)
                fixed = fixed_by_sampler(study) | trial.system_attrs.get("fixed_params", {})
                self._plans[trial.number] = _Plan(self._labels.config(fixed))
            plan = self._plans[trial.number]
            if self._space is None:
                if param_name in search.seen.parameters and not search.models(param_name):
                    search.update()  # a trial beside this one has just shown it
                search.seen.note(param_name, asked, trial.number)
            elif self._is_strict:
                self._require_fit(param_name, asked)
            else:
                require_known("parameter", param_name, self._space.parameters)
            value = self._value(search, plan, self._labels.trial(trial), param_name, asked)
            plan.given[param_name] = value
            if asked is param_distribution:
                return value
            search.log.stored.accept_choices(param_name, param_distribution)
            return param_distribution.to_external_repr(asked.to_internal_repr(value))

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        self._plans.pop(trial.number, None)
        if state != TrialState.COMPLETE or not (self._policy and trial.params):
            return
        trial = self._labels.trial(trial)
        if self._space is None and not self._has_checked_overlap:
            self._policy.fit(as_space(trial.distributions))
            self._has_checked_overlap = True
        if self._is_strict and (space := self._space):
            active = space.placed(space.config_numbers(trial.params))[1][0]
            skipped = [
                n for n, on in zip(space.names, active, strict=True) if on and n not in trial.params
            ]
            if skipped:
                raise InputError(f"The policy was trained for another space, which has {skipped}.")

    def announce_knowledge(self, study: Study) -> None:
        """For a given space, this can be said before the first trial."""
        with self._lock:
            self._note_knowledge(self._follow(study))

    def is_exhausted(self, study: Study, trial_number: int | None = None) -> bool:
        """Whether no new configuration is left, or none was when that running trial asked."""
        with self._lock:
            if trial_number is not None:
                return not self._plans.get(trial_number, _Plan()).is_new
            search = self._follow(study)
            search.update()
            return not search.has_new_point()

    def _follow(self, study: Study) -> StudySearch:
        if self._search is None or not self._search.log.stored.holds(study):
            self._plans = {}
            goal = replace(self.goal, directions=directions_of(study))
            new_search = partial(AdvisedSearch, goal=goal, advice=self._policy, **self._settings)
            self._search = StudySearch(study, self._space, new_search, self._labels)
        return self._search

    def _note_knowledge(self, search: StudySearch) -> None:
        """A space that unfolds is announced again only when another model comes to light."""
        if search.knowledge.count(";") > self.knowledge.count(";") or not self.knowledge:
            announce(search.knowledge)
        if search.knowledge != self.knowledge:
            search.log.stored.mark(KNOWLEDGE, search.knowledge)
        self.knowledge = search.knowledge

    def _value(
        self, search: StudySearch, plan: _Plan, trial: FrozenTrial, name: str, asked: Any
    ) -> Any:
        if len(trial.params) > len(plan.given):  # values that didn't come from us
            if plan.values and any(plan.values.get(n, v) != v for n, v in trial.params.items()):
                plan.values = None
            plan.given |= trial.params
        if plan.values is not None and _fits(plan.values.get(name, math.nan), asked):
            return plan.values[name]
        parameter = from_distribution(asked)
        if not search.models(name):
            return self._first_value(search, trial, name, parameter)
        if plan.values is not None and name in plan.values:
            search.unreachable.append(plan.values)
        fixed = plan.fixed | plan.given
        search.expect(fixed, plan.given, name, parameter)
        plan.values, plan.is_new = search.claim(trial, self._seed, fixed, {name: parameter})
        if name not in plan.values:
            return self._first_value(search, trial, name, parameter)
        if _fits(plan.values[name], asked):
            return plan.values[name]
        alone = Space({name: parameter})  # a grid that has shifted, or rounding at a bound
        return alone.decode(alone.points(alone.config_numbers(plan.values))[0])[name]

    def _first_value(
        self, search: StudySearch, trial: FrozenTrial, name: str, parameter: Parameter
    ) -> Any:
        """For a parameter that no trial has had: the policy's advice, or else the middle, unless
        others may take that too."""
        rng = np.random.default_rng([self._seed, trial.number, *name.encode()])
        alone = Space({name: parameter})
        if self._policy:
            latest = list(trial.distributions.items())[-_CONTEXT:]
            earlier = {n: from_distribution(d) for n, d in latest}
            seed = self._seed + trial.number
            advice = search.first_advice(Space(earlier | {name: parameter}), trial, seed)
            if name in advice:
                return advice[name]
        middle = len(search.log.unfinished) == 1 and not alone.categorical[0]
        return alone.decode(np.array([0.5 if middle else rng.random()]))[name]

    def _require_fit(self, name: str, distribution: BaseDistribution) -> None:
        if self._space and self._fitting.get(name) != distribution:
            known = self._space.parameters
            others = {key: replace(value, when=None) for key, value in known.items()}
            align(Space(others | {name: from_distribution(distribution)}), self._space)
            self._fitting[name] = distribution


def _fits(value: Any, distribution: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    return distribution.low <= value <= distribution.high and contains(distribution, value)


def directions_of(study: Study) -> tuple[str, ...]:
    return tuple(direction.name.lower() for direction in study.directions)
