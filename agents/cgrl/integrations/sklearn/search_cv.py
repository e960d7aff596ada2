"""The search as a drop-in for scikit-learn's `RandomizedSearchCV`."""

import os
import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from cgrl.advice.sources import AUTO, PolicySource
from cgrl.integrations.sklearn.private import (
    ON_FRONT,
    BatchSearchCV,
    Candidate,
    Columns,
    Evaluate,
    count_rows,
)
from cgrl.integrations.sklearn.rounds import Folds, Round, plan_rounds
from cgrl.integrations.sklearn.run import Run
from cgrl.integrations.sklearn.snapshot import snapshot
from cgrl_env.search.goal import Objectives
from cgrl_env.urls import SecretURL, as_url, hide_passwords


class CGRLSearchCV(BatchSearchCV):
    """`RandomizedSearchCV`, with each candidate chosen from the scores of those before it.

    It takes the same arguments. `param_distributions` may also be any space that `cgrl.Optimizer`
    takes. With several metrics the search follows the one that `refit` names, or else the first.
    All candidates are compared on the same folds. After `fit`, `study_` is an Optuna study of them.

    Args:
        policy: as for `cgrl.Optimizer`. After `fit`, `knowledge_` says which priors were used.
        storage: as for `cgrl.minimize`. Each candidate is kept there.
        study_name: the study to resume or share there. Without it, each `fit` starts a new one,
            and leaves its name in `study_name_`.
        objectives: the metrics whose front to search for: names from `scoring`, "fit_time" and
            "score_time". `cv_results_["on_front"]` marks it, for a callable `refit` to pick from.
        resource: "n_samples", or a parameter such as "n_estimators". With it, `n_iter` candidates
            are tried on a share of the resource, and the best go on to more of it.
        min_resources, max_resources, factor, aggressive_elimination: as for
            `HalvingRandomSearchCV`, but the last round always has `max_resources`. By default
            there is one round before it, with that divided by `factor`.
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
        objectives: Objectives | None = None,
        resource: str | None = None,
        min_resources: int | str = "auto",
        max_resources: int | str = "auto",
        factor: float = 3,
        aggressive_elimination: bool = False,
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
        self.objectives = objectives
        self.resource = resource
        self.min_resources = min_resources
        self.max_resources = max_resources
        self.factor = factor
        self.aggressive_elimination = aggressive_elimination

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

    def _search(
        self, evaluate: Evaluate, inputs: Any, folds: Folds
    ) -> tuple[list[Candidate], Columns]:
        rounds = plan_rounds(self, inputs[1], count_rows(inputs[0]), folds)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        run = Run(self, evaluate, inputs, folds)
        study, tried = run.all_rounds(rounds, seed)
        self.study_, self.knowledge_ = snapshot(study), run.knowledge
        self.study_name_ = None if self.storage is None else study.study_name
        if run.is_exhausted:
            warnings.warn(
                f"The space has only {len(tried[0])} configurations, fewer than "
                f"n_iter={self.n_iter}. All of them were tried.",
                stacklevel=2,
            )
        columns = self._note_rounds(rounds, tried)
        if run.goal.has_several:
            columns[ON_FRONT] = np.isin(np.arange(len(tried[-1])), run.rank(tried[-1])[1])
        return tried[-1], columns

    def _note_rounds(self, rounds: list[Round], tried: list[list[Candidate]]) -> Columns:
        """Set the attributes that a halving search has. Returns the last round's columns."""
        if self.resource is None:
            for name in ("n_resources_", "n_candidates_", "all_cv_results_"):
                self.__dict__.pop(name, None)  # of an earlier fit
            return {}
        self.n_resources_ = [round_.amount for round_ in rounds]
        self.n_candidates_ = list(map(len, tried))
        by_round = {
            "iter": range(len(rounds)),
            "n_resources": self.n_resources_,
            "n_splits": [len(round_.folds) for round_ in rounds],
        }
        columns = {name: np.repeat(list(v), self.n_candidates_) for name, v in by_round.items()}
        self.all_cv_results_ = self._means([row for rows in tried for row in rows], columns)
        return {name: column[-len(tried[-1]) :] for name, column in columns.items()}
