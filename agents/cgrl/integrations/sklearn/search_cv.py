"""The search as a drop-in for scikit-learn's `RandomizedSearchCV`."""

import math
import pickle
import warnings
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV, check_cv
from sklearn.utils import check_random_state

from cgrl.integrations.sklearn.kept_fits import Fit, KeptFits
from cgrl.integrations.sklearn.spaces import read_space
from cgrl.optimizer import Optimizer
from cgrl.policy import PolicySource
from cgrl_env.errors import InputError
from cgrl_env.space import Config, Space
from cgrl_env.space.stored import dump_space


class CGRLSearchCV(RandomizedSearchCV):
    """`RandomizedSearchCV`, with each candidate chosen from the scores of those before it.

    It takes the same arguments. `param_distributions` may also be any space that `cgrl.Optimizer`
    takes. With several metrics the search follows the one that `refit` names, or else the first.
    All candidates are compared on the same folds.

    Args:
        policy: a shipped policy's name, or a policy file.
        storage: as for `cgrl.minimize`. Each candidate is kept there, and `fit` resumes from them.
        study_name: by default a hash of the estimator, space, data, folds and scoring.
    """

    _parameter_constraints = RandomizedSearchCV._parameter_constraints | {
        "param_distributions": "no_validation",
        "policy": "no_validation",
        "storage": "no_validation",
        "study_name": [str, None],
    }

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
        policy: PolicySource | None = None,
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

    def _check_input_parameters(self, X: Any, y: Any, split_params: Any) -> None:
        # scikit-learn's hook between setting up the folds and `_run_search`.
        super()._check_input_parameters(X=X, y=y, split_params=split_params)
        self._folds = list(self._checked_cv_orig.split(X, y, **split_params))

    def fit(self, X: Any, y: Any = None, **params: Any) -> Any:
        """As `RandomizedSearchCV.fit`."""
        self._inputs, self._folds = (X, y, params), []
        try:
            return super().fit(X, y, **params)
        finally:  # a fitted search is often pickled, and must not hold the data
            del self._inputs, self._folds

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any) -> None:
        space, to_params = read_space(self.param_distributions)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        optimizer = Optimizer(space, self.n_iter, seed, self.policy)
        candidates: list[Config] = []
        fits: list[Fit] = []
        kept = self._open_storage(space)
        for config, own in kept or ():
            optimizer.tell(config, self._mean_loss(own))
            candidates.append(to_params(config))
            fits += own
        # Folds run in parallel. Candidates do too only if workers would otherwise be idle.
        width = max(1, joblib.effective_n_jobs(self.n_jobs) // max(1, self.n_splits_))
        starts = range(len(candidates), self.n_iter, width)
        context = callback_ctx.subcontext(task_name="search", max_subtasks=len(starts) + bool(kept))
        context.call_on_fit_task_begin(estimator=self)
        results = None
        for start in starts:
            asked = [optimizer.ask() for _ in range(min(width, self.n_iter - start))]
            trials = [trial for trial in asked if not trial.is_repeat]
            if not trials:
                break
            batch = [to_params(trial.config) for trial in trials]
            candidates += batch
            try:
                results = self._evaluate(evaluate_candidates, batch, context)
                fits += results["fits"][-len(batch) * self.n_splits_ :]
            except ValueError as error:
                if self.error_score == "raise" or "fits failed." not in str(error):
                    raise
                fits += [error] * (len(batch) * self.n_splits_)
            for index, trial in enumerate(trials, start):
                own = fits[index * self.n_splits_ : (index + 1) * self.n_splits_]
                optimizer.tell(trial, loss := self._mean_loss(own))
                if kept:
                    kept.add(trial.config, own, loss)
        records = self._with_failures(fits)
        if results is None:
            # All came from the storage, but the base class needs one evaluation of its own.
            fitted = next(i for i, fit in enumerate(fits) if not isinstance(fit, ValueError))
            again = [candidates[fitted // self.n_splits_]]
            results = self._evaluate(evaluate_candidates, again, context)
        context.call_on_fit_task_end(estimator=self)
        results.clear()
        results.update(super()._format_results(candidates, self.n_splits_, records))
        if len(candidates) < self.n_iter:
            warnings.warn(
                f"The space has only {len(candidates)} configurations, fewer than "
                f"n_iter={self.n_iter}. All of them were tried.",
                stacklevel=2,
            )

    def _open_storage(self, space: Space) -> KeptFits | None:
        if self.storage is None:
            return None
        followed = self.refit if isinstance(self.refit, str) else None
        fixed = dump_space(space), self.scoring, followed, self.error_score, self.return_train_score
        try:
            problem = joblib.hash((clone(self.estimator), self._inputs, self._folds, *fixed))
        except (pickle.PicklingError, TypeError) as error:
            if self.study_name is None:
                raise InputError(
                    f"Pass a study_name: this search can't be hashed ({error})."
                ) from None
            problem = ""
        return KeptFits(self.storage, self.study_name, problem, space)

    def _evaluate(self, evaluate: Any, batch: list[Config], parent: Any) -> Any:
        context = parent.subcontext(
            task_name="batch", max_subtasks=len(batch) * self.n_splits_, sequential_subtasks=False
        )
        context.call_on_fit_task_begin(estimator=self)
        try:
            return evaluate(batch, cv=check_cv(self._folds), callback_ctx=context)
        finally:
            context.call_on_fit_task_end(estimator=self)

    def _format_results(self, candidates: Any, n_splits: int, out: list[Fit], more: Any) -> Any:
        # The base class would rebuild the whole table after each batch. `_run_search` fills the
        # last of these dicts once, and with the batches in which every fit failed too.
        return {"fits": out}

    def _mean_loss(self, fits: list[Fit]) -> float:
        return sum(map(self._loss, fits)) / len(fits)

    def _loss(self, fit: Fit) -> float:
        if isinstance(fit, ValueError) or fit["fit_error"] is not None:
            return math.nan
        score = fit["test_scores"]
        if isinstance(score, dict):
            self._check_refit_for_multimetric(score)
            score = score[self.refit if isinstance(self.refit, str) else next(iter(score))]
        return -float(score)

    def _with_failures(self, fits: list[Fit]) -> list[Any]:
        """Apply `error_score` as if all candidates had been evaluated in one call."""
        errors = [fit for fit in fits if isinstance(fit, ValueError)]
        records = [fit for fit in fits if not isinstance(fit, ValueError)]
        if not errors:
            return records
        details = str(errors[0]).partition("\n\n")[2]
        if not records:
            raise ValueError(f"\nAll the {len(fits)} fits failed.\n{details}")
        warnings.warn(
            f"{len(errors)} fits failed out of a total of {len(fits)}, and are scored "
            f"{self.error_score}. {details}",
            FitFailedWarning,
            stacklevel=3,
        )
        scores = records[0]["test_scores"]
        score = dict.fromkeys(scores, self.error_score) if isinstance(scores, dict) else None
        failure = {
            key: (score or self.error_score) if key.endswith("_scores") else 0.0
            for key in records[0]
        }
        return [failure if isinstance(fit, ValueError) else fit for fit in fits]
