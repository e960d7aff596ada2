"""Hyp-RL (Jomaa, Grabocka and Schmidt-Thieme, 2019), learning within the run."""

import copy
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from cgrl.baselines.designs import grid_points
from cgrl.baselines.problem import Problem

_LEVELS, _ACTIONS = 10, 1_000
_UNITS = 32
_DISCOUNT = 0.99
_EPSILON = (1.0, 0.01)
_EPISODE = 10
_BATCH = 8
_TARGET_EVERY = 20


class _QNetwork(nn.Module):
    """Each action's value, after each prefix of a sequence of (configuration, reward) pairs."""

    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        self.memory = nn.LSTM(inputs, _UNITS, batch_first=True)
        self.values = nn.Linear(_UNITS, actions)

    def forward(self, pairs: Tensor) -> Tensor:
        return self.values(self.memory(pairs)[0])


@dataclass
class _Episode:
    actions: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return len(self.actions) == _EPISODE or len(set(self.actions)) < len(self.actions)


class _Agent:
    """Double DQN over whole episodes."""

    def __init__(self, grid: np.ndarray) -> None:
        self._grid = torch.as_tensor(grid, dtype=torch.float32)
        self._online = _QNetwork(grid.shape[1] + 1, len(grid))
        self._target = copy.deepcopy(self._online)
        self._optimiser = torch.optim.RMSprop(self._online.parameters(), lr=1e-3)
        self._updates = 0

    def act(self, episode: _Episode) -> int:
        with torch.no_grad():
            return int(self._online(self._pairs([episode]))[0, len(episode.actions)].argmax())

    def learn(self, episodes: list[_Episode]) -> None:
        pairs = self._pairs(episodes)
        values = self._online(pairs)
        steps = [
            (row, step, action, step + 1 < len(episode.actions) or not episode.is_over)
            for row, episode in enumerate(episodes)
            for step, action in enumerate(episode.actions)
        ]
        row, step, action, goes_on = torch.tensor(steps).T
        with torch.no_grad():
            future = self._target(pairs)[row, step + 1, values[row, step + 1].argmax(dim=1)]
            targets = pairs[row, step + 1, -1] + _DISCOUNT * goes_on * future
        self._optimiser.zero_grad()
        nn.functional.mse_loss(values[row, step, action], targets).backward()
        self._optimiser.step()
        self._updates += 1
        if self._updates % _TARGET_EVERY == 0:
            self._target.load_state_dict(self._online.state_dict())

    def _pairs(self, episodes: list[_Episode]) -> Tensor:
        """Each episode's pairs, after an empty one that stands for its start."""
        pairs = torch.zeros(len(episodes), _EPISODE + 1, self._grid.shape[1] + 1)
        for row, episode in enumerate(episodes):
            filled = slice(1, len(episode.actions) + 1)
            pairs[row, filled, :-1] = self._grid[episode.actions]
            pairs[row, filled, -1] = torch.tensor(episode.rewards)
        return pairs


def hyp_rl(problem: Problem) -> None:
    """An action is a point of a grid, and its reward the gain on the episode's best score.

    A repeated action ends the episode. A point's loss is remembered, so only the first time that
    it is chosen costs an evaluation.
    """
    torch.set_num_threads(1)
    torch.manual_seed(problem.seed)
    rng = np.random.default_rng(problem.seed)
    grid = grid_points(problem.space, _LEVELS, _ACTIONS, rng)
    agent = _Agent(grid)
    losses: dict[int, float] = {}
    episodes = [_Episode()]
    while len(losses) < min(problem.budget, len(grid)):
        episode = episodes[-1]
        epsilon = np.interp(len(losses), (0, problem.budget), _EPSILON)
        action = int(rng.integers(len(grid))) if rng.random() < epsilon else agent.act(episode)
        is_new = action not in losses
        if is_new:
            losses[action] = problem.worst_if_failed(problem.evaluate_point(grid[action]))
        best = min((losses[a] for a in episode.actions), default=max(losses.values()))
        spread = max(losses.values()) - min(losses.values())
        episode.actions.append(action)
        episode.rewards.append(max(best - losses[action], 0.0) / (spread or 1.0))
        if is_new:
            agent.learn([episode, *(episodes[i] for i in rng.integers(len(episodes), size=_BATCH))])
        if episode.is_over:
            episodes.append(_Episode())
