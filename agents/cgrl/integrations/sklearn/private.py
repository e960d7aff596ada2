"""All that we need of scikit-learn's private names. A new release can break this file alone."""

import math
import warnings
from collections.abc import Callable
from typing import Any

from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV, check_cv

from cgrl_env.space import Config

Fit = dict[str, Any] | ValueError
"""scikit-learn's record of one candidate on one fold, or its error if all of a batch failed."""
Evaluate = Callable[[list[Config]], list[list[Fit]]]
"""Fits a batch of candidates, and returns each one's folds."""
Candidate = tuple[Config, list[Fit]]


class BatchSearchCV(RandomizedSearchCV):
    """A search that evaluates its candidates in batches, all on the same folds."""

    _parameter_constraints = RandomizedSearchCV._parameter_constraints | {
        "param_distributions": "no_validation",
        "policy": "no_validation",
        "storage": "no_validation",
        "study_name": [str, None],
    }

    def _search(self, evaluate: Evaluate, inputs: Any, folds: Any) -> list[Candidate]:
        """The rows of `cv_results_`. `inputs` is what `fit` was given."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Any:
        """As `RandomizedSearchCV.fit`."""
        self._inputs, self._folds = (X, y, params), list[Any]()
        try:
            return super().fit(X, y, **params)
        finally:  # a fitted search is often pickled, and must not hold the data
            del self._inputs, self._folds

    def _check_input_parameters(self, X: Any, y: Any, split_params: Any) -> None:
        # scikit-learn's hook between setting up the folds and `_run_search`.
        super()._check_input_parameters(X=X, y=y, split_params=split_params)
        self._folds = list(self._checked_cv_orig.split(X, y, **split_params))

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any) -> None:
        context = callback_ctx.subcontext(task_name="search", max_subtasks=None)
        context.call_on_fit_task_begin(estimator=self)
        splits, results = self.n_splits_, None

        def evaluate(batch: list[Config]) -> list[list[Fit]]:
            nonlocal results
            try:
                results = self._evaluate(evaluate_candidates, batch, context)
            except ValueError as error:
                if self.error_score == "raise" or "fits failed." not in str(error):
                    raise
                return [[error] * splits for _ in batch]
            fits = results["fits"][-len(batch) * splits :]
            return [fits[start : start + splits] for start in range(0, len(fits), splits)]

        rows = self._search(evaluate, self._inputs, self._folds)
        records = self._with_failures([fit for _, fits in rows for fit in fits])
        if results is None:
            # All came from the storage, but the base class needs one evaluation of its own.
            again = next(params for params, fits in rows if not all(map(_has_failed, fits)))
            results = self._evaluate(evaluate_candidates, [again], context)
        context.call_on_fit_task_end(estimator=self)
        results.clear()
        results.update(super()._format_results([params for params, _ in rows], splits, records))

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

    def _score(self, fit: Fit) -> float:
        """The score that the search follows, or NaN if the fit failed."""
        if isinstance(fit, ValueError) or _has_failed(fit):
            return math.nan
        score = fit["test_scores"]
        if isinstance(score, dict):
            self._check_refit_for_multimetric(score)
            score = score[self.refit if isinstance(self.refit, str) else next(iter(score))]
        return float(score)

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


def mean_fit(repeats: list[Fit]) -> Fit:
    """One record for a candidate that was fitted on the same fold several times."""
    fitted = [fit for fit in repeats if not _has_failed(fit)]
    return _mean(fitted) if len(fitted) > 1 else (fitted or repeats)[0]


def _mean(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {key: _mean([value[key] for value in values]) for key in values[0]}
    return None if values[0] is None else sum(values) / len(values)


def _has_failed(fit: Fit) -> bool:
    return isinstance(fit, ValueError) or fit["fit_error"] is not None
