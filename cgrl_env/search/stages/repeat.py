"""Under noise, trying a promising configuration again."""

import numpy as np

from cgrl_env.search.noise import contenders
from cgrl_env.search.pool import Kind
from cgrl_env.search.stages.stage import Proposal, Step

_FIRST, _EVERY = 12, 6  # trials
_FINAL_FRACTION = 0.12  # of the budget, spent on repeats alone
_BENEFIT_OF_DOUBT = 0.1  # for a configuration that was tried once, on the scale of the targets


class Repeat:
    def is_due(self, step: Step) -> bool:
        count = len(step.trials)
        is_turn = count >= _FIRST and count % _EVERY == 0
        is_ending = step.goal.is_ending(step.progress, _FINAL_FRACTION)
        return step.can_screen and (is_turn or is_ending)

    def propose(self, step: Step) -> Proposal | None:
        ranking, beliefs = step.ranking, step.beliefs
        if beliefs is None or not len(ranking.front):
            return None
        beliefs.update(ranking.objectives[0], step.pending, ranking.order[0])
        rows, expected, counts = contenders(ranking, step.trials, beliefs)
        hopes = expected - _BENEFIT_OF_DOUBT * (1 - step.progress) / np.sqrt(counts)
        points = ranking.points[rows[hopes.argsort(kind="stable")]]
        points = points[step.region.contains(points)] if step.region else points
        return Proposal(points[0], Kind.ELITE) if len(points) else None
