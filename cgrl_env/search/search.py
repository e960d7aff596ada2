"""One search: the loop that proposes points, and owns the trials."""

from collections.abc import Sequence

import numpy as np

from cgrl_env.errors import require_count
from cgrl_env.jit import Floats
from cgrl_env.search.beliefs import MODELS, Beliefs
from cgrl_env.search.draws import new_stream
from cgrl_env.search.goal import Goal, Ranking
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.search.pool import Kind
from cgrl_env.search.region import Region
from cgrl_env.search.settings import SearchSettings
from cgrl_env.search.stages.detour import Detour
from cgrl_env.search.stages.last_resort import any_point
from cgrl_env.search.stages.opening import CenterItself, Controls, InitialDesign, Portfolio
from cgrl_env.search.stages.screening import Screening
from cgrl_env.search.stages.stage import Proposal, Stage, Step
from cgrl_env.search.stopping import FinishedCurves
from cgrl_env.search.trials import State, Trial, Trials
from cgrl_env.space import Space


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
        has_pool = settings.pool_size > 1
        stages: list[Stage | None] = [
            CenterItself(),
            Portfolio(priors) if has_pool and priors else None,
            Controls() if has_pool and settings.controls else None,
            InitialDesign() if has_pool else None,
            Detour() if has_pool and self.beliefs and settings.patience else None,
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
        return self.goal.progress(len(self.trials))

    def propose(self, center: Floats | None = None, region: Region | None = None) -> Proposal:
        """The next point to evaluate. It is never a known one while a new one exists.

        Args:
            center: a policy's advice. Without it the incumbent is the center.
            region: where the point has to lie.
        """
        if self.settings.center in ("random", "incumbent"):
            center = self.random_point() if self.settings.center == "random" else None
        step = self._step(center, region)
        proposals = (stage.propose(step) for stage in self._stages if stage.is_due(step))
        proposal = next(filter(None, proposals), None) or any_point(step)
        self.last_center = step.center
        return proposal

    def start(self, point: Floats, origin: Kind | None = None) -> Trial:
        """A pending trial, which later proposals steer clear of."""
        return self.trials.start(point, origin)

    def finish(self, trial: Trial, value: float) -> None:
        """A value that isn't finite marks a failure."""
        self._end(trial, State.FINISHED if np.isfinite(value) else State.FAILED, value)
        if trial.state is State.FINISHED:
            self.curves.add(trial)

    def stop(self, trial: Trial, was_pruned: bool = True) -> None:
        """End a trial early. Its final value is estimated from its measurements."""
        estimate = self.curves.estimate if was_pruned else self.curves.cautious_estimate
        self._end(trial, State.STOPPED, estimate(trial))

    def has_new_point(self) -> bool:
        always_active = [not parameter.when for parameter in self.space.parameters.values()]
        is_endless = (self.space.levels[always_active] == 0).any()
        return is_endless or any_point(self._step(None, None)).is_new

    def random_point(self) -> Floats:
        return self._rng.random(len(self.space))

    def reseed(self, entropy: Sequence[int]) -> None:
        self._rng = np.random.default_rng(entropy)
        self._stream[:] = new_stream(self._rng)

    def _end(self, trial: Trial, state: State, value: float) -> None:
        self.trials.end(trial, state, value)
        self._ranking = None

    def _step(self, center: Floats | None, region: Region | None) -> Step:
        return Step(
            *(self.space, self.goal, self.settings, self.trials, self.ranking, self.beliefs),
            *(self._rng, self._stream, self.trials.known_points),
            center=self.incumbent if center is None else center,
            is_advised=center is not None,
            region=region,
        )
