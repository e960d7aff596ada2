"""Ask and tell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cgrl.losses import as_number
from cgrl.policy import PolicySource, as_policy, settings_for
from cgrl.spaces import as_space
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search import Search
from cgrl_env.search.search import check_run
from cgrl_env.space import Config, Space


@dataclass(frozen=True, eq=False)
class Trial:
    number: int
    config: Config
    """The active parameters."""
    is_repeat: bool
    """True only once a finite space has no new configuration left."""
    point: Floats = field(repr=False)


def allows(space: Space, config: Mapping[str, Any]) -> bool:
    """Whether `space` could propose `config`. One from an earlier space may inform, but not win."""
    numbers = space.config_numbers(config)[0]
    present = ~np.isnan(numbers)
    low, high, step, _ = np.array([p.axis for p in space.parameters.values()], float).T
    steps = np.divide(numbers - low, step, out=np.zeros(len(space)), where=step > 0)
    on_axis = (low <= numbers) & (numbers <= high) & np.isclose(steps, steps.round(), 1e-12, 1e-6)
    if not on_axis[present].all():
        return False
    legal = space.legalise(space.points(numbers[None]))
    return bool(legal.allowed[0] and (legal.active[0] == present).all())


class Optimizer:
    """Minimises a loss that the caller evaluates. It pickles, with its pending trials.

    Args:
        space: a dict of parameters, or a ConfigSpace object or file.
        budget: how many evaluations are planned. Asking past it works, and so does None.
        seed: the same seed and the same losses give the same trials.
        policy: a shipped policy's name, or a policy file, trained for these parameters.
        settings: `preset`, and any field of `SearchSettings`.
    """

    def __init__(
        self,
        space: Any,
        budget: int | None = None,
        seed: int | None = None,
        policy: PolicySource | None = None,
        **settings: Any,
    ) -> None:
        check_run(budget, seed)
        self.space = as_space(space)
        self.policy = as_policy(policy)
        self._names = self.space.names
        if self.policy:
            self.space = self.policy.fit(self.space)
        self._search = Search(
            self.space, budget, settings_for(self.policy, budget, **settings), seed
        )
        self._pending: dict[int, Floats] = {}
        self._asked = 0
        self._given: dict[bytes, Config] = {}

    def ask(self) -> Trial:
        """The next configuration to evaluate. Any number of trials may be pending."""
        center = self.policy.center(self._search, len(self._pending)) if self.policy else None
        point, _, is_new = self._search.propose(center, list(self._pending.values()))
        return self._start(point, is_repeat=not is_new)

    def reserve(self, config: Mapping[str, Any]) -> Trial:
        """A pending trial for a configuration that you chose. `ask` steers clear of it."""
        point = self.space.encode(config)
        self._given[point.tobytes()] = {name: config[name] for name in self.space.decode(point)}
        return self._start(point, is_repeat=False)

    def tell(self, trial: Trial | Mapping[str, Any], loss: Any) -> None:
        """Report the loss of a trial, or of a configuration that was evaluated elsewhere.

        None, NaN or an infinity marks a failure. Repeats of a configuration are averaged.
        """
        value = math.nan if loss is None else as_number(loss)
        trial = self.reserve(trial) if isinstance(trial, Mapping) else trial
        if not isinstance(trial, Trial):
            raise InputError(f"tell() takes a trial from ask(), or a dict, not {trial!r}.")
        if not np.array_equal(self._pending.get(trial.number, ()), trial.point):
            raise InputError(f"Trial {trial.number} was told already, or is another optimizer's.")
        self._search.record(trial.point, value)
        del self._pending[trial.number]

    @property
    def history(self) -> list[tuple[Config, float]]:
        """Each configuration and loss that was told, in order. A failure's loss is infinite."""
        history = self._search.history
        return [(self._config(history.points[row]), loss) for row, loss in history.steps]

    @property
    def best_config(self) -> Config:
        """Of the configurations that the space allows, the one with the lowest mean loss."""
        return self._config(self._search.history.points[self._best_row()])

    @property
    def best_value(self) -> float:
        return float(self._search.history.losses[self._best_row()])

    def _start(self, point: Floats, is_repeat: bool) -> Trial:
        trial = Trial(self._asked, self._config(point), is_repeat, point.copy())
        self._pending[trial.number] = point
        self._asked += 1
        return trial

    def _best_row(self) -> int:
        history = self._search.history
        for row in history.ranking:
            given = self._given.get(history.points[row].tobytes())
            if given is None or allows(self.space, given):
                return row
        raise InputError(
            f"None of the {len(history)} trials told so far has a finite loss within the space."
        )

    def _config(self, point: Floats) -> Config:
        # Decoding would clip a value from a wider range, and round any other in its last digit.
        config = self._given.get(point.tobytes()) or self.space.decode(point)
        return {name: config[name] for name in self._names if name in config}
