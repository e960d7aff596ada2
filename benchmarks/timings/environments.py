"""The environments, and training on them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from timings.reading import random_records
from timings.row import Row, cpu_seconds

_EPISODE = 100
_LORA = {
    "learning_rate": 2e-3,
    "schedule": "linear",
    "warmup": 0.1,
    "weight_decay": 0.01,
    "max_grad_norm": 1.0,
    "rank": 16,
    "scale": 2.0,
    "dropout": 0.1,
    "targets": "all",
}


def _make(name: str, version: int = 0, **settings: Any) -> Any:
    settings = {"trees": 80} | settings
    settings |= {"records": random_records(10, 100)} if name == "recorded" else {}
    env = gym.make(
        f"cgrl_env:cgrl/{name}-v{version}", budget=_EPISODE, center="incumbent", **settings
    )
    env.unwrapped.instances = env.unwrapped.instances[:2]
    for instance in env.unwrapped.instances:
        # A survey and a fold's experience are paid once, however long training is.
        env.unwrapped.task.scale(instance)
        env.reset(options={"instance": instance})
    return env


def _steps(env: Any, episodes: int) -> float:
    action = np.zeros(env.action_space.shape)

    def play(steps: int = _EPISODE) -> None:
        env.reset()
        for _ in range(steps):
            env.step(action)

    env.reset(seed=0)
    play(12)  # loads the kernels
    return cpu_seconds(play, episodes) / _EPISODE


def step(name: str, **settings: Any) -> float:
    return _steps(_make(name, **settings), 2 if "surrogate" in settings else 20)


def vector_step(size: int) -> float:
    return _steps(gym.vector.SyncVectorEnv([partial(_make, "synthetic")] * size), 2) / size


def reset(name: str) -> float:
    env = _make(name)
    env.reset(seed=0)
    return cpu_seconds(env.reset, 500)


def new_study() -> float:
    import optuna

    return cpu_seconds(optuna.create_study, 500)


def environment_rows() -> Iterator[Row]:
    for name in ("synthetic", "yahpo-lcbench", "yahpo-rbv2_xgboost", "recorded"):
        yield Row(f"`reset`, {name}", partial(reset, name), "`optuna.create_study`", new_study)
        for preset in ("default", "paper") if "yahpo" in name else ("default",):
            ours = partial(step, name, preset=preset)
            peer = partial(ours, surrogate="sklearn")
            yield Row(f"`step`, {name}, {preset}", ours, "scikit-learn's forest", peer)
    alone = partial(step, "synthetic", preset="default")
    yield Row("`step`, synthetic, `-v1`", partial(alone, version=1), "`-v0`", alone)
    yield Row("`step`, each of a vector of 16", partial(vector_step, 16), "one alone", alone)


def training_step(algo: str, env: str) -> float:
    from stable_baselines3.common.env_util import make_vec_env

    from cgrl.training.algorithms import make_model
    from cgrl.training.run_folder import RunFolder
    from cgrl.training.settings import TrainingSettings
    from cgrl.training.trainer import Trainer
    from cgrl_env.tasks import make_task
    from cgrl_env.tasks.experience import experience_of

    steps = 6_400
    settings = TrainingSettings(algo=algo, n_timesteps=steps, portfolio=0).resolved()
    if env == "synthetic":
        task = make_task(env)
        for unseen in (None, *task.instances("train")):
            experience_of(task, unseen=unseen)  # paid once, however long training is
        trainer = Trainer(settings, task)
        return cpu_seconds(lambda: trainer.train(RunFolder(Path()))) / steps
    model = make_model(algo, make_vec_env(env, settings.n_envs), 0, settings.hyperparameters)
    return cpu_seconds(lambda: model.learn(steps)) / steps


def training_rows() -> Iterator[Row]:
    for algo in ("ppo", "a2c", "sac", "td3", "ddpg"):
        ours, peer = (partial(training_step, algo, env) for env in ("synthetic", "Pendulum-v1"))
        yield Row(f"a step of `train.py --algo {algo}`", ours, "the same on Pendulum", peer)


def lora_trial(ours: bool) -> float:
    """One epoch on a fifth of the examples. The peer trains the same layers on the same tokens."""
    import peft
    import transformers

    from cgrl.lora import LoraTask
    from cgrl_env.tasks.lora.adapter import new_adapter

    tuner = LoraTask(examples=200, epochs=1).fine_tuner
    if ours:
        return cpu_seconds(lambda: tuner.fit(_LORA, seed=0))
    backbone = tuner.backbone
    settings = new_adapter(backbone, _LORA).peft_config["default"]
    base = transformers.AutoModelForTokenClassification.from_pretrained(
        backbone.recipe.model, config=backbone.config, dtype=backbone.dtype
    )
    examples = [
        {"input_ids": item.tokens, "labels": [0] * len(item.tokens)}
        for item in backbone.prepare(tuner.splits["train"]).encoded
    ]
    arguments = transformers.TrainingArguments(
        num_train_epochs=1, per_device_train_batch_size=16, save_strategy="no", report_to="none"
    )
    collator = transformers.DataCollatorForTokenClassification(backbone.tokenizer)
    trainer = transformers.Trainer(
        peft.get_peft_model(base, settings), arguments, collator, examples
    )
    return cpu_seconds(trainer.train)


def lora_rows() -> Iterator[Row]:
    ours, peer = (partial(lora_trial, side) for side in (True, False))
    yield Row("a LoRA epoch of 200 examples", ours, "transformers' `Trainer`", peer)
