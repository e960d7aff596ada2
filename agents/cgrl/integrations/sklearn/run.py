"""One `fit` of a search. Each of its rounds has a study, and the last round's has the name."""

import contextlib
import pickle
from dataclasses import replace
from functools import cached_property
from typing import Any

import joblib
import numpy as np
from optuna import Study, Trial
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState
from sklearn.base import clone

from cgrl.integrations.sklearn import objectives
from cgrl.integrations.sklearn.kept_fits import Problem, candidates, fits_of, keep_fits, problem_of
from cgrl.integrations.sklearn.private import Candidate, Evaluate, Fit, metrics_of
from cgrl.integrations.sklearn.rounds import Folds, Round
from cgrl.integrations.sklearn.shortlist import Shortlist
from cgrl.integrations.sklearn.spaces import read_space
from cgrl.running.fingerprints import fingerprint
from cgrl.running.result import AllTrialsFailed
from cgrl.running.studies import open_study, other_search
from cgrl.running.study.distributions import stored_config
from cgrl.running.study.log import METRICS, StudyLog
from cgrl.running.study.sampler import StudySampler
from cgrl.running.trial_queue import TrialQueue
from cgrl_env.errors import InputError
from cgrl_env.search.trials import MAX_TRIALS, Reading
from cgrl_env.space import Config
from cgrl_env.space.stored import dump_space


class _NoScore(Exception):
    """A candidate's fit or scorer failed."""


