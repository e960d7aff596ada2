"""What a stage is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from cgrl_env.jit import Floats, Ints
from cgrl_env.search.acquisition import Score
from cgrl_env.search.beliefs import Beliefs, JointBeliefs
from cgrl_env.search.distance import SAME, nearest
from cgrl_env.search.draws import Stream
from cgrl_env.search.goal import Goal
from cgrl_env.search.pool import Kind, Pool
from cgrl_env.search.ranking import Ranking
from cgrl_env.search.region import Region
from cgrl_env.search.settings import SearchSettings
from cgrl_env.search.trials import Trials
from cgrl_env.space import Space

_ENOUGH_TO_MODEL = 3


class Proposal(NamedTuple):
    point: Floats
    kind: Kind
    is_new: bool = True
    """False only if every allowed configuration is evaluated or pending."""


@dataclass(slots=True)
class Step:
    """A search at the moment of one proposal."""

    space: Space
    goal: Goal
    settings: SearchSettings
    trials: Trials
    ranking: Ranking
    beliefs: Beliefs | None
    """Of the one objective."""
    joint: JointBeliefs
    thrift: Score | None
    """What a candidate's cost adds to the log of its gain, if cost matters."""
    rng: np.random.Generator
    stream: Stream
    known: Floats
    """The points that are evaluated or pending."""
    center: Floats
    """A stage that searches around another point puts that here."""
    is_advised: bool
    """Whether `center` is advice. Otherwise it is the incumbent."""
    region: Region | None
    """Where the point has to lie."""

    @property
    def progress(self) -> float:
        return self.goal.progress(self.trials)

    @property
    def pending(self) -> Floats:
        return self.known[len(self.ranking.points) :]

    @property
    def is_opening(self) -> bool:
        return len(self.trials) < self.settings.initial_design

    @property
    def can_screen(self) -> bool:
        enough = len(self.trials.ended) >= _ENOUGH_TO_MODEL and self.ranking.best is not None
        return enough and not self.is_opening

    def rows_inside(self, region: Region) -> Ints:
        """The rows of `ranking` that lie in `region`, best first."""
        order = self.ranking.order
        return order[region.contains(self.ranking.points)[order]]

    def first_new(self, pool: Pool) -> Proposal | None:
        new = np.flatnonzero(nearest(pool.points, self.known, self.space.distance_scales) > SAME)
        return Proposal(pool.points[new[0]], Kind(pool.kinds[new[0]])) if len(new) else None


class Stage(Protocol):
    def is_due(self, step: Step) -> bool: ...

    def propose(self, step: Step) -> Proposal | None:
        """A new point, or None to leave the step to a later stage."""
