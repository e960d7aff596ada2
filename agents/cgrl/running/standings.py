"""Naming the best of a study's trials."""

from optuna.trial import FrozenTrial, TrialState

from cgrl.running.study.distributions import stored_config
from cgrl.running.study.log import METRICS, reading_of
from cgrl_env.jit import Floats
from cgrl_env.search import Goal
from cgrl_env.search.standings import Standings
from cgrl_env.space import Config, Space
from cgrl_env.space.stored import dump_space, load_space


class StudyStandings(Standings):
    """Of the completed trials that today's space allows."""

    def __init__(self, space: Space, goal: Goal) -> None:
        # A study holds each choice's label.
        super().__init__(load_space(dump_space(space)), goal, self._config)
        self._given_space = space
        self._params: dict[bytes, Config] = {}
        self._seen = 0

    def update(self, finished: list[FrozenTrial]) -> bool:
        """`finished` starts with those of the last call. Says whether it has more."""
        new, self._seen = finished[self._seen :], len(finished)
        for trial in new:
            if trial.state == TrialState.COMPLETE and self.space.allows(trial.params):
                point = self.space.encode(trial.params)
                self._params.setdefault(point.tobytes(), trial.params)
                self.add(point, reading_of(trial), _metrics(trial))
        return bool(new)

    def _config(self, point: Floats) -> Config:
        return stored_config(self._params[point.tobytes()], self._given_space)


def _metrics(trial: FrozenTrial) -> dict[str, object]:
    kept = trial.user_attrs.get(METRICS)
    return kept if isinstance(kept, dict) else {}
