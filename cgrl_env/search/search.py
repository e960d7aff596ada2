"""One search: a center, a mixed pool around it, and the surrogate's pick."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError, require_count
from cgrl_env.jit import Floats
from cgrl_env.search.design import spread_candidates
from cgrl_env.search.detours import Detours, rows_inside
from cgrl_env.search.distance import SAME, nearest, stretches
from cgrl_env.search.draws import new_stream
from cgrl_env.search.history import MAX_TRIALS, History
from cgrl_env.search.pool import Kind, Pool, PoolBuilder
from cgrl_env.search.region import Region
from cgrl_env.search.screening import Screen
from cgrl_env.search.settings import SearchSettings
from cgrl_env.search.surrogates import Surrogate, make_surrogate
from cgrl_env.search.targets import TARGETS
from cgrl_env.space import Space

_ELITES = 5
_ENOUGH_TO_MODEL = 3
_CLOSING_SHARE = 0.1  # of the budget, spent at home: a detour needs time to pay
_TYPICAL_BUDGET = 50  # a search with no budget acts as if it were half-way here
_LEADING_TURN = 3  # times as long, for a cold check that beats the opening
_CHUNK = 64


class Proposal(NamedTuple):
    point: Floats
    kind: Kind
    is_new: bool = True
    """False only if every allowed configuration is evaluated or pending."""


def check_run(budget: int | None, seed: int | None) -> None:
    if budget is not None:
        require_count("budget", budget, high=MAX_TRIALS)
    if seed is not None:
        require_count("seed", seed, low=0, high=2**64)


class Search:
    """The caller owns the loop: `propose`, evaluate, `record`."""

    def __init__(
        self, space: Space, budget: int | None, settings: SearchSettings, seed: int | None
    ) -> None:
        check_run(budget, seed)
        self.space, self.budget, self.settings = space, budget, settings
        self.history = History(len(space))
        self.last_center = np.full(len(space), 0.5)
        self._rng = np.random.default_rng(seed)
        self._stream = new_stream(self._rng)
        self._stretch = stretches(space)
        self._surrogate = make_surrogate(space, settings, self._stream)
        self._detours = Detours(space, settings.patience) if settings.patience else None
        self._cold: Search | None = None
        if settings.cold_check:
            cold = replace(settings, initial_design=SearchSettings.initial_design, cold_check=0)
            # With twice the budget, it is still exploring when its turn ends.
            turn = _LEADING_TURN * settings.cold_check
            self._cold = Search(space, 2 * turn, cold, int(self._stream[0]))

    @property
    def incumbent(self) -> Floats:
        """The best point so far, or the middle of the cube if there is none."""
        ranking = self.history.ranking
        return self.history.points[ranking[0]] if len(ranking) else np.full(len(self.space), 0.5)

    def progress(self, step: int) -> float:
        """The share of the budget that `step` evaluations spend."""
        return min(step / self.budget, 1.0) if self.budget else step / (step + _TYPICAL_BUDGET)

    def reseed(self, entropy: Sequence[int]) -> None:
        self._rng = np.random.default_rng(entropy)
        self._stream[:] = new_stream(self._rng)
        if self._cold:
            self._cold.reseed([*entropy, 1])

    def random_point(self) -> Floats:
        return self._rng.random(len(self.space))

    def record(self, point: Floats, loss: float) -> None:
        """Add an evaluation. A loss that isn't finite marks a failure."""
        if cold := self._cold_at(len(self.history)):
            cold.record(point, loss)
        self.history.add(point, loss)

    def propose(
        self,
        center: Floats | None = None,
        pending: Sequence[Floats] = (),
        region: Region | None = None,
    ) -> Proposal:
        """The next point to evaluate. It is never a known one while a new one exists.

        Args:
            center: a policy's advice. Without it the incumbent is the center.
            pending: points that are being evaluated.
            region: where the point has to lie.
        """
        settings, history = self.settings, self.history
        known = self._known(pending)
        if settings.center == "random":
            center = self.random_point()
        elif settings.center == "incumbent":
            center = None
        self.last_center = self.incumbent if center is None else center
        if cold := self._cold_at(len(history) + len(pending)):
            point, kind, _ = cold.propose(None, pending, region)
            if proposal := self._first_new(Pool(point[None], np.array([kind])), known):
                return proposal
        opening = len(history) + len(pending) < settings.initial_design
        builder = PoolBuilder(self.space, region, self._stream)
        trained = center is not None and settings.center == "policy"
        if settings.pool_size == 1 or (opening and trained):
            proposal = self._first_new(builder.around(self.last_center, known[:0], 1), known)
            if proposal or settings.pool_size == 1:
                return proposal or self._any_point(known, region)
        if opening or not len(history.ranking) or len(history) < _ENOUGH_TO_MODEL:
            points = spread_candidates(self.space, known, region, self._rng)
            proposal = self._first_new(Pool(points, np.full(len(points), Kind.RANDOM)), known)
        elif self._surrogate is None:
            pool = builder.around(self.last_center, self._elites(region), settings.pool_size)
            proposal = self._first_new(pool.take(self._rng.permutation(len(pool.kinds))), known)
        else:
            proposal = self._screen(self._surrogate, center, known, region)
        return proposal or self._any_point(known, region)

    def has_new_point(self, pending: Sequence[Floats] = ()) -> bool:
        always_active = [not parameter.when for parameter in self.space.parameters.values()]
        if (self.space.levels[always_active] == 0).any():
            return True
        return self._any_point(self._known(pending), None).is_new

    def _cold_at(self, step: int) -> Search | None:
        """The search that has its turn after a policy's opening, and knows nothing of it.

        A misleading opening can settle the surrogate in a poor basin that it never leaves.
        """
        leads = self._cold and self._cold.history.best_loss <= self.history.best_loss
        turn = self.settings.cold_check * (_LEADING_TURN if leads else 1)
        return self._cold if 0 <= step - self.settings.initial_design < turn else None

    def _known(self, pending: Sequence[Floats]) -> Floats:
        return np.vstack([self.history.points, *pending]) if len(pending) else self.history.points

    def _elites(self, region: Region | None) -> Floats:
        """The best points so far: those of the region, if it has any."""
        history = self.history
        rows = rows_inside(history, region) if region else history.ranking
        return history.points[(rows if len(rows) else history.ranking)[:_ELITES]]

    def _first_new(self, pool: Pool, known: Floats) -> Proposal | None:
        new = np.flatnonzero(nearest(pool.points, known, self._stretch) > SAME)
        return Proposal(pool.points[new[0]], Kind(pool.kinds[new[0]])) if len(new) else None

    def _screen(
        self, surrogate: Surrogate, center: Floats | None, known: Floats, region: Region | None
    ) -> Proposal | None:
        settings, history = self.settings, self.history
        pending = known[len(history.points) :]
        progress = self.progress(len(history) + len(pending))
        detour = self._detour(progress, region)
        elites = self._elites(detour or region)
        targets = TARGETS[settings.target](history)
        surrogate.fit(history.points, targets, pending, focus=elites[0])
        if center is None or detour or self._misleads(center, surrogate, targets):
            center = elites[0]
        self.last_center = center
        # A detour is exploration enough, and has only a few steps in which to show its worth.
        share = 1.0 if detour else progress
        beta = settings.beta_start + share * (settings.beta_end - settings.beta_start)
        screen = Screen(surrogate, known, self._stretch, settings.alpha, beta, settings.gamma)
        builder = PoolBuilder(self.space, detour or region, self._stream)
        pool = builder.around(center, elites, settings.pool_size)
        best = screen.best(pool, builder, settings.refinements)
        if len(best.kinds):
            return Proposal(best.points[0], Kind(best.kinds[0]))
        if self._detours and detour:
            self._detours.end(history)
            return self._screen(surrogate, center, known, region)
        return None

    def _detour(self, progress: float, region: Region | None) -> Region | None:
        if self._detours is None or (self.budget and 1 - _CLOSING_SHARE <= progress < 1):
            return None
        detour = self._detours.region(self.history, self._rng)
        return Region(*map(region.clip, detour)) if detour and region else detour

    def _misleads(self, center: Floats, surrogate: Surrogate, targets: Floats) -> bool:
        """Whether a trained policy points where the losses so far promise less than the median."""
        if self.settings.center != "policy":
            return False
        expected = surrogate.predict(self.space.legalise(center[None]).points)[0][0]
        ranking = self.history.ranking
        return expected > targets[ranking[len(ranking) // 2]]

    def _any_point(self, known: Floats, region: Region | None) -> Proposal:
        """For when the pool has nothing new: random draws, and then every point in turn."""
        low, high = region or (np.zeros(len(self.space)), np.ones(len(self.space)))
        draws = self.space.legalise(self._rng.uniform(low, high, (_CHUNK, len(low))))
        points, walk = draws.points[draws.allowed], self.space.walk(low, high, self._rng)
        repeats = points
        while True:
            new = points[nearest(points, known, self._stretch) > SAME]
            if len(new):
                return Proposal(new[0], Kind.RANDOM)
            repeats = repeats if len(repeats) else points
            points = np.array(list(islice(walk, _CHUNK)))
            if len(points):
                continue
            if not len(repeats):
                raise InputError("Every configuration that was tried breaks a forbidden clause.")
            return Proposal(repeats[0], Kind.RANDOM, is_new=False)
