"""The published mode: PPO starts fresh and learns within one run on one instance."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from tqdm import tqdm

from cgrl.training.algorithms import export_policy, for_training, make_model, save_model
from cgrl.training.callbacks import Progress, SearchLog, stop_on_signal
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TrainingSettings
from cgrl_env.env import TuningEnv
from cgrl_env.errors import InputError
from cgrl_env.files import write_csv
from cgrl_env.search import Search
from cgrl_env.tasks import Task

HYPERPARAMETERS = {
    "n_steps": 16,
    "batch_size": 16,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    "gamma": 0.9,
    "gae_lambda": 0.8,
    "policy_kwargs": {"log_std_init": -0.9, "net_arch": [32]},
}


def online_model(
    env: TuningEnv, seed: int, hyperparameters: Mapping[str, Any] | None = None
) -> BaseAlgorithm:
    torch.set_num_threads(1)
    vector = VecNormalize(DummyVecEnv([lambda: for_training(env)]), norm_obs=False, gamma=0.9)
    return make_model("ppo", vector, seed, {**HYPERPARAMETERS, **(hyperparameters or {})})


class OneEpisode(BaseCallback):
    """Ends training with the first episode, and keeps its search, which a reset would replace."""

    def __init__(self, env: TuningEnv) -> None:
        super().__init__()
        self._env = env
        self.search = env.search

    def _on_training_start(self) -> None:
        self.search = self._env.search

    def _on_step(self) -> bool:
        return self.num_timesteps < self._env.budget


class OnlineTrainer:
    """`Trainer`'s counterpart for `--online`. It also writes every evaluation to a CSV file."""

    def __init__(self, settings: TrainingSettings, task: Task) -> None:
        if settings.algo != "ppo":
            raise InputError(f"The online mode runs PPO, not {settings.algo}.")
        if settings.n_timesteps or settings.portfolio:
            raise InputError("--online takes neither -n nor --portfolio: --budget sets its length.")
        self.settings = settings
        self._env = TuningEnv(
            task,
            instance=settings.instance or next(n for names in task.splits.values() for n in names),
            budget=settings.budget,
            reward=settings.reward,
            preset=settings.preset,
            **{"center": "online", **settings.search},
        )
        self._model = online_model(self._env, settings.seed, settings.hyperparameters)
        self._episode = OneEpisode(self._env)

    @property
    def task(self) -> Task:
        return self._env.task

    @property
    def search(self) -> Search:
        return self._episode.search

    def train(self, folder: RunFolder) -> bool:
        """False if interrupted. Run again, it replays the episode from the kept trials."""
        model, env = self._model, self._env
        env.task = env.task.keeping_trials_in(folder.path)
        model.set_logger(configure(str(folder.path), ["tensorboard"]))
        with tqdm(total=env.budget, unit="step", disable=None) as bar, stop_on_signal() as stop:
            model.learn(env.budget, [SearchLog(16), self._episode, Progress(bar, stop)])
        model.dump_logs()
        model.logger.close()
        space, loss = env.task.space, self.search.goal.loss
        rows = [
            {"loss": loss(trial.value)}
            | {f"params_{n}": v for n, v in space.decode(trial.point).items()}
            for trial in self.search.trials.ended
        ]
        write_csv(pd.DataFrame(rows), folder.path / "evaluations.csv")
        save_model(model, folder.model)
        export_policy(model, space, env.settings.initial_design, env.budget).save(folder.policy)
        return not stop.is_set()
