"""Starting a policy from a portfolio, so that training begins where that baseline ends."""

from collections.abc import Sequence

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from cgrl.training.algorithms import actor
from cgrl.training.portfolio import greedy_portfolio
from cgrl_env.env import BeliefEnv, Steered, TuningEnv
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.search.observation import Observation
from cgrl_env.search.offers import OFFERS
from cgrl_env.search.steering import OUTPUTS

_EPISODES, _STEERED_EPISODES = 400, 48
_UPDATES = 2_500
_BATCH = 256
_PAST_THE_BOUND = 1.25
_JITTER = 0.1  # the states to be met in training come from noisy actions
_LEAD = 0.7  # of the imitated offer's score

_Examples = list[tuple[Observation, Floats]]


def imitated_actor(model: BaseAlgorithm) -> torch.nn.Sequential:
    if (network := actor(model)) is None:
        raise InputError(f"{type(model).__name__}'s network can't imitate: use --portfolio 0.")
    return network


def imitate(model: BaseAlgorithm, envs: Sequence[TuningEnv], size: int, seed: int) -> None:
    """Teach the actor to propose a greedy portfolio in order, and then to leave the search be."""
    rng = np.random.default_rng(seed)
    show = _taking_offers if isinstance(envs[0], BeliefEnv) else _naming_centers
    inputs, targets = (
        torch.as_tensor(np.array(rows, np.float32), device=model.device)
        for rows in zip(*show(envs, size, rng), strict=True)
    )
    network = imitated_actor(model)
    if not isinstance(list(network.modules())[-1], torch.nn.Tanh):
        # A bound can differ sharply from its neighbours, as 0 often does. Aiming past it keeps
        # the clipped action exactly there while training moves the weights.
        targets = torch.where(targets.abs() == 1, _PAST_THE_BOUND * targets, targets)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _UPDATES)
    for _ in range(_UPDATES):
        batch = torch.as_tensor(rng.integers(len(inputs), size=_BATCH))
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(network(inputs[batch]), targets[batch]).backward()
        optimiser.step()
        schedule.step()


def _naming_centers(envs: Sequence[TuningEnv], size: int, rng: np.random.Generator) -> _Examples:
    portfolio, examples = greedy_portfolio(envs[0].task, size), []
    for episode in range(_EPISODES):
        env = envs[episode % len(envs)]
        observation, _ = env.reset(seed=int(rng.integers(2**63)))
        jitter = _JITTER * (episode % 3) / 2
        for step in range(env.budget):
            center = portfolio[step] if step < len(portfolio) else env.search.incumbent
            examples.append((observation, 2 * center - 1))
            observation = env.step(center + rng.normal(0, jitter, len(center)))[0]
    return examples


def _taking_offers(envs: Sequence[TuningEnv], size: int, rng: np.random.Generator) -> _Examples:
    """The offer "winner" is the greedy portfolio's next point."""
    examples = []
    for episode in range(_STEERED_EPISODES):
        env = envs[episode % len(envs)]
        steered = Steered(env)
        observation, _ = steered.reset(seed=int(rng.integers(2**63)))
        for step in range(env.budget):
            outputs = _LEAD * np.eye(OUTPUTS)[OFFERS.index("winner" if step < size else "usual")]
            examples.append((observation, outputs))
            observation = steered.step(outputs)[0]
    return examples
