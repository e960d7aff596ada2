"""Naming the best of a study's trials."""

from optuna.trial import FrozenTrial, TrialState

from cgrl_env.search import Goal
from cgrl_env.search.trials import State, Trials
from cgrl_env.space import Config, Space
from cgrl_env.space.stored import dump_space, load_space


class Standings:
    """The mean value of each configuration that today's space allows."""

    def __init__(self, space: Space, direction: str) -> None:
        self._space = load_space(dump_space(space))  # a study holds each choice's label
        self._goal, self._trials = Goal(direction=direction), Trials(len(space))
        self._params: dict[int, Config] = {}
        self._seen = 0
        self.best: tuple[Config, float] | None = None

    def update(self, finished: list[FrozenTrial]) -> None:
        trials, new, self._seen = self._trials, finished[self._seen :], len(finished)
        for trial in new:
            if trial.state == TrialState.COMPLETE and self._space.allows(trial.params):
                trials.end(
                    trials.start(self._space.encode(trial.params), None),
                    State.FINISHED,
                    trial.values[0],
                )
                self._params.setdefault(trials.rows[-1], trial.params)
        if new and (row := self._goal.rank(trials).best) is not None:
            self.best = self._params[row], float(trials.values[row])
