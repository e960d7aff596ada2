"""Learning a stopping policy by evolution strategies (Salimans et al., 2017).

An episode has hundreds of decisions and few of them matter, so a policy gradient is very noisy.
Two nearby policies that play the same episode differ only by the decisions that do matter.
"""

from dataclasses import dataclass

import numpy as np
import torch

from cgrl_env.errors import require_count, require_weight
from cgrl_env.jit import Floats, kernel
from cgrl_env.search.models.network import Layer
from cgrl_env.stopping.board import FEATURES, SIZE
from cgrl_env.stopping.env import StoppingEnv
from cgrl_env.stopping.episode import Episode, advance
from cgrl_env.stopping.policy import StoppingPolicy


@dataclass(frozen=True)
class EvolutionSettings:
    hidden: int = 8
    noise: float = 0.1
    """The deviation by which each weight is shifted."""
    learning_rate: float = 0.03
    pairs: int = 256
    """Episodes for one update. Each is played with a shift and with its opposite."""

    def __post_init__(self) -> None:
        require_count("hidden", self.hidden, low=0)
        require_count("pairs", self.pairs)
        require_weight("noise", self.noise)
        require_weight("learning_rate", self.learning_rate)


class Evolution:
    """The weights are a matrix with a row for each hidden unit: inputs, bias, and output weight.

    The first unit is linear, and the others are rectified.
    """

    def __init__(self, env: StoppingEnv, seed: int, settings: EvolutionSettings) -> None:
        self._env, self._settings, hidden = env, settings, settings.hidden
        self._rng = env.np_random = np.random.default_rng(seed)
        self.weights = self._rng.normal(0, 0.25, (1 + hidden, SIZE + 2))
        # It starts as a plain rule: stop a trial that two others are ahead of.
        self.weights[0], self.weights[:, -1] = 0, 0.3 * (-1) ** np.arange(1 + hidden)
        self.weights[0, [FEATURES.index("trials ahead of it at this rung"), -2, -1]] = 2, -0.9, 1
        self._parameters = torch.from_numpy(self.weights)  # the same memory
        self._optimiser = torch.optim.Adam([self._parameters], maximize=True)
        self.steps = 0

    def update(self, progress: float) -> float:
        """One step of the gradient, at that share of the run. Returns the episodes' mean return."""
        directions = self._rng.normal(size=(self._settings.pairs, *self.weights.shape))
        returns = np.empty((len(directions), 2))
        for pair, shift in enumerate(self._settings.noise * directions):
            episode = self._env.draw_episode()
            twin = Episode.start(episode.pool, episode.rules, episode.order)
            returns[pair, 0], steps = play(episode, self.weights + shift)
            returns[pair, 1], more = play(twin, self.weights - shift)
            self.steps += steps + more
        gradient = np.tensordot(returns[:, 0] - returns[:, 1], directions, 1)
        self._parameters.grad = torch.from_numpy(gradient)
        self._optimiser.param_groups[0]["lr"] = self._settings.learning_rate * (1 - 0.9 * progress)
        self._optimiser.step()
        return float(returns.mean())

    def policy(self) -> StoppingPolicy:
        # The linear unit is the difference of two rectified ones.
        units = np.vstack([-self.weights[:1], self.weights]).astype(np.float32)
        hidden = Layer(units[:, :SIZE], units[:, SIZE], "relu")
        return StoppingPolicy([hidden, Layer(units[None, :, -1], np.zeros(1, "f4"), "identity")])


@kernel
def play(episode: Episode, weights: Floats) -> tuple[float, int]:
    """A whole episode's return, and its number of decisions."""
    total, steps, observation = advance(episode, False), 0, episode.observation
    while not episode.state.is_over:
        score = 0.0
        for unit in range(len(weights)):
            value = weights[unit, SIZE]
            for feature in range(SIZE):
                value += weights[unit, feature] * observation[feature]
            score += weights[unit, SIZE + 1] * (max(value, 0.0) if unit else value)
        total, steps = total + advance(episode, score > 0), steps + 1
    return total, steps
