"""A search that is kept in step with an Optuna study."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import starmap
from typing import Any

import numpy as np
from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from cgrl.optimizer import AdvisedSearch
from cgrl.running.study.labels import Labels
from cgrl.running.study.log import ESTIMATE, PLAN, StudyLog, reading_of
from cgrl.running.study.seen_space import SeenSpace
from cgrl_env.jit import Floats
from cgrl_env.search.distance import SAME, nearest
from cgrl_env.search.region import Region
from cgrl_env.search.trials import Measurement, Reading
from cgrl_env.space import Config, Parameter, Space

_CLAIMS = 20
_UNREACHABLE = 32
_RESCAN_GROWTH = 1.1


class StudySearch:
    """The study is the only state: all that is here can be built again from its trials."""

    def __init__(
        self,
        study: Study,
        space: Space | None,
        new_search: Callable[..., AdvisedSearch],
        labels: Labels,
    ) -> None:
        self.log = StudyLog(study, labels)
        self._labels = labels
        self.seen = SeenSpace()
        self._given_space, self._new_search = space, new_search
        self._search = new_search(space, seed=0) if space else None
        self._recorded = 0
        self._rescan_from = 0.0
        self.unreachable: deque[Config] = deque(maxlen=_UNREACHABLE)
        """Plans that a range which depends on other parameters ruled out. They count as pending,
        or the surrogate would stay curious about them for ever."""

    @property
    def knowledge(self) -> str:
        return self._search.knowledge if self._search else ""

    def models(self, name: str) -> bool:
        return self._search is not None and name in self._search.space.parameters

    def expect(self, fixed: Config, given: Config, name: str, parameter: Parameter) -> None:
        """Make sure that the space has `name`, over its whole range, beside the `fixed` values.

        Of those, the trial has only asked for `given`. It may never ask for the others.
        """
        if self._search is None or self._given_space:
            return
        space = self._search.space
        outgrown = space.parameters[name].axis != self.seen.parameters[name].axis
        active = space.placed(space.config_numbers(fixed))[1][0, space.names.index(name)]
        if outgrown or not active:
            self.update(asking=given | {name: parameter.value(parameter.axis.low)})

    def update(self, asking: Mapping[str, Any] | None = None) -> None:
        """Take in the trials that have finished. `asking` is what a running trial has so far."""
        self.log.refresh()
        new, self._recorded = self.log.finished[self._recorded :], len(self.log.finished)
        if self._given_space is None:
            for trial in new:
                for name, distribution in trial.distributions.items():
                    self.seen.note(name, distribution, trial.number)
            for trial in self.log.unfinished:
                for name in [name for name in trial.params if name not in self.seen.parameters]:
                    self.seen.note(name, trial.distributions[name], trial.number)
            outdated = new and (self.seen.grown or self._contradicted(new))
            if outdated or asking is not None or not all(map(self.models, self.seen.parameters)):
                self._rebuild(asking or {})
                new = self.log.finished
        if search := self._search:
            search.trials.pending.clear()
            new = [trial for trial in new if trial.params]
            for point, trial in zip(self._points(search.space, new), new, strict=True):
                own = search.start(point)
                own.measurements += starmap(Measurement, trial.intermediate_values.items())
                own.cost = max(trial.duration.total_seconds(), 0.0) if trial.duration else None
                if trial.state == TrialState.PRUNED:
                    estimate = trial.system_attrs.get(ESTIMATE)
                    search.stop(own, estimate=Reading(tuple(estimate)) if estimate else None)
                else:
                    search.finish(own, reading_of(trial))

    def claim(
        self, trial: FrozenTrial, seed: int, fixed: Config, ranges: Mapping[str, Parameter]
    ) -> tuple[Config, bool]:
        """Choose the trial's parameters and publish them. Also says whether they are new."""
        for attempt in range(_CLAIMS):
            if (search := self._search) is None:
                return {}, True
            space = search.space
            # The trial's number is in the seed, so neither a resumed run nor a twin replays.
            search.reseed([seed, trial.number, len(fixed), attempt])
            self._mirror_pending(search, trial.number, self.unreachable)
            region = _region(space, fixed, {**self.seen.narrowed, **ranges})
            point, _, is_new = search.suggest(region)
            config = space.decode(point)
            self.log.stored.mark_trial(trial, PLAN, config)
            # Of two workers that publish the same plan, at least the later one sees the other's.
            known = self._recorded
            self.update()
            rivals = self._points(space, self.log.finished[known:] + self._others(trial.number))
            if not is_new or nearest(point[None], rivals, space.distance_scales) > SAME:
                break
        return config, is_new

    def first_advice(self, space: Space, trial: FrozenTrial, seed: int) -> Config:
        """What advice there is for the last parameter of `space`, which the search doesn't have
        yet. The others are those that the trial has so far."""
        search, name = self._new_search(space, seed=seed), space.names[-1]
        advice, region = search.advice, _region(space, trial.params, {})
        if advice and trial.number < advice.opening_in(space):
            for _ in range(trial.number):
                search.start(search.incumbent)
            if (center := advice.center(search)) is not None:
                return space.decode(center)
        if not any(name in branch.names for view in search.priors for branch in view.branches):
            return {}
        # Workers that start together must not all take the best first guess.
        for other in self._others(trial.number):
            if name in (config := self._config(other)):
                search.start(space.placed(space.config_numbers(config))[0][0])
        return space.decode(search.propose(region=region).point)

    def has_new_point(self) -> bool:
        if self._search:
            self._mirror_pending(self._search)
        return self._search is None or self._search.has_new_point()

    def _mirror_pending(
        self, search: AdvisedSearch, own: int | None = None, more: Iterable[Config] = ()
    ) -> None:
        """The study says which trials are pending, since other workers start and lose them."""
        search.trials.pending.clear()
        for config in [*map(self._config, self._others(own)), *more]:
            search.start(search.space.placed(search.space.config_numbers(config))[0][0])

    def _contradicted(self, trials: Sequence[FrozenTrial]) -> bool:
        """Whether a trial had other parameters than the conditions predict."""
        # Where no condition fits, every trial would start a rescan of all before it.
        if self._search is None or self._recorded < self._rescan_from:
            return False
        space = self._search.space
        numbers = np.vstack([space.config_numbers(trial.params) for trial in trials])
        present, active = ~np.isnan(numbers), space.legalise(space.points(numbers)).active
        whole = np.array([[trial.state == TrialState.COMPLETE] for trial in trials])
        return bool((present & ~active).any() or (whole & active & ~present).any())

    def _rebuild(self, asking: Mapping[str, Any]) -> None:
        trials = self.log.finished
        if self.seen.parameters:
            whole = [trial.state == TrialState.COMPLETE for trial in trials]
            configs = [*(trial.params for trial in trials + self.log.unfinished), asking]
            space = self.seen.build(configs, whole + [False] * (len(configs) - len(whole)))
            self._search = self._new_search(space, seed=0)
            self._rescan_from = len(trials) * _RESCAN_GROWTH - 10

    def _others(self, number: int | None = None) -> list[FrozenTrial]:
        """The unfinished trials, but for that one, whose configuration is known."""
        return [t for t in self.log.unfinished if t.number != number and self._config(t)]

    def _points(self, space: Space, trials: Sequence[FrozenTrial]) -> Floats:
        numbers = np.empty((len(trials), len(space)))
        for row, trial in enumerate(trials):
            numbers[row] = space.config_numbers(self._config(trial))
        return space.placed(numbers)[0]

    def _config(self, trial: FrozenTrial) -> Config:
        """The trial's parameters, with those that it had yet to ask for if it didn't complete."""
        if trial.state == TrialState.COMPLETE:
            return trial.params
        marks = trial.system_attrs
        planned = marks.get(PLAN, {}) | marks.get("fixed_params", {})
        return self._labels.config(planned) | trial.params


def _region(space: Space, fixed: Config, ranges: Mapping[str, Parameter]) -> Region | None:
    ranges = {n: p for n, p in ranges.items() if p.axis != space.parameters.get(n, p).axis}
    if not fixed and not ranges:
        return None
    ends = np.repeat(space.config_numbers(fixed), 2, axis=0)
    for column, name in enumerate(space.names):
        if name in ranges and name not in fixed:
            ends[:, column] = ranges[name].axis[:2]
    return Region(*np.where(np.isnan(ends), [[0.0], [1.0]], space.points(ends)))
