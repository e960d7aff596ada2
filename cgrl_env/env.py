"""The search as a Gymnasium environment."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from cgrl_env.errors import InputError, require_count, require_known
from cgrl_env.reward import Reward, reward_weights, running_scale
from cgrl_env.search import Goal, Search, search_settings
from cgrl_env.search.observation import Observation, observation_size, observe
from cgrl_env.search.settings import SETTING_NAMES
from cgrl_env.tasks import Task, find_family, make_task


class TuningEnv(gym.Env[Observation, ArrayLike]):
    """One episode tunes one instance of a task family.

    Action: a center in [0, 1]^d, one coordinate for each parameter. It is clipped to the box.

    Observation, in [-1, 1]:

    | size | content |
    |---|---|
    | 16 | which of the first 16 steps comes next, one-hot |
    | 16 | the rank of each of the first 16 losses, from -1 (worst) to 1 (best) |
    | 5 | steps taken, budget left, the last loss's rank, the last five's mean rank, steps stalled |
    | 4d | the incumbent, the last point, the previous center, the mean of the five best points |

    Reward: the sum of five terms, each also in `info` as `reward/<term>`. See `cgrl_env.reward`.

    The episode terminates when the budget is spent. It is never truncated.

    Args:
        task: a `Task`, a built-in family's name, or `file.py:Class`.
        split: where `reset` draws instances from. By default "train", or "test" if that is empty.
        instance: run this instance only. `reset` takes the option "instance" too.
        budget: evaluations in an episode.
        reward: weights of the reward's terms, by name.
        preset, options: the fields of `SearchSettings`, and the `options` of a family that is
            given by name, such as YAHPO's `objective`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        task: Task | str,
        *,
        split: str | None = None,
        instance: str | int | None = None,
        budget: int = 50,
        reward: Mapping[str, float] | None = None,
        render_mode: str | None = None,
        preset: str = "default",
        **options: Any,
    ) -> None:
        require_count("budget", budget)
        own = find_family(task).options if isinstance(task, str) else ()
        for name in options:
            require_known("setting", name, [*SETTING_NAMES, *own])
        task_options = {name: options.pop(name) for name in own if name in options}
        self.settings = search_settings(preset, **options)
        self.weights = reward_weights(**(reward or {}))
        if isinstance(task, str):
            task = make_task(task, **task_options)
        if render_mode is not None:
            require_known("render mode", render_mode, self.metadata["render_modes"])
        self.task, self.budget, self.render_mode = task, budget, render_mode
        self.instances = task.instances(split or ("train" if task.splits.get("train") else "test"))
        if instance is not None:
            self.instances = [task.find_instance(instance)]
        self.instance = self.instances[0]
        self.search = Search(task.space, Goal(budget), self.settings, seed=0)
        self._reward = Reward(self.weights, budget)
        self.action_space = gym.spaces.Box(0.0, 1.0, (len(task.space),), np.float32)
        size = observation_size(len(task.space))
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (size,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        for name in options or {}:
            require_known("reset option", name, ["instance"])
        drawn = self.instances[self.np_random.integers(len(self.instances))]
        self.instance = self.task.find_instance(options["instance"]) if options else drawn
        # A given seed goes to the search as it is, so that `Optimizer` can replay the episode.
        search_seed = int(self.np_random.integers(2**63)) if seed is None else seed
        self.search = Search(self.task.space, self.search.goal, self.settings, search_seed)
        self._reward = Reward(self.weights, self.budget)
        return observe(self.search), {"instance": self.instance}

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        search = self.search
        if len(search.trials) >= self.budget:
            raise gym.error.ResetNeeded("The budget is spent: call reset().")
        point, kind, _ = search.propose(self._center(action))
        loss = search.goal.loss(float(self.task.losses(self.instance, point[None])[0]))
        search.finish(search.start(point, kind), loss)

        online = self.settings.center == "online"
        scale = running_scale(search.ranking) if online else self.task.scale(self.instance)
        terms = self._reward.terms(loss, scale)
        info: dict[str, Any] = {f"reward/{name}": term for name, term in terms.items()}
        info["kind"] = kind.name.lower()
        info["loss"] = loss
        info["best_loss"] = best = search.ranking.best_loss
        if not online:
            info["regret"] = scale.regret(best)
        terminated = len(search.trials) == self.budget
        if terminated and best < math.inf:
            info["best_config"] = self.task.space.decode(search.incumbent)
        return observe(search), math.fsum(terms.values()), terminated, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from cgrl_env.render import draw_search

        return draw_search(self.search, title=f"instance {self.instance}")

    def _center(self, action: ArrayLike) -> Any:
        center = np.asarray(action, float)
        if center.shape != self.action_space.shape:
            raise InputError(
                f"An action must have shape {self.action_space.shape}, not {center.shape}."
            )
        if np.isnan(center).any():
            raise InputError(f"An action can't hold NaN: {center}.")
        return center.clip(0.0, 1.0)
