"""After a policy's opening, a turn for a search that knows nothing of it.

A misleading opening can settle the surrogate in a poor basin that it never leaves.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cgrl_env.search.goal import Goal
from cgrl_env.search.pool import Pool
from cgrl_env.search.settings import SearchSettings
from cgrl_env.search.stages.stage import Proposal, Step

_LEADING_TURN = 3  # times as long, if it beats the opening


class ColdCheck:
    def __init__(
        self, new_search: Callable[..., Any], goal: Goal, settings: SearchSettings, seed: int
    ) -> None:
        cold = replace(settings, initial_design=SearchSettings.initial_design, cold_check=0)
        # With twice the budget, it is still exploring when its turn ends.
        self.search = new_search(
            replace(goal, budget=2 * _LEADING_TURN * settings.cold_check), cold, seed
        )
        self._ended = 0

    def is_due(self, step: Step) -> bool:
        """Its trials are those that started after the opening, in whatever order they end."""
        settings, cold = step.settings, self.search
        if len(step.trials) >= settings.initial_design + _LEADING_TURN * settings.cold_check:
            return False
        opening = sorted([t.id for t in step.trials.ended] + list(step.trials.pending))
        opening = opening[: settings.initial_design]
        cold.trials.pending.clear()
        for trial in [*step.trials.ended[self._ended :], *step.trials.pending.values()]:
            if trial.id not in opening:
                own = cold.start(trial.point)
                if trial.id not in step.trials.pending:
                    cold.finish(own, trial.value)
        self._ended = len(step.trials.ended)
        ended = step.trials.ended
        best = min((step.goal.loss(t.value) for t in ended if t.id in opening), default=np.inf)
        own = [step.goal.loss(t.value) for t in cold.trials.ended[: settings.cold_check]]
        leads = min(own, default=np.inf) <= best
        return not step.is_opening and (len(cold.trials) < settings.cold_check or leads)

    def propose(self, step: Step) -> Proposal | None:
        point, kind, _ = self.search.propose(region=step.region)
        return step.first_new(Pool(point[None], np.array([kind])))
