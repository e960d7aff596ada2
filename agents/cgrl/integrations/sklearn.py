"""The search as a drop-in for scikit-learn's `RandomizedSearchCV`."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV
from sklearn.utils import check_random_state

from cgrl.optimizer import Optimizer
from cgrl.policy import PolicySource
from cgrl.spaces import as_space
from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Config, Parameter, Space
from cgrl_env.space.rules import clauses

Fit = dict[str, Any]
"""scikit-learn's record of one candidate on one fold."""
_BRANCH = "branch"


class CGRLSearchCV(RandomizedSearchCV):
    """`RandomizedSearchCV`, with each candidate chosen from the scores of those before it.

    It takes the same arguments, and `policy`. `param_distributions` may also be any space that
    `cgrl.Optimizer` takes. With several metrics the search follows the one that `refit` names,
    or else the first. All candidates are compared on the same folds.
    """

    _parameter_constraints = RandomizedSearchCV._parameter_constraints | {
        "param_distributions": "no_validation",
        "policy": "no_validation",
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

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any) -> None:
        space, to_params = _read_space(self.param_distributions)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        optimizer = Optimizer(space, self.n_iter, seed, self.policy)
        folds = _SameFolds(self._checked_cv_orig)
        # Folds run in parallel. Candidates do too only if workers would otherwise be idle.
        width = max(1, effective_n_jobs(self.n_jobs) // max(1, self.n_splits_))
        starts = range(0, self.n_iter, width)
        context = callback_ctx.subcontext(task_name="search", max_subtasks=len(starts))
        context.call_on_fit_task_begin(estimator=self)
        candidates: list[Config] = []
        fits: list[Fit | ValueError] = []
        results = None
        for start in starts:
            asked = [optimizer.ask() for _ in range(min(width, self.n_iter - start))]
            trials = [trial for trial in asked if not trial.is_repeat]
            if not trials:
                break
            batch = [to_params(trial.config) for trial in trials]
            candidates += batch
            try:
                results = self._evaluate(evaluate_candidates, batch, folds, context)
                fits += results["fits"][-len(batch) * self.n_splits_ :]
            except ValueError as error:
                if self.error_score == "raise" or "fits failed." not in str(error):
                    raise
                fits += [error] * (len(batch) * self.n_splits_)
            for index, trial in enumerate(trials, start):
                own = fits[index * self.n_splits_ : (index + 1) * self.n_splits_]
                optimizer.tell(trial, sum(map(self._loss, own)) / len(own))
        context.call_on_fit_task_end(estimator=self)
        records = self._with_failures(fits)
        if results is not None:
            results.clear()
            results.update(super()._format_results(candidates, self.n_splits_, records))
        if len(candidates) < self.n_iter:
            warnings.warn(
                f"The space has only {len(candidates)} configurations, fewer than "
                f"n_iter={self.n_iter}. All of them were tried.",
                stacklevel=2,
            )

    def _evaluate(self, evaluate: Any, batch: list[Config], folds: Any, parent: Any) -> Any:
        context = parent.subcontext(
            task_name="batch", max_subtasks=len(batch) * self.n_splits_, sequential_subtasks=False
        )
        context.call_on_fit_task_begin(estimator=self)
        try:
            return evaluate(batch, cv=folds, callback_ctx=context)
        finally:
            context.call_on_fit_task_end(estimator=self)

    def _format_results(self, candidates: Any, n_splits: int, out: list[Fit], more: Any) -> Any:
        # The base class would rebuild the whole table after each batch. `_run_search` fills the
        # last of these dicts once, and with the batches in which every fit failed too.
        return {"fits": out}

    def _loss(self, fit: Fit | ValueError) -> float:
        if isinstance(fit, ValueError) or fit["fit_error"] is not None:
            return math.nan
        score = fit["test_scores"]
        if isinstance(score, dict):
            self._check_refit_for_multimetric(score)
            score = score[self.refit if isinstance(self.refit, str) else next(iter(score))]
        return -float(score)

    def _with_failures(self, fits: list[Fit | ValueError]) -> list[Fit]:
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


class _SameFolds:
    """A splitter's first folds, again and again. One that shuffles would draw new ones."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._folds: list[Any] | None = None

    def split(self, *data: Any, **metadata: Any) -> list[Any]:
        if self._folds is None:
            self._folds = list(self._splitter.split(*data, **metadata))
        return self._folds


def _read_space(description: Any) -> tuple[Space, Callable[[Config], Config]]:
    """The space, and how its configurations become the estimator's parameters.

    A list of dicts is a choice among them, each with parameters of its own.
    """
    branches = description if isinstance(description, list) else [description]
    if len(branches) == 1 and branches[0] != {}:
        return as_space(branches[0]), dict
    if not branches or not all(isinstance(branch, Mapping) for branch in branches):
        raise InputError(f"param_distributions must be a space or a list of dicts: {description!r}")
    parameters: dict[str, Parameter] = {_BRANCH: Choice([str(i) for i in range(len(branches))])}
    for index, branch in enumerate(branches):
        for name, parameter in (as_space(branch).parameters if branch else {}).items():
            when = [
                {_BRANCH: [str(index)]} | {f"{index}:{key}": test for key, test in clause.items()}
                for clause in clauses(parameter.when) or [{}]
            ]
            parameters[f"{index}:{name}"] = replace(parameter, when=when)

    def to_params(config: Config) -> Config:
        return {key.partition(":")[2]: value for key, value in config.items() if key != _BRANCH}

    return Space(parameters), to_params