class Run:
    """`search` has the arguments, and `inputs` is what its `fit` was given."""

    def __init__(self, search: Any, evaluate: Evaluate, inputs: Any, folds: Folds) -> None:
        self._search, self._evaluate, self._inputs, self._folds = search, evaluate, inputs, folds
        self._space, self._to_params = read_space(search.param_distributions)
        if search.resource in self._to_params(dict.fromkeys(self._space.names)):
            raise InputError(f"{search.resource!r} is the resource, so leave it out of the space.")
        self.goal = objectives.goal_of(search.objectives)
        self.knowledge, self.is_exhausted = "", False

    def all_rounds(self, rounds: list[Round], seed: int) -> tuple[Study, list[list[Candidate]]]:
        """The last round's study, and each round's candidates."""
        search, space, tried = self._search, self._space, list[list[Candidate]]()
        sampler = StudySampler(seed, search.policy, space=space)
        sampler.goal = replace(self.goal, budget=search.n_iter)
        with open_study(search.storage, search.study_name, sampler, space) as last:
            self._require_same(last, rounds[-1])  # before any time is spent
            for round_ in rounds:
                with contextlib.ExitStack() as stack:
                    study = last
                    if round_ is not rounds[-1]:
                        name = f"{last.study_name}/{search.resource}={round_.amount}"
                        study = stack.enter_context(
                            open_study(search.storage, name, sampler, space)
                        )
                        self._require_same(study, round_)
                    rows = self._promote(study, round_, tried[-1]) if tried else None
                    tried.append(self._explore(study, round_, sampler) if rows is None else rows)
                if not self.rank(tried[-1])[0]:
                    break
        if len(tried) < len(rounds):  # nothing has a score, so scikit-learn's error will do
            search._with_failures([fit for _, fits in tried[-1] for fit in fits])
            raise AllTrialsFailed(study)
        return last, [
            [(self._params(config, round_), fits) for config, fits in rows]
            for round_, rows in zip(rounds, tried, strict=True)
        ]

    def rank(self, rows: list[Candidate]) -> tuple[list[int], list[int]]:
        """The rows that have a score, best first, and those on the front."""
        return objectives.rank(self.goal, [self._reading(fits) for _, fits in rows])

    def _explore(self, study: Study, round_: Round, sampler: StudySampler) -> list[Candidate]:
        queue = TrialQueue(study, sampler, self._space, round_.candidates)
        unscored = self._spend(queue, round_)
        self.knowledge, self.is_exhausted = sampler.knowledge, queue.stop_reason == "exhausted"
        return self._rows(study, round_, queue, unscored)

    def _promote(self, study: Study, round_: Round, earlier: list[Candidate]) -> list[Candidate]:
        """The best of `earlier` go on, with the whole front. If all fail, the next ones do."""
        order, front = self.rank(earlier)
        count, unscored = max(round_.candidates, len(front)), list[Candidate]()
        for start in range(0, len(order), count):
            best = [earlier[row][0] for row in order[start : start + count]]
            study.sampler = shortlist = Shortlist(best, self._space)
            queue = TrialQueue(study, shortlist, self._space, MAX_TRIALS)
            unscored += self._spend(queue, round_)
            if any(trial.state == TrialState.COMPLETE for trial in queue.log.finished):
                break
        return self._rows(study, round_, queue, unscored)

    def _spend(self, queue: TrialQueue, round_: Round) -> list[Candidate]:
        """Empty the queue. If no candidate gets a score, none is kept, and all are returned."""
        # Folds run in parallel. Candidates do too only if workers would otherwise be idle.
        width = max(1, joblib.effective_n_jobs(self._search.n_jobs) // max(1, len(round_.folds)))
        problem, unscored = self._problem(round_), list[Candidate]()
        with contextlib.suppress(_NoScore), queue.running():
            while first := queue.start():
                batch = [first, *filter(None, (queue.start(wait=False) for _ in range(width - 1)))]
                folds = self._evaluate([self._params(c, round_) for _, c in batch], round_.folds)
                for (trial, config), fits in zip(batch, folds, strict=True):
                    keep_fits(queue.log.stored, trial, problem, fits)
                    if (reading := self._reading(fits)).is_finite:
                        _keep_metrics(trial, fits)
                        queue.finish(trial, reading)
                    else:
                        unscored.append((config, fits))
                        queue.fail(trial, _NoScore())
            return []
        return unscored

    def _rows(
        self, study: Study, round_: Round, queue: TrialQueue, unscored: list[Candidate]
    ) -> list[Candidate]:
        # Another worker may have joined.
        _require_problem(study, queue.log.finished, self._problem(round_))
        if rows := candidates(queue.log.finished, self._space) + unscored:
            return rows
        raise AllTrialsFailed(study)

    def _params(self, config: Config, round_: Round) -> Config:
        return self._to_params(config) | dict(round_.fixed)

    def _reading(self, fits: list[Fit]) -> Reading:
        return objectives.reading(self.goal, self._search.refit, fits)

    def _scoring_rules(self) -> tuple[Any, ...]:
        search = self._search
        followed = self.goal.names or (search.refit if isinstance(search.refit, str) else None)
        return search.scoring, followed, search.error_score, search.return_train_score

    @cached_property
    def _whole_problem(self) -> Problem:
        return {
            "estimator": fingerprint(clone(self._search.estimator)),
            "data": fingerprint(self._inputs),
            "folds": fingerprint([tuple(map(np.asarray, fold)) for fold in self._folds]),
            "scoring": fingerprint(self._scoring_rules(), unused=True),
            "space": fingerprint(dump_space(self._space)),
        }

    def _problem(self, round_: Round) -> Problem:
        if self._search.storage is None:
            return {}
        if round_.amount is None:
            return self._whole_problem
        share = self._search.resource, round_.amount, len(round_.folds)
        return self._whole_problem | {"resource": fingerprint(share)}

    def _require_same(self, study: Study, round_: Round) -> None:
        log = StudyLog(study)
        log.refresh()
        _require_problem(study, log.finished, self._problem(round_))
        if not self._has_version_1_problem(log.finished, round_):
            raise other_search(study, "is of another estimator, data, folds or scoring")

    def _has_version_1_problem(self, trials: list[FrozenTrial], round_: Round) -> bool:
        """Whether the trials that version 1 stored, if any, are of this problem.

        Its hash changes with the libraries, so failing that the best one must score as it did.
        """
        old = [trial for trial in trials if isinstance(problem_of(trial), str)]
        if not old:
            return True
        if any(isinstance(problem_of(trial), dict) for trial in trials):
            return True  # the run that added those has checked
        with contextlib.suppress(pickle.PicklingError, TypeError):
            data = clone(self._search.estimator), self._inputs, self._folds
            known = joblib.hash((*data, dump_space(self._space), *self._scoring_rules()))
            if round_.amount is None and {known} == {str(problem_of(trial)) for trial in old}:
                return True
        scored = [trial for trial in old if trial.state == TrialState.COMPLETE]
        if not scored:
            return False
        best = max(scored, key=lambda trial: trial.values[0])
        params = self._params(stored_config(best.params, self._space), round_)
        then, now = (
            [self._reading([fit]).values for fit in fits]
            for fits in (fits_of(best), self._evaluate([params], round_.folds)[0])
        )
        return len(then) == len(now) and np.allclose(then, now, rtol=1e-6, atol=0)


def _keep_metrics(trial: Trial, fits: list[Fit]) -> None:
    with contextlib.suppress(UpdateFinishedTrialError):  # the queue says so
        trial.set_user_attr(METRICS, metrics_of(fits))


def _require_problem(study: Study, trials: list[FrozenTrial], problem: Problem) -> None:
    for stored in map(problem_of, trials):
        if stored is None:
            raise other_search(study, "wasn't made by CGRLSearchCV")
        if isinstance(stored, dict) and stored != problem:
            parts = problem | stored
            changed = ", ".join(part for part in parts if stored.get(part) != problem.get(part))
            hint = " (shuffled folds need a seed)" if changed == "folds" else ""
            raise other_search(study, f"differs from this search in its {changed}{hint}")
