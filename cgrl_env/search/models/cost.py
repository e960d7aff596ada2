"""Models of what a trial costs. Both start from what the priors know of it."""

from collections.abc import Sequence

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.models.cold_view import ColdView
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.models.terms import Group, Term
from cgrl_env.space import Space

_PRIOR_DOUBT, _KNOWN_SHARE = 0.3, 0.15  # with a prior, the cold terms only correct it
_UNIT_VARIANCE = 1e4  # a cost may be in any unit
_NOISE = 0.08
_MAX_POINTS = 200
_LEAST_SHARE = 1e-3  # of the mean cost, since a cost of 0 has no log


class CostView:
    """The cold view, and a feature for the log cost that each prior expects."""

    def __init__(self, space: Space, priors: Sequence[PriorView], offset: float = 1.0) -> None:
        self.priors = [prior for prior in priors if prior.knows_costs]
        shares = np.full(len(space), _KNOWN_SHARE) if self.priors else None
        self._cold = ColdView(space, shares, offset)
        lean = 1 / _PRIOR_DOUBT / max(len(self.priors), 1)
        own = [Term(_PRIOR_DOUBT**2, Group.PRIOR_MEAN, lean=lean)] * len(self.priors)
        self.terms = self._cold.terms[:-2] + own + self._cold.terms[-2:]

    def __call__(self, points: Floats) -> Floats:
        return np.vstack([self._cold(points), *(prior.log_costs(points) for prior in self.priors)])


class CostModel:
    """Bayesian linear regression of the log cost, on the features of a `CostView`."""

    def __init__(self, space: Space, priors: Sequence[PriorView]) -> None:
        self._view = CostView(space, priors, _UNIT_VARIANCE)
        terms = self._view.terms[:-2]
        self._variances = np.array([0.0 if term.scale else term.weight for term in terms])
        leans = np.array([term.lean * (term.group is Group.PRIOR_MEAN) for term in terms])
        self._start = self._coefficients = leans * np.sqrt(self._variances)

    def fit(self, points: Floats, costs: Floats) -> bool:
        """A cost may be NaN. Says whether any was of use: until then, the unit is unknown."""
        rows = np.flatnonzero(costs >= 0)[-_MAX_POINTS:]
        if not costs[rows].any():
            return False
        logs = np.log(np.maximum(costs[rows], _LEAST_SHARE * costs[rows].mean()))
        deviations = np.sqrt(self._variances)
        inputs = self._view(points[rows])
        scaled = inputs * deviations[:, None]
        normal = scaled @ scaled.T + _NOISE * np.eye(len(scaled))
        shift = np.linalg.solve(normal, scaled @ (logs - self._start @ inputs))
        self._coefficients = self._start + deviations * shift
        return True

    def log_costs(self, candidates: Floats) -> Floats:
        return self._coefficients @ self._view(candidates)
