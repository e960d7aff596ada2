"""Naming the best of a study's trials."""

import math

from optuna.trial import FrozenTrial, TrialState

from cgrl.optimizer import allows
from cgrl_env.search.history import History
from cgrl_env.space import Config, Space
from cgrl_env.space.stored import dump_space, load_space


class Standings:
    """The mean value of each configuration that today's space allows."""

    def __init__(self, space: Space, direction: str) -> None:
        self._space = load_space(dump_space(space))  # a study holds each choice's label
        self._sign = -1 if direction == "maximize" else 1
        self._history = History(len(space))
        self._params: dict[int, Config] = {}
        self._seen = 0

    def update(self, finished: list[FrozenTrial]) -> None:
        for trial in finished[self._seen :]:
            if trial.state == TrialState.COMPLETE and allows(self._space, trial.params):
                self._history.add(self._space.encode(trial.params), self._sign * trial.values[0])
                self._params.setdefault(self._history.steps[-1][0], trial.params)
        self._seen = len(finished)

    @property
    def best_value(self) -> float:
        """Infinite if there is no best."""
        return self._sign * self._history.best_loss

    def best(self) -> tuple[Config, float] | None:
        if not math.isfinite(self.best_value):
            return None
        row = self._history.ranking[0]
        return self._params[row], self._sign * float(self._history.losses[row])
