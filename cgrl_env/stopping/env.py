"""Early stopping as a Gymnasium environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from cgrl_env.errors import InputError, require_weight
from cgrl_env.search.models.network import Weights
from cgrl_env.stopping.board import SIZE
from cgrl_env.stopping.curves import Curves
from cgrl_env.stopping.episode import Episode, Rules, advance
from cgrl_env.stopping.families import SHIPPED_FAMILIES, load_family

GO_ON, STOP = 0, 1
_LIMIT = 10.0  # no feature comes near it
_REPORTS = (10, 30, 100)  # in the resampled copies of an instance
_GUIDED_SHARE = 0.2


class StoppingEnv(gym.Env[Weights, Any]):
    """An episode is a study on one instance of a family of learning curves.

    Action:
        0 lets the running trial go on to its next rung, and 1 stops it and starts the next trial.
        The environment goes on by itself where `board.may_stop` rules out stopping.
    Observation:
        `board.FEATURES`. They tell neither the budget nor the trial's last step.
    Reward:
        Minus the regret while the step's cost was spent, weighted by the rise in the square root
        of the cost. Regret runs from 0 for the best curve to 1 for a median one, so an episode's
        return is from -1 to 0. It counts both the lowest loss reported and the best finished one.
    End:
        When the budget is spent, or every curve has been tried.
    Info:
        `instance`, `cost`, `trials`, and `reported_regret` and `finished_regret` from 0 to 100.

    Args:
        families: names in `families.FAMILIES`, which are drawn equally often, or a mapping from
            names of your own to lists of `Curves`.
        split: of the named families.
        budget: in full trainings.
        varied: whether episodes also differ in how often trials report, what starting one costs,
            which loss it returns, and whether later trials are better. If not, trials come in
            random order, as they were recorded.
    """

    def __init__(
        self,
        families: str | Sequence[str] | Mapping[str, Sequence[Curves]] = SHIPPED_FAMILIES,
        split: str = "train",
        budget: float = 30.0,
        varied: bool = True,
    ) -> None:
        require_weight("budget", budget)
        if budget <= 1:
            raise InputError(f"budget must be above 1 full training, not {budget}.")
        self.budget, self._is_varied = float(budget), varied
        if isinstance(families, Mapping):
            found = {f: {str(i): c for i, c in enumerate(each)} for f, each in families.items()}
        else:
            names = families.split(",") if isinstance(families, str) else families
            found = {name: load_family(name, split) for name in names}
        self._families = [
            [(f"{family}/{name}", curves) for name, curves in instances.items()]
            for family, instances in found.items()
            if instances
        ]
        if not self._families:
            raise InputError(f"The families {list(found)} have no {split} instances.")
        self._variants: dict[str, list[Curves]] = {}
        self._instance = ""
        self._episode: Episode | None = None
        self._owed = 0.0
        self.action_space = gym.spaces.Discrete(2)
        self.observation_space = gym.spaces.Box(-_LIMIT, _LIMIT, (SIZE,), np.float32)

    def draw_episode(self) -> Episode:
        """A new study that hasn't begun. `reset` plays the one that this would give."""
        rng = self.np_random
        family = self._families[rng.integers(len(self._families))]
        self._instance, curves = family[rng.integers(len(family))]
        rules = Rules(self.budget)
        if self._is_varied:
            if self._instance not in self._variants:
                self._variants[self._instance] = _variants(curves)
            variants = self._variants[self._instance]
            curves = curves if rng.random() < 0.5 else variants[rng.integers(len(variants))]
            is_guided = rng.random() < _GUIDED_SHARE
            rules = Rules(
                self.budget,
                start_cost=0.05 * rng.random() ** (1 if is_guided else 4),
                guidance=rng.uniform(0.3, 2.0) if is_guided else 0.0,
                scores_latest=bool(rng.random() < 0.7),
                finished_share=1.0 if is_guided else 0.3,
            )
        return Episode.start(curves.pool, rules, rng.permutation(len(curves)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Weights, dict[str, Any]]:
        super().reset(seed=seed)
        self._episode = self.draw_episode()
        self._owed = advance(self._episode, False)  # the first trial needs no decision
        return self._observe(self._episode)

    def step(self, action: Any) -> tuple[Weights, float, bool, bool, dict[str, Any]]:
        if self._episode is None:
            raise gym.error.ResetNeeded("Call reset before step.")
        if action not in (GO_ON, STOP):
            raise InputError(f"The action must be 0 to go on or 1 to stop, not {action!r}.")
        reward, self._owed = self._owed + advance(self._episode, bool(action)), 0.0
        observation, info = self._observe(self._episode)
        return observation, reward, bool(self._episode.state.is_over), False, info

    def _observe(self, episode: Episode) -> tuple[Weights, dict[str, Any]]:
        state = episode.state
        return episode.observation.astype(np.float32), {
            "instance": self._instance,
            "cost": float(state.cost),
            "trials": int(state.trials),
            "reported_regret": 100 * float(state.reported),
            "finished_regret": 100 * float(state.finished),
        }


def _variants(curves: Curves) -> list[Curves]:
    """The curves reported at even intervals, up to a step that most of them reach."""
    end = np.quantile(curves.steps[curves.lengths - 1], 0.25, method="lower")
    counts = [count for count in _REPORTS if end / count >= curves.steps[0]]
    return [curves.resampled(np.linspace(end / n, end, n)) for n in counts] or [curves]
