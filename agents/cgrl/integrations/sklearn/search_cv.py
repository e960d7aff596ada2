"""The search as a drop-in for scikit-learn's `RandomizedSearchCV`."""

import contextlib
import math
import os
import pickle
import warnings
from typing import Any

import joblib
import numpy as np
from optuna import Study
from optuna.trial import FrozenTrial, TrialState
from sklearn.base import clone
from sklearn.utils import check_random_state

from cgrl.advice.sources import AUTO, PolicySource
from cgrl.integrations.sklearn.kept_fits import Problem, candidates, fits_of, keep_fits, problem_of
from cgrl.integrations.sklearn.private import BatchSearchCV, Candidate, Evaluate
from cgrl.integrations.sklearn.spaces import read_space
from cgrl.running.fingerprints import fingerprint
from cgrl.running.result import AllTrialsFailed
from cgrl.running.studies import open_study, other_search
from cgrl.running.study.distributions import stored_config
from cgrl.running.study.sampler import StudySampler
from cgrl.running.trial_queue import TrialQueue
from cgrl_env.search import Goal
from cgrl_env.search.trials import Reading
from cgrl_env.space import Config, Space
from cgrl_env.space.stored import dump_space
from cgrl_env.urls import SecretURL, as_url, hide_passwords


class _NoScore(Exception):
    """A candidate's fit or scorer failed."""


class CGRLSearchCV(BatchSearchCV):
    """`RandomizedSearchCV`, with each candidate chosen from the scores of those before it.

    It takes the same arguments. `param_distributions` may also be any space that `cgrl.Optimizer`
    takes. With several metrics the search follows the one that `refit` names, or else the first.
    All candidates are compared on the same folds.

    Args:
        policy: as for `cgrl.Optimizer`. After `fit`, `knowledge_` says which priors were used.
        storage: as for `cgrl.minimize`. Each candidate is kept there.
        study_name: the study to resume or share there. Without it, each `fit` starts a new one,
            and leaves its name in `study_name_`.
    """

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        policy: PolicySource | None = AUTO,
        storage: Any = None,
        study_name: str | None = None,
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.policy = policy
        self.storage = storage
        self.study_name = study_name

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As for any estimator. Every `repr` and HTML display is made from these."""
        params = super().get_params(deep)
        url = as_url(self.storage)
        if url and url != hide_passwords(url) and not isinstance(self.storage, SecretURL):
            params["storage"] = SecretURL(url)
        return params

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # The workers of a nested cross-validation need the password. A fitted model is shared.
        if "n_splits_" in state and not isinstance(self.storage, os.PathLike):
            url = as_url(self.storage)
            state["storage"] = url and hide_passwords(url)
        return state

    def _search(self, evaluate: Evaluate, inputs: Any, folds: Any) -> list[Candidate]:
        space, to_params = read_space(self.param_distributions)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        sampler = StudySampler(seed, self.policy, budget=self.n_iter, space=space)
        sampler.goal = Goal(self.n_iter, ("maximize",))
        problem = {} if self.storage is None else self._problem(space, inputs, folds)

        def evaluate_configs(configs: list[Config]) -> Any:
            return evaluate(list(map(to_params, configs)))

        with open_study(self.storage, self.study_name, sampler, space) as study:
            self.study_name_ = None if self.storage is None else study.study_name
            queue = TrialQueue(study, sampler, space, self.n_iter)
            queue.log.refresh()
            _require_problem(study, queue.log.finished, problem)
            if not self._has_version_1_problem(
                queue.log.finished, space, evaluate_configs, inputs, folds
            ):
                raise other_search(study, "is of another estimator, data, folds or scoring")
            unscored = self._run(queue, evaluate_configs, problem)
        self.knowledge_ = sampler.knowledge
        _require_problem(study, queue.log.finished, problem)  # another worker may have joined
        rows = candidates(queue.log.finished, space) + unscored
        if not rows:
            raise AllTrialsFailed(study)
        if queue.stop_reason == "exhausted":
            warnings.warn(
                f"The space has only {len(rows)} configurations, fewer than "
                f"n_iter={self.n_iter}. All of them were tried.",
                stacklevel=2,
            )
        return [(to_params(config), fits) for config, fits in rows]

    def _run(self, queue: TrialQueue, evaluate: Evaluate, problem: Problem) -> list[Candidate]:
        """Spend the budget. If no candidate gets a score, none is kept, and all are returned."""
        # Folds run in parallel. Candidates do too only if workers would otherwise be idle.
        width = max(1, joblib.effective_n_jobs(self.n_jobs) // max(1, self.n_splits_))
        unscored: list[Candidate] = []
        with contextlib.suppress(_NoScore), queue.running():
            while first := queue.start():
                batch = [first, *filter(None, (queue.start(wait=False) for _ in range(width - 1)))]
                folds = evaluate([config for _, config in batch])
                for (trial, config), fits in zip(batch, folds, strict=True):
                    keep_fits(queue.log.stored, trial, problem, fits)
                    if math.isfinite(score := sum(map(self._score, fits)) / len(fits)):
                        queue.finish(trial, Reading((score,)))
                    else:
                        unscored.append((config, fits))
                        queue.fail(trial, _NoScore())
            return []
        return unscored

    def _scoring_rules(self) -> tuple[Any, ...]:
        followed = self.refit if isinstance(self.refit, str) else None
        return self.scoring, followed, self.error_score, self.return_train_score

    def _problem(self, space: Space, inputs: Any, folds: Any) -> Problem:
        return {
            "estimator": fingerprint(clone(self.estimator)),
            "data": fingerprint(inputs),
            "folds": fingerprint([tuple(map(np.asarray, fold)) for fold in folds]),
            "scoring": fingerprint(self._scoring_rules(), unused=True),
            "space": fingerprint(dump_space(space)),
        }

    def _has_version_1_problem(
        self, trials: list[FrozenTrial], space: Space, evaluate: Evaluate, inputs: Any, folds: Any
    ) -> bool:
        """Whether the trials that version 1 stored, if any, are of this problem.

        Its hash changes with the libraries, so failing that the best one must score as it did.
        """
        old = [trial for trial in trials if isinstance(problem_of(trial), str)]
        if not old:
            return True
        if any(isinstance(problem_of(trial), dict) for trial in trials):
            return True  # the run that added those has checked
        with contextlib.suppress(pickle.PicklingError, TypeError):
            parts = clone(self.estimator), inputs, folds, dump_space(space), *self._scoring_rules()
            if {joblib.hash(parts)} == {str(problem_of(trial)) for trial in old}:
                return True
        scored = [trial for trial in old if trial.state == TrialState.COMPLETE]
        if not scored:
            return False
        best = max(scored, key=lambda trial: trial.values[0])
        then = list(map(self._score, fits_of(best)))
        now = list(map(self._score, evaluate([stored_config(best.params, space)])[0]))
        return len(then) == len(now) and np.allclose(then, now, rtol=1e-6, atol=0)


def _require_problem(study: Study, trials: list[FrozenTrial], problem: Problem) -> None:
    for stored in map(problem_of, trials):
        if stored is None:
            raise other_search(study, "wasn't made by CGRLSearchCV")
        if isinstance(stored, dict) and stored != problem:
            changed = ", ".join(part for part in problem if stored.get(part) != problem[part])
            hint = " (shuffled folds need a seed)" if changed == "folds" else ""
            raise other_search(study, f"differs from this search in its {changed}{hint}")
