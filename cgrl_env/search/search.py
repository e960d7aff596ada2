"""One search: the loop that proposes points, and owns the trials."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from cgrl_env.errors import require_count
from cgrl_env.jit import Floats
from cgrl_env.search.beliefs import MODELS, Beliefs, JointBeliefs
from cgrl_env.search.costs import Thrift
from cgrl_env.search.draws import new_stream
from cgrl_env.search.goal import Goal
from cgrl_env.search.models.cost import CostView
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.models.terms import View
from cgrl_env.search.pool import Kind, PoolBuilder
from cgrl_env.search.ranking import Ranking
from cgrl_env.search.region import Region
from cgrl_env.search.settings import SearchSettings
from cgrl_env.search.stages.detour import Detour
from cgrl_env.search.stages.last_resort import any_point
from cgrl_env.search.stages.opening import CenterItself, Controls, InitialDesign, Portfolio
from cgrl_env.search.stages.repeat import Repeat
from cgrl_env.search.stages.screening import Screening
from cgrl_env.search.stages.stage import Proposal, Stage, Step
from cgrl_env.search.stopping import FinishedCurves
from cgrl_env.search.trials import Reading, State, Trial, Trials
from cgrl_env.space import Space

_JOINT_DOUBT = 0.2  # of an estimate that comes from outside


def check_seed(seed: int | None) -> None:
    if seed is not None:
        require_count("seed", seed, low=0, high=2**64)


class Search:
    """The caller evaluates: `propose` a point, `start` its trial, and `finish` that.

    Each of `priors` is a hypothesis beside the cold model.
    """

    def __init__(
        self,
        space: Space,
        goal: Goal,
        settings: SearchSettings,
        seed: int | None,
        priors: Sequence[PriorView] = (),
    ) -> None:
        check_seed(seed)
        self.space, self.goal, self.settings = space, goal, settings
        self.trials = Trials(len(space))
        self.last_center = np.full(len(space), 0.5)
        self._ranking: Ranking | None = None
        self.curves = FinishedCurves(goal)
        self._rng = np.random.default_rng(seed)
        self._stream = new_stream(self._rng)
        self.priors = priors
        has_model = settings.surrogate in MODELS
        self.beliefs = Beliefs(space, settings, priors, self._stream) if has_model else None
        views: list[View] = list(priors)
        if any(prior.knows_costs for prior in priors):
            views.append(CostView(space, priors))  # a time is a common objective or limit
        self._joint = JointBeliefs(partial(Beliefs, space, settings, views, self._stream))
        self._thrift = None if goal.cost_budget is None else Thrift(space, priors, goal)
        takes_detours = self.beliefs and settings.patience and not goal.has_several
        has_pool = settings.pool_size > 1
        stages: list[Stage | None] = [
            CenterItself(),
            Portfolio(priors) if has_pool and priors else None,
            Controls() if has_pool and settings.controls else None,
            InitialDesign() if has_pool else None,
            Repeat() if goal.noisy else None,
            Detour() if has_pool and takes_detours else None,
            Screening() if has_pool else None,
        ]
        self._stages = [stage for stage in stages if stage]

    @property
    def ranking(self) -> Ranking:
        self._ranking = self._ranking or self.goal.rank(self.trials)
        return self._ranking

    @property
    def incumbent(self) -> Floats:
        """The best point so far, or the middle of the cube if there is none."""
        best = self.ranking.best
        return np.full(len(self.space), 0.5) if best is None else self.trials.points[best]

    @property
    def progress(self) -> float:
        """The share of the budget that the trials spend, pending ones included."""
        return self.goal.progress(self.trials)

    def propose(self, center: Floats | None = None, region: Region | None = None) -> Proposal:
        """The next point to evaluate. Without noise, it is new while a new one exists.

        Args:
            center: a policy's advice. Without it the incumbent is the center.
            region: where the point has to lie.
        """
        if self.settings.center in ("random", "incumbent"):
            center = self.random_point() if self.settings.center == "random" else None
        step = self._step(center, region)
        proposals = (stage.propose(step) for stage in self._stages if stage.is_due(step))
        proposal = next(filter(None, proposals), None) or any_point(step)
        if self.goal.noisy and not proposal.is_new:
            proposal = Repeat().propose(step) or proposal._replace(is_new=True)
        self.last_center = step.center
        return proposal

    def start(self, point: Floats, origin: Kind | None = None) -> Trial:
        """A pending trial, which later proposals steer clear of."""
        return self.trials.start(point, origin)

    def finish(self, trial: Trial, reading: Reading | float) -> None:
        """A value that isn't finite marks a failure."""
        is_finite = reading.is_finite if isinstance(reading, Reading) else math.isfinite(reading)
        self._end(trial, State.FINISHED if is_finite else State.FAILED, reading)
        if is_finite:
            self.curves.add(trial)

    def stop(self, trial: Trial, was_pruned: bool = True, estimate: Reading | None = None) -> None:
        """End a trial early. By default its final value is estimated from its measurements.

        With several objectives that can't be, and a trial with no estimate counts as a failure.
        """
        curves, value = self.curves, math.nan
        trial.doubt = _JOINT_DOUBT
        if not self.goal.has_several:
            value = curves.estimate(trial) if was_pruned else curves.cautious_estimate(trial)
            trial.doubt = curves.doubt(trial) if math.isfinite(value) else 0.0
        self._end(trial, State.STOPPED, estimate or value)

    def has_new_point(self) -> bool:
        always_active = [not parameter.when for parameter in self.space.parameters.values()]
        is_endless = (self.space.levels[always_active] == 0).any()
        return is_endless or self.goal.noisy or any_point(self._step(None, None)).is_new

    def random_point(self) -> Floats:
        return self._rng.random(len(self.space))

    def pool_builder(self) -> PoolBuilder:
        """For candidates that are drawn outside a step, with the search's random numbers."""
        return PoolBuilder(self.space, None, self._stream)

    def reseed(self, entropy: Sequence[int]) -> None:
        self._rng = np.random.default_rng(entropy)
        self._stream[:] = new_stream(self._rng)

    def _end(self, trial: Trial, state: State, reading: Reading | float) -> None:
        self.trials.end(trial, state, reading)
        self._ranking = None

    def _step(self, center: Floats | None, region: Region | None) -> Step:
        return Step(
            *(self.space, self.goal, self.settings, self.trials, self.ranking, self.beliefs),
            joint=self._joint,
            thrift=self._thrift.term(self.trials) if self._thrift else None,
            rng=self._rng,
            stream=self._stream,
            known=self.trials.known_points,
            center=self.incumbent if center is None else center,
            is_advised=center is not None,
            region=region,
        )
