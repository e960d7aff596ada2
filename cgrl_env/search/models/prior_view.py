"""Priors placed in a user's space: a point is seen through what it scored on past tasks."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from cgrl_env.jit import Floats, Mask
from cgrl_env.search.models.cold_view import ColdView
from cgrl_env.search.models.network import Weights
from cgrl_env.search.models.prior import Prior
from cgrl_env.search.models.terms import Group, Term, closing_terms
from cgrl_env.space import Space
from cgrl_env.space.matching import Pair, Transfer

_LOCAL_PROBES, _LOCAL_WIDTHS, _WINNERS = 96, (0.4, 0.3, 0.2, 0.2), 12
_FLOOR = 0.12  # of the regret of a typical point of this space
_OPENING = 3
_COMPONENTS = 16
_CENTER = -0.7  # where branches that no prior knows are expected to lie
_MEAN_DOUBT = 0.25
_FEATURE_VARIANCE, _COORDINATE_WEIGHT = 0.8, 2.5
_KNOWN_SHARE = 0.08  # of its cold weights, for a parameter that the prior knows
_AMPLITUDE, _LOG_NOISE, _OFFSET_VARIANCE = 0.6, -4.5, 1.0


class Match:
    """A prior, and how the parameters of a space stand for its own."""

    def __init__(self, prior: Prior, space: Space, names: Iterable[Pair] | None = None) -> None:
        self.prior, self.transfer = prior, Transfer(space, prior.space, names)
        guesses = {row[~self.transfer.told].tobytes(): row for row in prior.defaults[::-1]}
        self._defaults = np.array(list(guesses.values()))[::-1, None]

    def regrets(self, points: Floats) -> Weights:
        """A column for each of the prior's tasks, under each guess at what the space lacks."""
        numbers = self.transfer.numbers(points)
        regrets = self.prior.regrets(np.where(np.isnan(numbers), self._defaults, numbers))
        return np.hstack(list(regrets))

    def log_costs(self, points: Floats) -> Weights:
        """A column for each task, with what the space lacks at the library's defaults."""
        numbers = self.transfer.numbers(points)
        return self.prior.log_costs(np.where(np.isnan(numbers), self._defaults[0], numbers))

    def coverage(self, points: Floats) -> Floats:
        """For each parameter, the share of its values in `points` that the records reach."""
        reach = np.array([parameter.axis[:2] for parameter in self.prior.space.parameters.values()])
        # A default beyond the records, such as no penalty, is recorded in effect.
        low = np.where(self.prior.defaults[0] < reach[:, 0], -np.inf, reach[:, 0])
        return self.transfer.coverage(points, low, reach[:, 1])


class Branch:
    """The points that have all of `anchors`, and the priors that apply to them."""

    def __init__(
        self, space: Space, matches: Sequence[Match], anchors: Mask, draws: Floats
    ) -> None:
        """`draws` are random points of the branch."""
        self.matches, self.anchors = matches, anchors
        self.coverage = np.max([match.coverage(draws) for match in matches], axis=0)
        self.columns = self.coverage > 0
        """The parameters that they know."""
        self.names = [space.names[column] for column in np.flatnonzero(self.columns)]
        self.costed = next((match for match in matches if match.prior.cost_layers), None)
        self._space, self._draws = space, draws
        self._movable = self.columns & ~space.has_children

    def log_regrets(self, points: Floats) -> Weights:
        """On each past task, as if this space had been its own."""
        _, best, typical = self._survey
        return np.log(np.maximum((self._regrets(points) - best) / typical + _FLOOR, _FLOOR / 2))

    def log_costs(self, points: Floats) -> Floats:
        """Relative to a typical point of the branch."""
        if self.costed is None:
            return np.zeros(len(points))
        return self.costed.log_costs(points).mean(axis=1).astype(float) - self._typical_log_cost

    @cached_property
    def _typical_log_cost(self) -> float:
        return float(self.costed.log_costs(self._draws).mean()) if self.costed else 0.0

    @cached_property
    def winners(self) -> Floats:
        """The best point for all tasks together, and then those of a few."""
        probes = self._survey[0]
        logs = self.log_regrets(probes)
        tasks = np.linspace(0, logs.shape[1] - 1, _WINNERS).astype(int)
        return probes[[logs.mean(axis=1).argmin(), *logs[:, tasks].argmin(axis=0)]]

    def rows(self, points: Floats) -> Weights:
        """The tasks' mean, and the main ways in which they differ from it."""
        return (self.log_regrets(points) @ self._directions).T

    @cached_property
    def _survey(self) -> tuple[Floats, Weights, Weights]:
        """Probes, and each task's best and typical regret on them."""
        rng, regrets = np.random.default_rng(0), self._regrets(self._draws)
        probes, median = self._draws, np.median(regrets, axis=0)
        for width in _LOCAL_WIDTHS:
            parents = probes[rng.choice(regrets.argmin(axis=0), _LOCAL_PROBES)]
            moves = rng.normal(0, width, parents.shape) * (rng.random(parents.shape) < 0.6)
            nearby = self._space.legalise(parents + moves * self._movable).points
            probes, regrets = (
                np.vstack([probes, nearby]),
                np.vstack([regrets, self._regrets(nearby)]),
            )
        best = regrets.min(axis=0)
        return probes, best, np.maximum(median - best, 1e-4)

    @cached_property
    def _directions(self) -> Weights:
        logs = self.log_regrets(self._survey[0]).astype(float)
        tasks = logs.shape[1]
        deviations = logs - logs.mean(axis=1, keepdims=True)
        deviations -= deviations.mean(axis=0)
        # A few rounds of subspace iteration cost far less than all the singular vectors.
        basis = np.random.default_rng(0).normal(size=(tasks, _COMPONENTS))
        for _ in range(4):
            basis = np.linalg.qr(deviations.T @ (deviations @ basis))[0]
        directions = np.zeros((tasks, 1 + _COMPONENTS), np.float32)
        directions[:, 0] = 1 / tasks
        directions[:, 1 : 1 + basis.shape[1]] = (basis - basis.mean(axis=0)) / tasks**0.5
        return directions

    def _regrets(self, points: Floats) -> Weights:
        return np.hstack([match.regrets(points) for match in self.matches])


