"""Reading Optuna's studies: from a database, a journal file, or the objects themselves."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import optuna
import pandas as pd
import sqlalchemy
from optuna.distributions import BaseDistribution, json_to_distribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

from cgrl.integrations.optuna.distributions import from_distribution
from cgrl.integrations.optuna.storage import database_errors, engine_options, parse_url
from cgrl.records.past_study import Constant, PastStudy
from cgrl.urls import hide_passwords
from cgrl_env.errors import InputError
from cgrl_env.space import Choice


class Skipped(NamedTuple):
    name: str
    reason: str


Found = Iterator[PastStudy | Skipped]

# Optuna's storage class writes to a database that it opens, and builds an object for each value.
_STUDIES = (
    "SELECT study_id, study_name, direction FROM studies JOIN study_directions USING (study_id)"
)
_OF_STUDY = "USING (trial_id) WHERE study_id = :id"
_TRIALS = f"SELECT trial_id, state, value FROM trials LEFT JOIN trial_values {_OF_STUDY}"
_PARAMS = (
    "SELECT trial_id, param_name, distribution_json, param_value "
    f"FROM trials JOIN trial_params {_OF_STUDY}"
)
_CONSTRAINTS = (
    "SELECT trial_id, value_json FROM trials JOIN trial_system_attributes attributes "
    f"{_OF_STUDY} AND (attributes.key = 'constraints' OR attributes.key LIKE 'constraints:%')"
)


def read_database(url: str, wanted: Collection[str]) -> Found:
    address = readable = parse_url(url)
    if address.get_backend_name() == "sqlite":
        path = Path(address.database or "").expanduser()
        if not path.is_file():
            raise InputError(f"There is no database at {path}.")
        readable = address.set(
            database=f"file:{quote(str(path))}", query={"mode": "ro", "uri": "true"}
        )
    with database_errors(address):
        engine = sqlalchemy.create_engine(
            readable, poolclass=sqlalchemy.NullPool, **engine_options(address)
        )
        with engine.connect() as connection:
            if not sqlalchemy.inspect(connection).has_table("study_directions"):
                raise InputError(f"{hide_passwords(url)} isn't an Optuna storage.")

            def query(text: str, **values: Any) -> pd.DataFrame:
                return pd.read_sql(sqlalchemy.text(text), connection, params=values)

            for (id_, name), rows in query(_STUDIES).groupby(["study_id", "study_name"]):
                if skipped := _skipped(name, len(rows), wanted):
                    yield skipped
                    continue
                trials = query(_TRIALS, id=int(id_)).set_index("trial_id").sort_index()
                for trial_id, values in query(_CONSTRAINTS, id=int(id_)).to_numpy():
                    if _breaks(np.ravel(json.loads(values) or [])):
                        trials.loc[trial_id, "state"] = "infeasible"
                cells = query(_PARAMS, id=int(id_))
                columns = [
                    (key, json_to_distribution(text), group.set_index("trial_id").param_value)
                    for (key, text), group in cells.groupby(["param_name", "distribution_json"])
                ]
                yield _past_study(name, rows.direction.iloc[0], trials, columns)


def read_journal(path: Path, wanted: Collection[str]) -> Found:
    try:
        storage = JournalStorage(JournalFileBackend(str(path)))
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise InputError(f"{path} is damaged, or isn't an Optuna journal ({error!r}).") from None
    for name in optuna.get_all_study_names(storage):
        yield from read_study(optuna.load_study(study_name=name, storage=storage), wanted)


def read_study(study: optuna.Study, wanted: Collection[str]) -> Found:
    if skipped := _skipped(study.study_name, len(study.directions), wanted):
        yield skipped
        return
    rows, cells = [], dict[tuple[str, BaseDistribution], dict[int, float]]()
    for row, trial in enumerate(study.get_trials(deepcopy=False)):
        state = "infeasible" if _breaks(trial.constraints.values()) else trial.state.name
        rows.append((state, trial.value))
        for name, distribution in trial.distributions.items():
            number = distribution.to_internal_repr(trial.params[name])
            cells.setdefault((name, distribution), {})[row] = number
    trials = pd.DataFrame(rows, columns=["state", "value"])
    columns = [(*key, pd.Series(numbers)) for key, numbers in cells.items()]
    yield _past_study(study.study_name, study.direction.name, trials, columns)


def _skipped(name: str, objectives: int, wanted: Collection[str]) -> Skipped | None:
    if wanted and name not in wanted:
        return Skipped(name, "")
    return Skipped(name, f"it has {objectives} objectives") if objectives > 1 else None


def _breaks(constraints: Iterable[float]) -> bool:
    return not all(value <= 0 for value in constraints)


def _past_study(
    name: str,
    direction: str,
    trials: pd.DataFrame,
    columns: Iterable[tuple[str, BaseDistribution, pd.Series]],
) -> PastStudy:
    """Each column has one distribution's values as Optuna stores them: a choice by its index."""
    declared, parts = dict[str, list[Any]](), dict[str, list[pd.Series]]()
    for key, distribution, numbers in columns:
        parameter = from_distribution(distribution)
        if isinstance(parameter, Choice):
            choices = [Constant(c) if isinstance(c, bool | None) else c for c in parameter.choices]
            values = np.array(choices, object)[numbers.to_numpy(int)]
            numbers = pd.Series(values, numbers.index, object)
        declared.setdefault(key, []).append(parameter)
        parts.setdefault(key, []).append(numbers)
    params = pd.DataFrame({key: pd.concat(part) for key, part in parts.items()}, trials.index)
    scores = trials.value.to_numpy(float, na_value=np.nan)
    study = PastStudy(name, params, scores, "value", direction.lower(), declared)
    study.keep_complete(trials.state.astype(str))
    return study
