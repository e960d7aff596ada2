"""All that we need of scikit-learn's private names. A new release can break this file alone."""

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV, check_cv
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _num_samples

from cgrl.integrations.sklearn.rounds import Folds
from cgrl_env.space import Config

Fit = dict[str, Any] | ValueError
"""scikit-learn's record of one candidate on one fold, or its error if all of a batch failed."""
Evaluate = Callable[[list[Config], Folds], list[list[Fit]]]
"""Fits a batch of candidates, and returns each one's folds."""
Candidate = tuple[Config, list[Fit]]
Columns = dict[str, Any]

TIMES = ("fit_time", "score_time")
ON_FRONT = "on_front"
_AMOUNT = Interval(Integral, 1, None, closed="left")

count_rows = _num_samples


class BatchSearchCV(RandomizedSearchCV):
    """A search that evaluates its candidates in batches, all on the same folds."""

    _parameter_constraints = RandomizedSearchCV._parameter_constraints | {
        "param_distributions": "no_validation",
        "policy": "no_validation",
        "storage": "no_validation",
        "study_name": [str, None],
        "objectives": [str, list, tuple, dict, None],
        "resource": [str, None],
        "min_resources": [_AMOUNT, StrOptions({"auto", "exhaust", "smallest"})],
        "max_resources": [_AMOUNT, StrOptions({"auto"})],
        "factor": [Interval(Real, 1, None, closed="neither")],
        "aggressive_elimination": ["boolean"],
    }

    def _search(
        self, evaluate: Evaluate, inputs: Any, folds: Folds
    ) -> tuple[list[Candidate], Columns]:
        """The rows of `cv_results_`, and more columns for it. `inputs` is what `fit` was given."""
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
        results: Any = None

        def evaluate(batch: list[Config], folds: Folds) -> list[list[Fit]]:
            nonlocal results
            splits = len(folds)
            try:
                results = self._evaluate(evaluate_candidates, batch, folds, context)
            except ValueError as error:
                if self.error_score == "raise" or "fits failed." not in str(error):
                    raise
                return [[error] * splits for _ in batch]
            fits = results["fits"][-len(batch) * splits :]
            if isinstance(scores := fits[0]["test_scores"], dict):
                self._check_refit_for_multimetric(scores)
            return [fits[start : start + splits] for start in range(0, len(fits), splits)]

        rows, columns = self._search(evaluate, self._inputs, self._folds)
        records = self._with_failures([fit for _, fits in rows for fit in fits])
        if results is None:
            # All came from the storage, but the base class needs one fit of its own.
            again, fold = next(
                (params, fold)
                for params, fits in rows
                for fold, fit in zip(self._folds, fits, strict=True)
                if not _has_failed(fit)
            )
            results = self._evaluate(evaluate_candidates, [again], [fold], context)
        context.call_on_fit_task_end(estimator=self)
        table = super()._format_results([p for p, _ in rows], self.n_splits_, records, columns)
        results.clear()
        results.update(table)

    def _evaluate(self, evaluate: Any, batch: list[Config], folds: Folds, parent: Any) -> Any:
        context = parent.subcontext(
            task_name="batch", max_subtasks=len(batch) * len(folds), sequential_subtasks=False
        )
        context.call_on_fit_task_begin(estimator=self)
        splits: int = self.n_splits_
        self.n_splits_: int = len(folds)  # `evaluate` insists on as many folds
        try:
            return evaluate(batch, cv=check_cv(folds), callback_ctx=context)
        finally:
            self.n_splits_ = splits
            context.call_on_fit_task_end(estimator=self)

    def _format_results(self, candidates: Any, n_splits: int, out: list[Fit], more: Any) -> Any:
        # The base class would rebuild the whole table after each batch. `_run_search` fills the
        # last of these dicts once, and with the batches in which every fit failed too.
        return {"fits": out}

    def _means(self, rows: list[Candidate], columns: Columns) -> Columns:
        """A table like `cv_results_`, for rows that differ in their number of folds."""
        records = iter(self._with_failures([fit for _, fits in rows for fit in fits]))
        means = [_mean([next(records) | {"fit_error": None} for _ in fits]) for _, fits in rows]
        table = super()._format_results([params for params, _ in rows], 1, means, columns)
        return {k: v for k, v in table.items() if not k.startswith(("split0_", "std_", "rank_"))}

    @staticmethod
    def _select_best_index(refit: Any, refit_metric: str, results: Columns) -> Any:
        if callable(refit) or ON_FRONT not in results:
            return RandomizedSearchCV._select_best_index(refit, refit_metric, results)
        return np.lexsort((results[f"rank_test_{refit_metric}"], ~results[ON_FRONT]))[0]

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


def metrics_of(fits: Sequence[Any]) -> dict[str, float]:
    """The mean of each score, and then of the times. Empty if a fit failed."""
    if any(map(_has_failed, fits)):
        return {}
    mean = _mean(list(fits))
    scores = mean["test_scores"]
    named = scores if isinstance(scores, dict) else {"score": scores}
    return {name: float(value) for name, value in (named | {t: mean[t] for t in TIMES}).items()}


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
