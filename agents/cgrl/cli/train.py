"""Learn a policy: a prior for the surrogate, and a network that proposes centers."""

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from cgrl.cli import past_runs
from cgrl.cli.assignments import parse_assignments
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TrainingSettings
from cgrl_env.errors import InputError
from cgrl_env.files import as_path
from cgrl_env.search.importance import importances_of
from cgrl_env.tasks import Task, make_task
from cgrl_env.tasks.recorded.records import Records

_GROUPS = {
    "hyperparameters": "the algorithm's settings, by their SB3 names: learning_rate=3e-4",
    "search": "the search's settings: trees=40",
    "reward": "the reward's weights: near_best=0.1",
    "objective": "weights of YAHPO's outputs, in place of its loss: val_accuracy=0.01 time=1e-4",
    "task": "the task's options: recipe=published data=my_folder",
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
    parser.add_argument("-f", "--log-folder", type=as_path, default="logs", help="(default: logs)")
    parser.add_argument("--resume", type=as_path, metavar="RUN", help="go on with this run folder")
    past_runs.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    given: dict[str, Any] = {
        setting.name: parse_assignments(value) if setting.name in _GROUPS else value
        for setting in fields(TrainingSettings)
        if (value := getattr(options, setting.name)) is not None
    }
    if given.get("env") == "stopping":
        from cgrl.training.stopping import train_stopping

        return train_stopping(given, options)
    if options.runs and (options.resume or given.setdefault("env", "recorded") != "recorded"):
        raise InputError("--runs goes with --env recorded, in a new run.")
    settings = _resumed(options.resume, given) if options.resume else TrainingSettings(**given)
    records = past_runs.read_records(options)
    if settings.env == "recorded" and (records or options.resume):
        return _recorded(settings, records, options)
    task = make_task(settings.env, **settings.task_options)
    if settings.online or not task.splits.get("train"):
        return _online(replace(settings, online=True), task, options)
    return _train(settings, task, options)


def _resumed(path: Path, given: dict[str, Any]) -> TrainingSettings:
    settings = RunFolder(path).read_settings()
    for name in given.keys() - {"n_timesteps"}:
        if given[name] != getattr(settings, name):
            raise InputError(f"A resumed run keeps its settings, all but -n: leave out {name}.")
    return replace(settings, **given)


def _open_folder(settings: TrainingSettings, options: argparse.Namespace) -> RunFolder:
    if options.resume:
        folder = RunFolder(options.resume)
        folder.write_settings(settings)
    else:
        folder = RunFolder.create(options.log_folder, settings)
    mode = " online" if settings.online else ""
    learner = settings.algo + mode if settings.n_timesteps or mode else "a prior"
    print(f"Training {learner} on {settings.env}, in {folder.path}", flush=True)
    return folder


def _interrupted(folder: RunFolder) -> int:
    print(f"Interrupted. To go on, train with --resume {folder.path}")
    return 130


def _train(settings: TrainingSettings, task: Task, options: argparse.Namespace) -> int:
    from cgrl.training.trainer import Trainer

    trainer = Trainer(settings, task)
    folder = _open_folder(trainer.settings, options)
    finished = trainer.train(folder)
    step, regret = min(folder.read_validations().items(), key=lambda item: item[1])
    print(
        f"Best validation regret: {regret:.2f}, at step {step:,}. Without centers: "
        f"{trainer.control:.2f}. Saved as {folder.policy}"
    )
    if not trainer.is_exportable:
        print(
            "Plain arrays can't hold this network, so that file has no centers. Score the agent "
            f"with --policy {settings.algo}:{folder.model}"
        )
    return 0 if finished else _interrupted(folder)


def _recorded(
    settings: TrainingSettings, records: Records | None, options: argparse.Namespace
) -> int:
    if settings.online or settings.task_options:
        raise InputError("Learning from past runs takes neither --online nor --task.")
    records = records or Records.load(RunFolder(options.resume).records)
    print(records.summary, flush=True)

    from cgrl.training.recorded import Interrupted, RecordedTrainer

    trainer = RecordedTrainer(settings, records)
    folder = _open_folder(trainer.settings, options)
    records.save(folder.records)
    try:
        print(f"{trainer.train(folder)} Saved as {folder.policy}")
    except Interrupted, KeyboardInterrupt:
        return _interrupted(folder)
    return 0


def _online(settings: TrainingSettings, task: Task, options: argparse.Namespace) -> int:
    from cgrl.training.online import OnlineTrainer

    trainer = OnlineTrainer(settings, task)
    folder = _open_folder(settings, options)
    finished, search = trainer.train(folder), trainer.search
    if search.ranking.best is not None:
        best = search.space.decode(search.incumbent)
        print(f"Best loss: {search.ranking.best_loss:.6g}, at {best}")
    if finished and (result := trainer.task.write_result(folder.path, importances_of)):
        print(result)
    print(f"All {len(search.trials)} evaluations are in {folder.path}")
    return 0 if finished else _interrupted(folder)