class PriorView:
    """The tasks' mean is the mean, and their covariance is part of the covariance. Points are also
    near each other if they scored alike. The cold view's terms cover what the priors don't know."""

    def __init__(self, space: Space, branches: Sequence[Branch]) -> None:
        """A point belongs to the first of `branches` that fits it."""
        self._space, self.branches = space, list(branches)
        coverage = np.max([branch.coverage for branch in branches], axis=0)
        self._cold = ColdView(space, 1 - (1 - _KNOWN_SHARE) * coverage, _OFFSET_VARIANCE)
        own = [
            Term(_MEAN_DOUBT**2, Group.PRIOR_MEAN, lean=1 / _MEAN_DOUBT),
            *[Term(_FEATURE_VARIANCE, Group.PRIOR_FEATURES)] * _COMPONENTS,
            # Scaled down, since `gap` caps a difference at 1.
            *[Term(100 * _COORDINATE_WEIGHT, Group.PRIOR_COORDINATES, 0.1)] * (1 + _COMPONENTS),
        ]
        self.terms = self._cold.terms[:-2] + own * len(branches)
        self.terms += closing_terms(_AMPLITUDE, _LOG_NOISE)

    def __call__(self, points: Floats) -> Floats:
        blocks = [self._cold(points)]
        for branch, members in zip(self.branches, self.members(points), strict=True):
            rows = np.zeros((1 + _COMPONENTS, len(points)))
            rows[:, members] = branch.rows(points[members])
            rows[0, members] -= _CENTER
            blocks += [rows, rows]
        return np.vstack(blocks)

    @property
    def knows_costs(self) -> bool:
        return any(branch.costed for branch in self.branches)

    def log_costs(self, points: Floats) -> Floats:
        logs = np.zeros(len(points))
        for branch, members in zip(self.branches, self.members(points), strict=True):
            logs[members] = branch.log_costs(points[members])
        return logs

    @property
    def opening(self) -> int:
        """How many trials to pick by the priors alone: a few, and one for each further branch."""
        known = np.any([branch.columns for branch in self.branches], axis=0)
        has_unknown = (~known & (self._space.levels != 1)).any()
        return _OPENING + len(self.branches) - 1 + int(has_unknown)

    def members(self, points: Floats) -> list[Mask]:
        """For each branch, which of `points` belong to it."""
        active, free = self._space.legalise(points).active, np.ones(len(points), bool)
        found = []
        for branch in self.branches:
            found.append(free & active[:, branch.anchors].all(axis=1))
            free &= ~found[-1]
        return found

    def branch_of(self, point: Floats) -> Branch | None:
        pairs = zip(self.branches, self.members(point[None]), strict=True)
        return next((branch for branch, [is_member] in pairs if is_member), None)
