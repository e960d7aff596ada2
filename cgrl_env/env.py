"""The search as a Gymnasium environment."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from cgrl_env.errors import InputError, require_count, require_known
from cgrl_env.reward import Reward, reward_weights, running_scale
from cgrl_env.search import Goal, Search, search_settings
from cgrl_env.search.observation import (
    HISTORY,
    OFFERED_OPENING,
    WITH_OFFERS,
    Observation,
    checked_action,
    observation_size,
    observe,
    observe_with_offers,
)
from cgrl_env.search.offers import OFFERS
from cgrl_env.search.settings import SETTING_NAMES, SearchSettings
from cgrl_env.search.steering import INPUTS, OUTPUTS, chosen_offer, steer, without_points
from cgrl_env.tasks import Task, find_family, make_task
from cgrl_env.tasks.experience import EXPERIENCES, Experience, experience_of


class TuningEnv(gym.Env[Observation, ArrayLike]):
    """The `-v0` environments. One episode tunes one instance of a task family.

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
    observation_version = HISTORY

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
        size = observation_size(len(task.space), self.observation_version)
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
        self.search = self._new_search(search_seed)
        self._reward = Reward(self.weights, self.budget)
        return self._observe(), {"instance": self.instance}

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        search = self.search
        if len(search.trials) >= self.budget:
            raise gym.error.ResetNeeded("The budget is spent: call reset().")
        point, kind, _ = search.propose(checked_action(action, len(search.space)).clip(0, 1))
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
        return self._observe(), math.fsum(terms.values()), terminated, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from cgrl_env.render import draw_search

        return draw_search(self.search, title=f"instance {self.instance}")

    def _new_search(self, seed: int) -> Search:
        return Search(self.task.space, self.search.goal, self.settings, seed)

    def _observe(self) -> Observation:
        return observe(self.search)


class BeliefEnv(TuningEnv):
    """The `-v1` environments: the search has a prior, and the agent sees what it believes.

    The action, the reward and the episode's end are those of `TuningEnv`. The first 10 centers are
    evaluated as they are, and later ones are screened. The observation goes on after that one's:

    | size | content |
    |---|---|
    | 6 | the chance that the prior holds, the noise, and what the past winners still promise |
    | 5 x 5 | for each offered center: whether there is one, its mean, deviation, expected improvement and novelty |
    | 5d | the offered centers. See `cgrl_env.search.offers` |

    Args:
        experience: what the search learns from the train split: a "prior", "all" for the past
            winners too, or "none". It never learns from the episode's own instance.
        options: those of `TuningEnv`.
    """  # noqa: E501

    observation_version = WITH_OFFERS

    def __init__(self, task: Task | str, *, experience: str = "all", **options: Any) -> None:
        require_known("experience", experience, EXPERIENCES)
        if "initial_design" not in options:  # as `Optimizer` sets them for a policy
            controls = 0 if options.get("preset") == "paper" else SearchSettings.initial_design
            options = {"initial_design": OFFERED_OPENING, "controls": controls} | options
        super().__init__(task, **options)
        self._kind = "none" if options.get("preset") == "paper" else experience
        self._experience = Experience(self.task.space)

    @property
    def experience(self) -> Experience:
        """Of the whole train split. `policy=[model, experience]` tunes as this environment does."""
        return experience_of(self.task, self._kind)

    def _new_search(self, seed: int) -> Search:
        self._experience = experience_of(self.task, self._kind, unseen=self.instance)
        views = self._experience.views
        return Search(self.task.space, self.search.goal, self.settings, seed, views)

    def _observe(self) -> Observation:
        if len(self.search.trials) < self.budget:
            return observe_with_offers(self.search, self._experience.winners)
        history = observe(self.search)  # no step is left to make offers for
        return np.pad(
            history, (0, observation_size(len(self.task.space), WITH_OFFERS) - len(history))
        )


class Steered(gym.Wrapper[Observation, ArrayLike, Observation, ArrayLike], RecordConstructorArgs):
    """A `-v1` environment whose spaces are the same for every family, and easier to learn in.

    The observation has no coordinates. The action, in [-1, 1], is a score for each offered center
    and a move from the best scored towards the incumbent. Zeros leave the search as it is.
    """

    def __init__(self, env: gym.Env[Observation, ArrayLike]) -> None:
        super().__init__(env)
        RecordConstructorArgs.__init__(self)
        if not isinstance(env.unwrapped, BeliefEnv):
            raise InputError("Only the -v1 environments have offers to steer by.")
        self._categorical = env.unwrapped.task.space.categorical
        self._observation = np.zeros(env.observation_space.shape or (), np.float32)
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (INPUTS,), np.float32)
        self.action_space = gym.spaces.Box(-1.0, 1.0, (OUTPUTS,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self._observation, info = self.env.reset(seed=seed, options=options)
        return without_points(self._observation, len(self._categorical)), info

    def step(self, action: ArrayLike) -> tuple[Observation, Any, bool, bool, dict[str, Any]]:
        outputs = checked_action(action, OUTPUTS)
        center = steer(self._observation, outputs, self._categorical)
        self._observation, reward, terminated, truncated, info = self.env.step(center)
        info["offer"] = OFFERS[chosen_offer(outputs)]
        shown = without_points(self._observation, len(self._categorical))
        return shown, reward, terminated, truncated, info
