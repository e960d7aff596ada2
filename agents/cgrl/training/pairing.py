"""A paired baseline: episodes on the same instance and seed are each other's control."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

GROUP = 4


class PairedVecEnv(DummyVecEnv):
    """Each `GROUP` of environments has one seed and one budget, and so plays the same episodes.

    Each is paid its lead over the others of its group. That takes the instance's difficulty out
    of the reward, and costs no extra episode.
    """

    def seed(self, seed: int | None = None) -> list[Any]:
        firsts = super().seed(seed)
        self._seeds = [firsts[index - index % GROUP] for index in range(self.num_envs)]
        return self._seeds

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = super().step_wait()
        for group in np.split(rewards, range(GROUP, self.num_envs, GROUP)):
            if len(group) > 1:
                group -= (group.sum() - group) / (len(group) - 1)
        return observations, rewards, dones, infos
