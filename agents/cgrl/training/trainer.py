"""Training a policy over a family's instances."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv
from tqdm import tqdm

from cgrl.advice.learning import learn_prior
from cgrl.advice.policy import Policy
from cgrl.training.algorithms import ALGORITHMS, export_policy, for_training, make_model
from cgrl.training.callbacks import Checkpoints, Progress, SearchLog, stop_on_signal
from cgrl.training.imitation import imitate
from cgrl.training.portfolio import greedy_portfolio
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TRAINING_SEARCH, TrainingSettings
from cgrl.training.validation import validation_regret
from cgrl_env.env import TuningEnv
from cgrl_env.errors import InputError
from cgrl_env.files import reporting_damage
from cgrl_env.search import search_settings
from cgrl_env.search.models.prior import Prior
from cgrl_env.tasks import Task

_EPISODE_SHARES = (1.0, 0.6, 0.4)  # of the budget; the first steps matter most, for any budget
_LOG_EVERY = 1_600


class Trainer:
    """Building one checks the settings and the data, before any folder is made.

    Without `priors`, it learns one from the train split.
    """

    def __init__(
        self, settings: TrainingSettings, task: Task, priors: Sequence[Prior] = ()
    ) -> None:
        torch.set_num_threads(1)  # the networks are too small to gain from more
        self.settings = settings = settings.resolved()
        self._task, self._priors = task, priors
        self._validation = task.instances("validation")
        self._search = search_settings(settings.preset, **settings.search)
        light = TRAINING_SEARCH if settings.preset == "default" else {}
        self._envs = [
            TuningEnv(
                task,
                budget=math.ceil(settings.budget * _EPISODE_SHARES[i % len(_EPISODE_SHARES)]),
                reward=settings.reward,
                preset=settings.preset,
                **(light | settings.search),
            )
            for i in range(settings.n_envs)
        ]
        self._vector = DummyVecEnv([partial(for_training, env) for env in self._envs])
        self._model = make_model(
            settings.algo, self._vector, self._seed(0), settings.hyperparameters
        )
        if (starts := getattr(self._model, "learning_starts", 0)) >= (settings.n_timesteps or 0):
            raise InputError(
                f"{settings.algo} first learns after learning_starts={starts} steps, so -n must be "
                f"above that, not {settings.n_timesteps}."
            )
        self._export(self._model)  # a network that can't be exported is refused now

    def train(self, folder: RunFolder) -> bool:
        """Train from the folder's last checkpoint, or from the start. False if interrupted."""
        settings, task = self.settings, self._task
        if not self._priors and settings.preset != "paper":
            self._priors = [learn_prior(task)]
        if folder.last_model.exists() or folder.read_validations():
            self._restore(folder)
        elif settings.portfolio:
            portfolio = greedy_portfolio(task, settings.portfolio)
            imitate(self._model, self._envs, portfolio, self._seed(0))
        model, total = self._model, settings.n_timesteps or 0
        model.set_logger(configure(str(folder.path), ["tensorboard"]))
        validate = partial(
            validation_regret,
            task=task,
            instances=self._validation,
            preset=settings.preset,
            **settings.search,
        )
        bar = tqdm(
            total=total,
            initial=min(model.num_timesteps, total),
            unit="step",
            mininterval=1,
            disable=None,
        )
        with bar, stop_on_signal() as stop:
            callbacks = [
                SearchLog(_LOG_EVERY),
                Checkpoints(folder, self._export, validate, settings.eval_freq, bar),
                Progress(bar, stop),
            ]
            # The step count is kept, so schedules go on from where they were.
            model.learn(
                max(total - model.num_timesteps, 0),
                callbacks,
                log_interval=1 if settings.algo == "ppo" else 16,
                reset_num_timesteps=False,
            )
        model.logger.close()
        return not stop.is_set()

    def _restore(self, folder: RunFolder) -> None:
        if folder.read_validations():
            # Training may never beat the best checkpoint, and then never writes it again.
            best = self._load(folder.model)
            try:
                Policy.load(folder.policy)
            except InputError:
                self._export(best).save(folder.policy)
        model = self._load(folder.last_model)
        if isinstance(model, OffPolicyAlgorithm):
            with reporting_damage(folder.replay_buffer):
                model.load_replay_buffer(folder.replay_buffer)
        model.set_random_seed(self._seed(model.num_timesteps))  # or it would replay its episodes
        self._model = model

    def _load(self, path: Path) -> BaseAlgorithm:
        with reporting_damage(path):
            return ALGORITHMS[self.settings.algo].load(
                path, self._vector, device=self._model.device
            )

    def _export(self, model: BaseAlgorithm) -> Policy:
        opening, horizon = self._search.initial_design, self.settings.budget
        return replace(
            export_policy(model, self._task.space, opening, horizon), priors=self._priors
        )

    def _seed(self, steps: int) -> int:
        # Environment i gets seed + i, so neighbouring seeds would share most of their streams.
        return int(np.random.SeedSequence([self.settings.seed, steps]).generate_state(1)[0] // 2)
