"""`train.py --env stopping`: learning a stopping policy."""

import argparse
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv
from tqdm import tqdm

from cgrl.training.algorithms import actor_layers, make_model
from cgrl.training.callbacks import stop_on_signal
from cgrl.training.stopping_evolution import Evolution, EvolutionSettings
from cgrl_env.errors import InputError, require_count, require_known
from cgrl_env.files import new_folder, write_json
from cgrl_env.search.models.network import Layer
from cgrl_env.stopping.env import GO_ON, STOP, StoppingEnv
from cgrl_env.stopping.episode import advance
from cgrl_env.stopping.families import SHIPPED_FAMILIES
from cgrl_env.stopping.policy import StoppingPolicy

_FORMAT = "stopping-run", 1
_USUAL_STEPS = {"es": 50_000_000, "ppo": 500_000, "a2c": 500_000}
_ON_POLICY = {"gamma": 1.0, "normalize_advantage": True}  # a return is a sum over a finite budget
_SB3_SETTINGS = {"ppo": _ON_POLICY | {"n_steps": 256, "batch_size": 512}, "a2c": _ON_POLICY}
_VALIDATIONS, _VALIDATION_EPISODES = 3, 300


@dataclass(frozen=True)
class StoppingSettings:
    """The flags of `train.py` that apply. `task` may name the `families` of curves."""

    algo: str = "es"
    seed: int = 0
    n_timesteps: int | None = None
    budget: int = 30
    n_envs: int = 16
    eval_freq: int | None = None
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    task: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_known("algorithm for stopping:", self.algo, _USUAL_STEPS)
        require_count("seed", self.seed, low=0, high=2**31 - 1)
        for name in ("n_timesteps", "budget", "n_envs", "eval_freq"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        for option in self.task:
            require_known("option of stopping:", option, ["families"])

    def env(self, split: str = "train") -> StoppingEnv:
        return StoppingEnv(self.task.get("families", SHIPPED_FAMILIES), split, self.budget)


class _Agent:
    """An SB3 algorithm, behind the methods of `Evolution`."""

    def __init__(self, settings: StoppingSettings) -> None:
        envs = DummyVecEnv([settings.env] * settings.n_envs)
        options = _SB3_SETTINGS[settings.algo] | settings.hyperparameters
        self._model: Any = make_model(settings.algo, envs, settings.seed, options)
        self._model.set_logger(configure(None, []))
        self.policy()  # a network that can't be exported is refused now

    @property
    def steps(self) -> int:
        return self._model.num_timesteps

    def update(self, progress: float) -> None:
        self._model.learn(1, reset_num_timesteps=False)  # one rollout

    def policy(self) -> StoppingPolicy:
        if not (layers := actor_layers(self._model)):
            raise InputError("A stopping policy's network must be a plain stack of layers.")
        *hidden, (weight, bias, activation) = layers
        odds = Layer(weight[[STOP]] - weight[[GO_ON]], bias[[STOP]] - bias[[GO_ON]], activation)
        return StoppingPolicy([*hidden, odds])


class StoppingTrainer:
    """Building one checks the settings and the data, before any folder is made."""

    def __init__(self, settings: StoppingSettings) -> None:
        torch.set_num_threads(1)
        self.settings = settings
        self._learner: Evolution | _Agent
        if settings.algo == "es":
            for name in settings.hyperparameters:
                require_known("es setting", name, [own.name for own in fields(EvolutionSettings)])
            options = EvolutionSettings(**settings.hyperparameters)
            self._learner = Evolution(settings.env(), settings.seed, options)
        else:
            self._learner = _Agent(settings)
        self._validate = partial(mean_regret, settings.env("validation"))
        self.validations: dict[int, float] = {}

    def train(self, folder: Path) -> bool:
        """Keep the policy that is best on validation as `policy.npz`. False if interrupted."""
        learner, settings = self._learner, self.settings
        total = settings.n_timesteps or _USUAL_STEPS[settings.algo]
        every = settings.eval_freq or total / _VALIDATIONS
        logger = configure(str(folder), ["tensorboard"])
        bar = tqdm(total=total, unit="step", unit_scale=True, mininterval=1, disable=None)
        with bar, stop_on_signal() as stop:
            is_over = False
            while not is_over:
                learner.update(learner.steps / total)
                bar.update(min(learner.steps, total) - bar.n)
                is_over = learner.steps >= total or stop.is_set()
                if is_over or learner.steps >= max(self.validations, default=0) + every:
                    logger.record("validation/regret", self._checkpoint(folder))
                    logger.dump(learner.steps)
        logger.close()
        return not stop.is_set()

    def _checkpoint(self, folder: Path) -> float:
        policy = self._learner.policy()
        regret = self._validate(policy)
        if regret < min(self.validations.values(), default=math.inf):
            policy.save(folder / "policy.npz")
        self.validations[self._learner.steps] = regret
        content = {"settings": asdict(self.settings), "validations": self.validations}
        write_json(folder / "stopping.json", *_FORMAT, content)
        return regret


def mean_regret(
    env: StoppingEnv, policy: StoppingPolicy, episodes: int = _VALIDATION_EPISODES
) -> float:
    """Minus the mean return, from 0 to 100. Every call plays the same episodes."""
    env.np_random, total = np.random.default_rng(0), 0.0
    for _ in range(episodes):
        episode = env.draw_episode()
        total += advance(episode, False)
        while not episode.state.is_over:
            total += advance(episode, policy.stops(episode.observation))
    return -100 * total / episodes


def train_stopping(given: Mapping[str, Any], options: argparse.Namespace) -> int:
    """`given` has the settings that the command line named."""
    known = {"env", *(setting.name for setting in fields(StoppingSettings))}
    others = [*(given.keys() - known), *(n for n in ("resume", "runs") if getattr(options, n))]
    if others:
        raise InputError(f"--env stopping doesn't take --{min(others).replace('_', '-')}.")
    settings = StoppingSettings(**{name: given[name] for name in given.keys() - {"env"}})
    trainer = StoppingTrainer(settings)
    folder = new_folder(options.log_folder / settings.algo, "stopping")
    print(f"Training {settings.algo} on stopping, in {folder}", flush=True)
    finished = trainer.train(folder)
    step, regret = min(trainer.validations.items(), key=lambda item: item[1])
    print(f"Best validation regret: {regret:.2f}, at step {step:,}. Saved as {folder}/policy.npz")
    return 0 if finished else 130
