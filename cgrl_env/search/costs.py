"""What a candidate will cost, and how much that should count against it."""

import math
from collections.abc import Sequence

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.acquisition import Score
from cgrl_env.search.goal import Goal
from cgrl_env.search.models.cost import CostModel
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.trials import Trials
from cgrl_env.space import Space

_MARGIN = 0.3  # for the error of a predicted log cost
_WEIGHT = 1.0  # of the log cost against the log gain, at the start of the budget
_OVERRUN_WEIGHT = 20.0  # of the log of the factor by which a candidate exceeds what is left


class Thrift:
    """Gain for cost, with cost counting for less as the budget runs out (Lee et al., 2020)."""

    def __init__(self, space: Space, priors: Sequence[PriorView], goal: Goal) -> None:
        self._model, self._goal = CostModel(space, priors), goal

    def term(self, trials: Trials) -> Score | None:
        """None if the trials will run out before the cost budget does."""
        goal, left = self._goal, self._goal.cost_left(trials)
        mean_cost = trials.spent / max(len(trials.ended), 1)
        if goal.budget and mean_cost * (goal.budget - len(trials)) <= left:
            return None
        is_known = self._model.fit(trials.points, trials.costs)
        weight = _WEIGHT * (1 - goal.progress(trials))
        log_left = math.log(left) if is_known and left else math.inf

        def score(candidates: Floats) -> Floats:
            logs = self._model.log_costs(candidates)
            excess = np.maximum(logs - log_left + _MARGIN, 0)
            return -weight * logs - _OVERRUN_WEIGHT * excess

        return score
