"""Building Stable-Baselines3 models, and exporting their actors as plain arrays."""

import copy
import inspect
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Union, get_args, get_origin

import gymnasium as gym
import numpy as np
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise
from torch import nn

from cgrl.advice.policy import Policy
from cgrl_env.env import TuningEnv
from cgrl_env.errors import InputError, require_count, require_known
from cgrl_env.files import replacing
from cgrl_env.search.models.network import Layer
from cgrl_env.space import Space

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "a2c": A2C, "sac": SAC, "td3": TD3, "ddpg": DDPG}
_SET_BY_US = {"policy", "env", "seed", "tensorboard_log"}
_COUNTS = {"n_steps", "n_epochs", "batch_size", "train_freq", "gradient_steps", "policy_delay"}
_ALSO_TAKES: dict[type, Any] = {float: (float, int), tuple: (tuple, list)}
_REWARD_SCALE = 20.0  # an episode earns about 1, which a new value network's noise would drown
_ACTION_NOISE = 0.2


def for_training(env: TuningEnv) -> gym.Env[Any, Any]:
    """Actions in [-1, 1], where a new Gaussian policy is centered, and rewards near unit size."""
    rescaled = gym.wrappers.RescaleAction(Monitor(env), np.float32(-1), np.float32(1))
    return gym.wrappers.TransformReward(rescaled, lambda reward: _REWARD_SCALE * float(reward))


def make_model(algo: str, env: Any, seed: int, hyperparameters: Mapping[str, Any]) -> BaseAlgorithm:
    algorithm = ALGORITHMS[algo]
    parameters = inspect.signature(algorithm).parameters
    for name, value in hyperparameters.items():
        require_known(f"{algo} setting", name, parameters.keys() - _SET_BY_US)
        _check_setting(
            name, value, float if name == "action_noise" else parameters[name].annotation
        )
    options = {"device": "cpu", **copy.deepcopy(hyperparameters)}  # A2C changes what it gets
    if isinstance(options.get("train_freq"), list):  # as a pair comes back from settings.json
        options["train_freq"] = tuple(options["train_freq"])
    if algo in ("td3", "ddpg"):
        width = np.full(env.action_space.shape, options.get("action_noise", _ACTION_NOISE))
        options["action_noise"] = NormalActionNoise(np.zeros_like(width), width)
    try:
        return algorithm("MlpPolicy", env, seed=seed, **options)
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{algo} can't use the settings {hyperparameters}: {error}") from None


def _check_setting(name: str, value: Any, annotation: Any) -> None:
    """SB3 itself notices most wrong values only in the middle of training, or never."""
    options = get_args(annotation) if get_origin(annotation) is Union else [annotation]
    kinds = [get_origin(option) or option for option in options]
    if not any(isinstance(value, _ALSO_TAKES.get(kind, kind)) for kind in kinds):
        raise InputError(f"{name} must be of type {kinds[0].__name__}, not {value!r}.")
    if name in _COUNTS and isinstance(value, int) and (name, value) != ("gradient_steps", -1):
        require_count(name, value)


def actor(model: Any) -> nn.Sequential:
    """The model's own layers from an observation to its deterministic action."""
    if isinstance(model, SAC):
        parts: list[Any] = [model.actor.latent_pi, model.actor.mu, nn.Tanh()]
    elif isinstance(model, TD3):
        parts = [model.actor.mu]
    else:
        parts = [model.policy.mlp_extractor.policy_net, model.policy.action_net]
        parts += [nn.Tanh()] if model.policy.squash_output else []
    return nn.Sequential(*parts)


def export_policy(model: BaseAlgorithm, space: Space, opening: int, horizon: int) -> Policy:
    layers: list[Layer] = []
    for module in actor(model).modules():
        if isinstance(module, nn.Linear):
            weight, bias = (p.detach().cpu().numpy().copy() for p in (module.weight, module.bias))
            layers.append(Layer(weight, bias, "identity"))
        elif not isinstance(module, nn.Sequential):
            if layers[-1].activation != "identity":
                raise InputError("A network with two activations in a row can't be exported.")
            layers[-1] = layers[-1]._replace(activation=type(module).__name__.lower())
    return Policy(space, layers, opening, horizon)


def save_model(model: BaseAlgorithm, path: Path) -> None:
    content = io.BytesIO()  # on a full disk, torch would raise no OSError
    model.save(content)
    with replacing(path) as file:
        file.write(content.getvalue())
