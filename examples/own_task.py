"""Wrap a task family of your own: here, ridge regression on data with more or less noise.

python train.py --env examples/own_task.py:Ridge
python evaluate.py --env examples/own_task.py:Ridge
"""

import numpy as np

from cgrl import Float, Int, Space
from cgrl_env.env import TuningEnv
from cgrl_env.tasks import Task


class Ridge(Task):
    def __init__(self):
        self.space = Space({"penalty": Float(1e-6, 1e4, log=True), "degree": Int(1, 12)})
        names = [str(seed) for seed in range(20)]
        self.splits = {"train": names[:12], "validation": names[12:16], "test": names[16:]}

    def loss(self, instance, config):
        rng = np.random.default_rng(int(instance))
        x = rng.uniform(-1, 1, 80)
        y = np.sin(rng.uniform(2, 5) * x) + rng.normal(0, rng.uniform(0.02, 0.1), 80)
        features = np.vander(x, config["degree"] + 1)
        train, penalty = features[:40], config["penalty"] * np.eye(config["degree"] + 1)
        weights = np.linalg.solve(train.T @ train + penalty, train.T @ y[:40])
        return float(np.mean((features[40:] @ weights - y[40:]) ** 2) / y.var())


if __name__ == "__main__":
    env = TuningEnv(Ridge(), budget=20)
    env.reset(seed=0)
    for _ in range(20):
        *_, info = env.step(env.action_space.sample())
    print(f"R² score {1 - info['best_loss']:.3f} with {info['best_config']}")
