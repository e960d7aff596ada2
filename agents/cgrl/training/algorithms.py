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
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import nn

from cgrl.advice.policy import Policy
from cgrl_env.env import BeliefEnv, Steered, TuningEnv
from cgrl_env.errors import InputError, require_count, require_known
from cgrl_env.files import replacing
from cgrl_env.loading import load_object
from cgrl_env.search.models.network import ACTIVATIONS, Layer
from cgrl_env.search.observation import HISTORY
from cgrl_env.space import Space

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "a2c": A2C, "sac": SAC, "td3": TD3, "ddpg": DDPG}
_SET_BY_US = {"policy", "env", "seed", "tensorboard_log"}
_COUNTS = {"n_steps", "n_epochs", "batch_size", "train_freq", "gradient_steps", "policy_delay"}
_ALSO_TAKES: dict[type, Any] = {float: (float, int), tuple: (tuple, list)}
_REWARD_SCALE = 20.0  # an episode earns about 1, which a new value network's noise would drown
_ACTION_NOISE = 0.2


def find_algorithm(name: str) -> Any:
    """One of SB3's by its short name, or any subclass of theirs as `module:Class`."""
    if ":" not in name:
        require_known("algorithm", name.lower(), ALGORITHMS)
        return ALGORITHMS[name.lower()]
    found = load_object(name)
    if not (isinstance(found, type) and issubclass(found, BaseAlgorithm)):
        raise InputError(f"{name} isn't a subclass of Stable-Baselines3's BaseAlgorithm.")
    return found


def arguments_of(algorithm: Any) -> Mapping[str, inspect.Parameter]:
    """Of the first constructor that names them: a subclass may only pass them on."""
    for ancestor in algorithm.__mro__:
        parameters = inspect.signature(ancestor.__init__).parameters
        if "policy_kwargs" in parameters:
            return {name: parameter for name, parameter in parameters.items() if name != "self"}
    return {}


def for_training(env: TuningEnv) -> gym.Env[Any, Any]:
    """Actions in [-1, 1], where a new Gaussian policy is centered, and rewards near unit size."""
    wrapped: gym.Env[Any, Any] = Monitor(env)
    if isinstance(env, BeliefEnv):
        wrapped = Steered(wrapped)
    else:
        wrapped = gym.wrappers.RescaleAction(wrapped, np.float32(-1), np.float32(1))
    return gym.wrappers.TransformReward(wrapped, lambda reward: _REWARD_SCALE * float(reward))


def make_model(algo: str, env: Any, seed: int, hyperparameters: Mapping[str, Any]) -> BaseAlgorithm:
    algorithm = find_algorithm(algo)
    parameters = arguments_of(algorithm)
    for name, value in hyperparameters.items():
        require_known(f"{algo} setting", name, parameters.keys() - _SET_BY_US)
        _check_setting(
            name, value, float if name == "action_noise" else parameters[name].annotation
        )
    options = {"device": "cpu", **copy.deepcopy(hyperparameters)}  # A2C changes what it gets
    if isinstance(options.get("train_freq"), list):  # as a pair comes back from settings.json
        options["train_freq"] = tuple(options["train_freq"])
    if issubclass(algorithm, TD3):
        width = np.full(env.action_space.shape, options.get("action_noise", _ACTION_NOISE))
        options["action_noise"] = NormalActionNoise(np.zeros_like(width), width)
    network = next((name for name in algorithm.policy_aliases if name.startswith("Mlp")), "Mlp")
    try:
        return algorithm(network, env, seed=seed, **options)
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{algo} can't use the settings {hyperparameters}: {error}") from None


def _check_setting(name: str, value: Any, annotation: Any) -> None:
    """SB3 itself notices most wrong values only in the middle of training, or never."""
    options = get_args(annotation) if get_origin(annotation) is Union else [annotation]
    kinds = [get_origin(option) or option for option in options]
    is_checkable = annotation is not inspect.Parameter.empty and all(map(inspect.isclass, kinds))
    if is_checkable and not any(isinstance(value, _ALSO_TAKES.get(kind, kind)) for kind in kinds):
        raise InputError(f"{name} must be of type {kinds[0].__name__}, not {value!r}.")
    if name in _COUNTS and isinstance(value, int) and (name, value) != ("gradient_steps", -1):
        require_count(name, value)


def actor(model: Any) -> nn.Sequential | None:
    """The model's own layers from an observation to its deterministic action.

    None unless they are a plain stack, which a recurrent network isn't.
    """
    policy = model.policy
    if type(policy) is ActorCriticPolicy:
        parts: list[Any] = [policy.mlp_extractor.policy_net, policy.action_net]
        parts += [nn.Tanh()] if policy.squash_output else []
    elif hasattr(getattr(policy, "actor", None), "latent_pi"):  # SAC and its kin
        parts = [policy.actor.latent_pi, policy.actor.mu, nn.Tanh()]
    elif isinstance(policy, TD3Policy):
        parts = [policy.actor.mu]
    else:
        return None
    stack, kinds = nn.Sequential(*parts), {"sequential", "linear", *ACTIVATIONS}
    return stack if all(type(m).__name__.lower() in kinds for m in stack.modules()) else None


def export_policy(
    model: BaseAlgorithm, space: Space, opening: int, horizon: int, observation: int = HISTORY
) -> Policy:
    """A network that plain arrays can't hold gives a policy with no centers."""
    if not (layers := actor_layers(model)):
        opening = horizon = 0
    return Policy(space, layers, opening, horizon, observation=observation)


def actor_layers(model: BaseAlgorithm) -> list[Layer]:
    """Empty for a network that plain arrays can't hold."""
    layers: list[Layer] = []
    for module in () if (network := actor(model)) is None else network.modules():
        if isinstance(module, nn.Linear):
            weight, bias = (p.detach().cpu().numpy().copy() for p in (module.weight, module.bias))
            layers.append(Layer(weight, bias, "identity"))
        elif not isinstance(module, nn.Sequential):
            if layers[-1].activation != "identity":
                raise InputError("A network with two activations in a row can't be exported.")
            layers[-1] = layers[-1]._replace(activation=type(module).__name__.lower())
    return layers


def save_model(model: BaseAlgorithm, path: Path) -> None:
    content = io.BytesIO()  # on a full disk, torch would raise no OSError
    model.save(content)
    with replacing(path) as file:
        file.write(content.getvalue())
