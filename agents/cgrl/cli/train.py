"""Train a center policy."""

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cgrl.cli.assignments import parse_assignments
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TrainingSettings
from cgrl_env.errors import InputError
from cgrl_env.tasks import make_task

_GROUPS = {
    "hyperparameters": "the algorithm's settings, by their SB3 names: learning_rate=3e-4",
    "search": "the search's settings: trees=40",
    "reward": "the reward's weights: near_best=0.1",
    "objective": "weights of YAHPO's outputs, in place of its loss: val_accuracy=0.01 time=1e-4",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for setting in fields(TrainingSettings):
        flags = [*setting.metadata.get("flags", ()), f"--{setting.name.replace('_', '-')}"]
        if setting.name in _GROUPS:
            text = _GROUPS[setting.name]
            parser.add_argument(*flags, nargs="+", action="extend", metavar="NAME=VALUE", help=text)
        elif setting.type is bool:
            text = setting.metadata["help"]
            parser.add_argument(*flags, action="store_true", default=None, help=text)
        else:
            default = "" if setting.default is None else f" (default: {setting.default})"
            kind = int if setting.type in (int, int | None) else str
            parser.add_argument(*flags, type=kind, help=setting.metadata["help"] + default)
    parser.add_argument("-f", "--log-folder", type=Path, default="logs", help="(default: logs)")
    parser.add_argument("--resume", type=Path, metavar="RUN", help="go on with this run folder")


def run(options: argparse.Namespace) -> int:
    given: dict[str, Any] = {
        setting.name: parse_assignments(value) if setting.name in _GROUPS else value
        for setting in fields(TrainingSettings)
        if (value := getattr(options, setting.name)) is not None
    }
    settings = _resumed(options.resume, given) if options.resume else TrainingSettings(**given)
    make_task(settings.env, **settings.task_options)  # a wrong name needn't wait for torch
    return _online(settings, options) if settings.online else _train(settings, options)


def _resumed(path: Path, given: dict[str, Any]) -> TrainingSettings:
    settings = RunFolder(path).read_settings()
    if settings.online:
        raise InputError(f"{path} is an online run, which is one episode and can't be resumed.")
    for name in given.keys() - {"n_timesteps"}:
        if given[name] != getattr(settings, name):
            raise InputError(f"A resumed run keeps its settings, all but -n: leave out {name}.")
    return replace(settings, **given)


def _train(settings: TrainingSettings, options: argparse.Namespace) -> int:
    from cgrl.training.trainer import Trainer

    trainer = Trainer(settings)
    if options.resume:
        folder = RunFolder(options.resume)
        folder.write_settings(trainer.settings)
    else:
        folder = RunFolder.create(options.log_folder, trainer.settings)
    print(f"Training {settings.algo} on {settings.env}, in {folder.path}", flush=True)
    finished = trainer.train(folder)
    step, regret = min(folder.read_validations().items(), key=lambda item: item[1])
    print(f"Best validation regret: {regret:.2f}, at step {step:,}. Saved as {folder.policy}")
    if not finished:
        print(f"Interrupted. To go on, train with --resume {folder.path}")
    return 0 if finished else 130


def _online(settings: TrainingSettings, options: argparse.Namespace) -> int:
    from cgrl.training.online import OnlineTrainer

    trainer = OnlineTrainer(settings)
    folder = RunFolder.create(options.log_folder, settings)
    finished, search = trainer.train(folder), trainer.search
    if len(search.history.ranking):
        print(
            f"Best loss: {search.history.best_loss:.6g}, at {search.space.decode(search.incumbent)}"
        )
    print(f"All {len(search.history)} evaluations are in {folder.path}")
    return 0 if finished else 130
