"""The search for a front of several objectives, as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from cgrl_env.env import TuningEnv
from cgrl_env.errors import InputError
from cgrl_env.reward import utility
from cgrl_env.search import Search
from cgrl_env.search.metrics import read
from cgrl_env.search.observation import Observation, checked_action, observe
from cgrl_env.tasks import Task
from cgrl_env.tasks.fronts import Hypervolume, KnownFront, goal_of, loss_table, survey_front


class FrontEnv(TuningEnv):
    """One episode seeks the front of one instance. The action and the end are `TuningEnv`'s.

    The observation starts as that one's, with points ranked by how many fronts lie ahead of them.
    For each objective, 1 + d values follow: the last evaluation's rank, and the best point.

    Reward: the gain in hypervolume, as a share of the best known front's. An episode's return is
    thus `1 - regret / 100`. The reference point is the median of random configurations.

    With `vector_reward` it is an array, as MO-Gymnasium expects: the evaluation's utility under
    each objective, from 0 to 1. The screening still seeks the whole front, so give
    `pool_size=1` if the agent alone is to choose the part of it that its weights favour.

    Args:
        objectives: two or more of the task's `metrics`. By default, its loss and its time.
        options: those of `TuningEnv`, but for `reward`.
    """

    def __init__(
        self,
        task: Task | str,
        *,
        objectives: Sequence[str] | None = None,
        vector_reward: bool = False,
        **options: Any,
    ) -> None:
        if "reward" in options:
            raise InputError("With several objectives the reward has no terms to weight.")
        super().__init__(task, **options)
        if objectives is None:
            objectives = list(filter(None, ["loss", self.task.time_metric]))
        goal = goal_of(self.task, objectives, budget=self.budget)
        if not goal.has_several:
            raise InputError(
                f"A front needs two objectives or more, of the metrics {list(self.task.metrics)}."
            )
        self.search = Search(self.task.space, goal, self.settings, seed=0)
        self.vector_reward, self.reward_dim = vector_reward, len(goal.names)
        self.reward_space = gym.spaces.Box(0.0, 1.0, (self.reward_dim,), np.float32)
        self.observation_space = gym.spaces.Box(-1.0, 1.0, self._observe().shape, np.float32)
        self._known: dict[str, KnownFront] = {}
        self._volume: Hypervolume | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        if self.instance not in self._known:
            self._known[self.instance] = survey_front(self.task, self.instance, self.search.goal)
        self._volume = Hypervolume(self._known[self.instance])
        return observation, info

    def step(self, action: ArrayLike) -> tuple[Observation, Any, bool, bool, dict[str, Any]]:
        search, volume, goal = self.search, self._volume, self.search.goal
        if volume is None or len(search.trials) >= self.budget:
            raise gym.error.ResetNeeded("No episode is under way: call reset().")
        point, kind, _ = search.propose(checked_action(action, len(search.space)).clip(0, 1))
        measured = self.task.measure(self.instance, point[None])
        reading = read(goal, {name: measured[name][0] for name in goal.names})
        search.finish(search.start(point, kind), reading)

        [losses], before = loss_table(goal, measured), volume.share
        info: dict[str, Any] = {"kind": kind.name.lower(), "regret": volume.add(losses)}
        info["hypervolume_gain"] = gain = volume.share - before
        utilities = np.zeros(self.reward_dim, np.float32)
        if reading.is_finite:
            info["metrics"] = dict(zip(goal.names, reading.values, strict=True))
            scales = self._known[self.instance].scales
            utilities[:] = list(map(utility, losses, scales, strict=True))
        terminated = len(search.trials) == self.budget
        if terminated:
            front = search.ranking.points[search.ranking.front]
            info["front"] = list(map(search.space.decode, front))
        return self._observe(), utilities if self.vector_reward else gain, terminated, False, info

    def _observe(self) -> Observation:
        search = self.search
        own = np.zeros((len(search.goal.names), 1 + len(search.space)), np.float32)
        for row, ranking in zip(own, search.ranking.objectives, strict=True):
            if ranking.best is not None:
                row[0] = 1 - 2 * ranking.ranks[search.trials.rows[-1]]
                row[1:] = 2 * ranking.points[ranking.best] - 1
        return np.append(observe(search), own.clip(-1, 1))
