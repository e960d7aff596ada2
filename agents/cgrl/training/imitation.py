"""Starting a policy from a portfolio, so that training begins where that baseline ends."""

from collections.abc import Sequence

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from cgrl.training.algorithms import actor
from cgrl_env.env import TuningEnv
from cgrl_env.jit import Floats

_EPISODES = 400
_UPDATES = 2_500
_BATCH = 256
_PAST_THE_BOUND = 1.25
_JITTER = 0.1  # the states to be met in training come from noisy actions


def imitate(model: BaseAlgorithm, envs: Sequence[TuningEnv], portfolio: Floats, seed: int) -> None:
    """Teach the actor to propose `portfolio` in order, and the incumbent after it."""
    rng = np.random.default_rng(seed)
    observations, centers = [], []
    for episode in range(_EPISODES):
        env = envs[episode % len(envs)]
        observation, _ = env.reset(seed=int(rng.integers(2**63)))
        jitter = _JITTER * (episode % 3) / 2
        for step in range(env.budget):
            center = portfolio[step] if step < len(portfolio) else env.search.incumbent
            observations.append(observation)
            centers.append(2 * center - 1)
            observation = env.step(center + rng.normal(0, jitter, len(center)))[0]
    inputs, targets = (
        torch.as_tensor(np.array(rows, np.float32), device=model.device)
        for rows in (observations, centers)
    )
    network = actor(model)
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
