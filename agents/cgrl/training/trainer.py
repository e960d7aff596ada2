"""Training a policy over a family's instances."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import configure
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv
from tqdm import tqdm

from cgrl.advice import Advice
from cgrl.advice.agent import Agent
from cgrl.advice.policy import Policy
from cgrl.training.algorithms import export_policy, find_algorithm, for_training, make_model
from cgrl.training.callbacks import Checkpoints, Progress, SearchLog, stop_on_signal
from cgrl.training.imitation import imitate, imitated_actor
from cgrl.training.pairing import GROUP, PairedVecEnv
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TRAINING_SEARCH, TrainingSettings
from cgrl.training.validation import regret_curves
from cgrl_env.env import BeliefEnv, TuningEnv
from cgrl_env.errors import InputError
from cgrl_env.files import reporting_damage
from cgrl_env.search.models.prior import Prior
from cgrl_env.tasks import Task
from cgrl_env.tasks.experience import Experience, experience_of

_EPISODE_SHARES = (0.4, 1.0, 0.6)  # of the budget; the first steps matter most, for any budget
_LOG_EVERY = 1_600


class Trainer:
    """Building one checks the settings and the data, before any folder is made.

    The policy gets `priors` in place of the train split's own.
    """

    def __init__(
        self, settings: TrainingSettings, task: Task, priors: Sequence[Prior] = ()
    ) -> None:
        torch.set_num_threads(1)  # the networks are too small to gain from more
        self.settings = settings = settings.resolved()
        self._task, self._priors = task, priors
        self._validation = task.instances("validation")
        version = settings.env_version or 0
        light = TRAINING_SEARCH[version] if settings.preset == "default" else {}
        make_env = partial(BeliefEnv, experience=settings.experience) if version else TuningEnv
        group, shares = GROUP if version else 1, _EPISODE_SHARES
        self._envs = [
            make_env(
                task,
                budget=math.ceil(settings.budget * shares[i // group % len(shares)]),
                reward=settings.reward,
                preset=settings.preset,
                **(light | settings.search),
            )
            for i in range(settings.n_envs)
        ]
        vector = PairedVecEnv if version else DummyVecEnv
        self._vector = vector([partial(for_training, env) for env in self._envs])
        self._model = make_model(
            settings.algo, self._vector, self._seed(0), settings.hyperparameters
        )
        if (starts := getattr(self._model, "learning_starts", 0)) >= (settings.n_timesteps or 0):
            raise InputError(
                f"{settings.algo} first learns after learning_starts={starts} steps, so -n must be "
                f"above that, not {settings.n_timesteps}."
            )
        if settings.portfolio:
            imitated_actor(self._model)
        self.is_exportable = bool(self._network(self._model).layers)
        """Whether `policy.npz` can hold its network."""

    @cached_property
    def control(self) -> float:
        """The validation regret of the same search without centers."""
        return self._regret(self._export(self._model), center="incumbent")

    def train(self, folder: RunFolder) -> bool:
        """Train from the folder's last checkpoint, or from the start. False if interrupted."""
        settings = self.settings
        if folder.last_model.exists() or folder.read_validations():
            self._restore(folder)
        elif settings.portfolio:
            imitate(self._model, self._envs, settings.portfolio, self._seed(0))
            self._vector.seed(self._seed(0))  # the groups have to be in step again
        model, total = self._model, settings.n_timesteps or 0
        model.set_logger(configure(str(folder.path), ["tensorboard"]))
        control, every = self.control, settings.eval_freq or total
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
                Checkpoints(folder, self._export, self._validate, control, every, bar),
                Progress(bar, stop),
            ]
            # The step count is kept, so schedules go on from where they were.
            model.learn(
                max(total - model.num_timesteps, 0),
                callbacks,
                log_interval=1 if hasattr(model, "n_epochs") else 16,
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
            algorithm = find_algorithm(self.settings.algo)
            return algorithm.load(path, self._vector, device=self._model.device)

    @cached_property
    def _experience(self) -> Experience:
        settings = self.settings
        kind = "none" if settings.preset == "paper" else settings.experience
        if kind == "all" and not settings.env_version:
            kind = "none" if self._priors else "prior"
        learned = experience_of(self._task, kind)
        return replace(learned, priors=self._priors or learned.priors)

    def _network(self, model: BaseAlgorithm) -> Policy:
        env = self._envs[0]
        opening, version = env.settings.initial_design, env.observation_version
        return export_policy(model, self._task.space, opening, self.settings.budget, version)

    def _export(self, model: BaseAlgorithm) -> Policy:
        learned = self._experience
        return replace(self._network(model), priors=learned.priors, winners=learned.winners)

    def _validate(self, model: BaseAlgorithm) -> float:
        policy = self._export(model)
        return self._regret(policy if self.is_exportable else Agent(model, policy))

    def _regret(self, advice: Advice, **changes: Any) -> float:
        """The mean over all evaluations, so that finding a good configuration sooner counts."""
        settings = self.settings
        # The policy brings its opening, and the control has the prior's own.
        search = {n: v for n, v in settings.search.items() if n != "initial_design"} | changes
        place = self._task, self._validation, settings.budget
        return float(regret_curves(advice, *place, preset=settings.preset, **search).mean())

    def _seed(self, steps: int) -> int:
        # Environment i gets seed + i, so neighbouring seeds would share most of their streams.
        return int(np.random.SeedSequence([self.settings.seed, steps]).generate_state(1)[0] // 2)
