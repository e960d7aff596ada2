"""What a search found."""

import math
import os
from functools import cached_property
from typing import Any, Self

import optuna

from cgrl.running.standings import StudyStandings
from cgrl.running.studies import stored_goal
from cgrl.running.study.labels import Labels
from cgrl.running.study.log import KNOWLEDGE, StudyLog
from cgrl.running.study.private import StoredStudy
from cgrl.running.study.seen_space import SeenSpace
from cgrl.running.surfaces import fit_surfaces
from cgrl_env.errors import InputError
from cgrl_env.files import as_path
from cgrl_env.search import Goal, importance, outlook
from cgrl_env.search.standings import Best, Outcome
from cgrl_env.search.surface import Surface
from cgrl_env.space import Config, Space


class Result:
    """Of the trials that `study` had when the result was made. Models are fitted on first use."""

    def __init__(
        self,
        study: optuna.Study,
        space: Space,
        goal: Goal,
        stop_reason: str = "",
        knowledge: str = "",
        standings: StudyStandings | None = None,
    ) -> None:
        self.study, self.space, self.goal = study, space, goal
        self.stop_reason = stop_reason
        """Why the search ended: "budget", "timeout", "exhausted" or "callback"."""
        self.knowledge = knowledge
        """The priors that were used, and the parameters that each knew. Empty for a cold start."""
        self.trials = _finished(study)
        """Those that have ended, but for any that a worker lost."""
        self.standings = standings or StudyStandings(space, goal)
        if standings is None:
            self.standings.update(self.trials)

    @classmethod
    def of(cls, study: optuna.Study) -> Self:
        """For any study. Its space is learned from its trials."""
        seen, trials = SeenSpace(), [trial for trial in _finished(study) if trial.params]
        if not trials:
            raise InputError(f"The study {study.study_name!r} has no finished trial.")
        for trial in trials:
            for name, distribution in trial.distributions.items():
                seen.note(name, distribution, trial.number)
        whole = [trial.state == optuna.trial.TrialState.COMPLETE for trial in trials]
        space = seen.build([trial.params for trial in trials], whole)
        knowledge = StoredStudy(study).marks().get(KNOWLEDGE, "")
        return cls(study, space, stored_goal(study), knowledge=knowledge)

    @property
    def best_config(self) -> Config:
        """The best of the configurations within the space and the limits."""
        return self._best.config

    @property
    def best_value(self) -> float:
        """The mean of its values. In a noisy search, of those after the one that singled it out."""
        return self._best.value

    @property
    def best_error(self) -> float:
        """In a noisy search, the standard error of `best_value`. Otherwise NaN."""
        return self._best.error

    @property
    def best_metrics(self) -> dict[str, Any]:
        return self._best.metrics

    @cached_property
    def front(self) -> list[Outcome]:
        """The configurations within the limits that no other beats on every objective."""
        return self.standings.front()

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each parameter's share in how much the objective varies over the space, largest first.

        They add up to 1. With several objectives, each is the mean of its shares.
        """
        return importance.importances(self.space, list(filter(None, self.surfaces)))

    @cached_property
    def expected_gain(self) -> float:
        """By how much as many trials again would improve the best value, on average.

        NaN with several objectives, or if too few trials differ.
        """
        if self.goal.has_several:
            return math.nan
        if self.stop_reason == "exhausted":
            return 0.0
        ranking = self.goal.rank(self.standings.trials)
        return outlook.expected_gain(self.space, ranking, len(self.trials))

    @cached_property
    def edges(self) -> dict[str, str]:
        """The parameters whose best value is at the "low" or "high" end of their range.

        Those that do as well further in are left out. Empty with several objectives.
        """
        if self.goal.has_several or not self.front or not (surface := self.surfaces[0]):
            return {}
        return outlook.edges(surface, self.space.encode(self.best_config))

    @cached_property
    def surfaces(self) -> list[Surface | None]:
        """The model of each objective. None if too few trials differ."""
        return fit_surfaces(self.trials, self.standings.space, self.goal)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no other file."""
        from cgrl.running.report.page import write_report

        write_report(self, as_path(path))

    @cached_property
    def _best(self) -> Best:
        return self.standings.best()

    def __repr__(self) -> str:
        found = f"front=<{len(self.front)} configurations>"
        if self.front and not self.goal.has_several:
            found = f"best_config={self.best_config!r}, best_value={self.best_value!r}"
            found += f", best_error={self.best_error!r}" if self.goal.noisy else ""
        return f"Result({found}, stop_reason={self.stop_reason!r})"


class NoResult(InputError):
    """No trial can be named the best. `study` has the trials."""

    def __init__(self, study: optuna.Study, problem: str) -> None:
        super().__init__(f"{problem} The trials are kept in this error's `study`.")
        self.study, self.problem = study, problem


class AllTrialsFailed(NoResult):
    def __init__(self, study: optuna.Study) -> None:
        trials = study.get_trials(deepcopy=False)
        problem = "gave a finite value"
        if any(trial.values and all(map(math.isfinite, trial.values)) for trial in trials):
            problem += " within this space, so raise the budget"
        super().__init__(study, f"None of the {len(trials)} trials {problem}.")


def _finished(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    log = StudyLog(study, Labels(None))
    log.refresh()
    return log.finished
