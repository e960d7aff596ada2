"""Reading past runs, and learning from them."""

import json
import sqlite3
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import distribution_to_json
from optuna.storages.journal import JournalFileBackend, JournalStorage

from cgrl import read_runs
from cgrl.cli import main
from cgrl.running.study.distributions import to_distribution
from cgrl_env.tasks import make_task
from cgrl_env.tasks.recorded.records import Records, Study
from timings.row import Row, cpu_seconds

_SIZES = (10, 100), (100, 1_000)
_CREATE_STUDY, _CREATE_TRIAL, _SET_PARAM, _SET_STATE = 0, 4, 5, 6  # a journal's operations


def random_records(studies: int, trials: int) -> Records:
    task, found = make_task("synthetic"), []
    for number in range(studies):
        points = task.space.sample(trials, np.random.default_rng(number))
        found.append(
            Study(str(number), task.space.numbers(points), task.losses(str(number), points))
        )
    return Records(task.space, found)


def _trials(records: Records) -> Iterator[tuple[int, int, float, list[tuple[str, float, str]]]]:
    """Each trial's study, number, loss and stored parameters."""
    space = records.space
    stored = [distribution_to_json(to_distribution(p)) for p in space.parameters.values()]
    for study, (_, numbers, losses, _) in enumerate(records.studies):
        for number, (row, loss) in enumerate(zip(numbers.tolist(), losses.tolist(), strict=True)):
            cells = zip(space.names, row, stored, strict=True)
            yield study, number, loss, [cell for cell in cells if not np.isnan(cell[1])]


def write_database(records: Records) -> list[str]:
    """Row by row, since Optuna would take an hour to store 100,000 trials."""
    for name in records.names:
        optuna.create_study(storage="sqlite:///old.db", study_name=name)
    with sqlite3.connect("old.db") as database:
        for id_, (study, number, loss, params) in enumerate(_trials(records)):
            database.execute(
                "INSERT INTO trials VALUES (?, ?, ?, 'COMPLETE', NULL, NULL)",
                (id_, number, study + 1),
            )
            database.execute(
                "INSERT INTO trial_values VALUES (NULL, ?, 0, ?, 'FINITE')", (id_, loss)
            )
            database.executemany(f"INSERT INTO trial_params VALUES (NULL, {id_}, ?, ?, ?)", params)
    return ["old.db"]


def write_journal(records: Records) -> list[str]:
    now = "2026-01-01T00:00:00.000000"
    with Path("old.log").open("w") as file:

        def log(code: int, **fields: object) -> None:
            print(json.dumps({"op_code": code, "worker_id": "0"} | fields), file=file)

        for name in records.names:
            log(_CREATE_STUDY, study_name=name, directions=[1])
        for id_, (study, _, loss, params) in enumerate(_trials(records)):
            log(_CREATE_TRIAL, study_id=study, datetime_start=now)
            for name, value, stored in params:
                fields = {"param_name": name, "param_value_internal": value, "distribution": stored}
                log(_SET_PARAM, trial_id=id_, **fields)
            log(_SET_STATE, trial_id=id_, state=1, values=[loss], datetime_complete=now)
    return ["old.log"]


def write_tables(records: Records) -> list[str]:
    for name, numbers, losses, _ in records.studies:
        table = pd.DataFrame(map(records.space.decode, records.space.points(numbers)))
        table.add_prefix("params_").assign(value=losses).to_csv(f"{name}.csv")
    return [f"{name}.csv" for name in records.names]


_WRITERS = {"SQLite": write_database, "a journal": write_journal, "CSV files": write_tables}


def _load_as_peer(path: str) -> object:
    if path.endswith(".csv"):
        return pd.read_csv(path)
    if path.endswith(".db"):
        storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    else:
        storage = JournalStorage(JournalFileBackend(path))
    names = optuna.get_all_study_names(storage)
    return [optuna.load_study(study_name=n, storage=storage).get_trials(False) for n in names]


def read(kind: str, size: tuple[int, int], ours: bool) -> float:
    paths = _WRITERS[kind](random_records(*size))
    if ours:
        return cpu_seconds(lambda: read_runs(*paths, direction="minimize"))
    return cpu_seconds(lambda: list(map(_load_as_peer, paths)))


def reading_rows() -> Iterator[Row]:
    for kind in _WRITERS:
        for size in _SIZES:
            what = "`read_runs`, {} studies of {:,} in {}".format(*size, kind)
            peer = "`pandas.read_csv`" if "CSV" in kind else "Optuna's loading"
            ours, theirs = (partial(read, kind, size, side) for side in (True, False))
            yield Row(what, ours, peer, theirs, is_large=size == _SIZES[-1])


def learn(size: tuple[int, int]) -> float:
    paths = write_database(random_records(*size))
    return cpu_seconds(lambda: main(["train", "--runs", *paths]))


def train_on_the_family() -> float:
    return cpu_seconds(lambda: main(["train", "--env", "synthetic"]))


def learning_rows() -> Iterator[Row]:
    for size in _SIZES:
        what = "`train.py --runs`, {} studies of {:,}".format(*size)
        yield Row(what, partial(learn, size), "`--env synthetic`", train_on_the_family, True)
