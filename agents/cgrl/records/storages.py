"""Reading Optuna's studies: from a database, a journal file, or the objects themselves."""

import json
import math
import re
import shlex
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import optuna
import pandas as pd
import sqlalchemy
from optuna.distributions import BaseDistribution, CategoricalDistribution, json_to_distribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

from cgrl.records.past_study import Constant, PastStudy, Skipped, why_not_final
from cgrl.running.storage import database_errors, engine_options, parse_url
from cgrl.spaces import from_distribution
from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Parameter
from cgrl_env.tasks.recorded.records import MAX_STUDIES
from cgrl_env.urls import hide_passwords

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
# In a journal, 0 creates a study and 1 deletes one. Each worker logs its own attempt to create it.
_STUDY_CHANGE = re.compile(rb'\{"op_code": ?([01]),(?:.*"study_name": ?("(?:[^"\\]|\\.)*"))?')


def read_database(url: str, wanted: Collection[str]) -> Found:
    address = readable = parse_url(url)
    if address.get_backend_name() == "sqlite":
        path = Path(address.database or "")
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
            tables = set(sqlalchemy.inspect(connection).get_table_names())
            if not {"studies", "trials", "trial_params"} <= tables:
                raise InputError(f"{hide_passwords(url)} isn't an Optuna storage.")
            if "study_directions" not in tables:
                raise _too_old(address)

            def query(text: str, **values: Any) -> pd.DataFrame:
                return pd.read_sql(sqlalchemy.text(text), connection, params=values)

            studies = query(_STUDIES)
            _require_few(hide_passwords(url), len(wanted) or studies.study_id.nunique())
            for (id_, name), rows in studies.groupby(["study_id", "study_name"]):
                if skipped := _skipped(name, len(rows), wanted):
                    yield skipped
                    continue
                trials = query(_TRIALS, id=int(id_)).set_index("trial_id").sort_index()
                for trial_id, values in query(_CONSTRAINTS, id=int(id_)).to_numpy():
                    if _breaks(np.ravel(json.loads(values) or [])):
                        trials.loc[trial_id, "state"] = "infeasible"
                cells = query(_PARAMS, id=int(id_))
                columns = [
                    (key, _distribution(text), group.set_index("trial_id").param_value)
                    for (key, text), group in cells.groupby(["param_name", "distribution_json"])
                ]
                yield _past_study(name, rows.direction.iloc[0], trials, columns)


def _distribution(text: str) -> BaseDistribution:
    # Optuna warns of list choices and old distributions, which are past changing.
    with warnings.catch_warnings(action="ignore"):
        return json_to_distribution(text)


def _too_old(address: sqlalchemy.URL) -> InputError:
    url = hide_passwords(address.render_as_string(hide_password=True))
    return InputError(
        f"{url} was written by an old Optuna. Keep a copy of it, and then run: "
        f"optuna storage upgrade --storage {shlex.quote(url)}"
    )


def _require_few(storage: object, studies: int) -> None:
    if studies > MAX_STUDIES:
        raise InputError(
            f"There are {studies:,} studies to read in {storage}, over the {MAX_STUDIES:,} "
            "allowed. Choose among them with --studies."
        )


def read_journal(path: Path, wanted: Collection[str]) -> Found:
    # Opening a journal replays all of it, so its studies are counted first.
    with path.open("rb") as file:
        changes = [match for line in file if (match := _STUDY_CHANGE.match(line))]
    created = {match[2] for match in changes if match[1] == b"0"}
    _require_few(path, len(wanted) or len(created) - sum(match[1] == b"1" for match in changes))
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of list choices
            storage = JournalStorage(JournalFileBackend(str(path)))
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise InputError(f"{path} is damaged, or isn't an Optuna journal ({error!r}).") from None
    for name in optuna.get_all_study_names(storage):
        yield from read_study(optuna.load_study(study_name=name, storage=storage), wanted)


def read_study(study: optuna.Study, wanted: Collection[str]) -> Found:
    if skipped := _skipped(study.study_name, len(study.directions), wanted):
        yield skipped
        return
    rows, cells = [], dict[tuple[str, object], tuple[BaseDistribution, dict[int, float]]]()
    for row, trial in enumerate(study.get_trials(deepcopy=False)):
        state = "infeasible" if _breaks(trial.constraints.values()) else trial.state.name
        rows.append((state, trial.value))
        for name, distribution in trial.distributions.items():
            number = distribution.to_internal_repr(trial.params[name])
            # Choices may be lists or dicts, which can't be hashed.
            key: object = distribution
            if isinstance(distribution, CategoricalDistribution):
                key = repr(distribution.choices)
            cells.setdefault((name, key), (distribution, {}))[1][row] = number
    trials = pd.DataFrame(rows, columns=["state", "value"])
    columns = [(name, kind, pd.Series(numbers)) for (name, _), (kind, numbers) in cells.items()]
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
        if isinstance(distribution, CategoricalDistribution):
            choices = list(map(_cell, distribution.choices))
            values = np.array(choices, object)[numbers.to_numpy(int)]
            numbers = pd.Series(values, numbers.index, object)
            parameter: Parameter = Choice(choices)
        else:
            parameter = from_distribution(distribution)
        declared.setdefault(key, []).append(parameter)
        parts.setdefault(key, []).append(numbers)
    params = pd.DataFrame({key: pd.concat(part) for key, part in parts.items()}, trials.index)
    scores = trials.value.to_numpy(float, na_value=np.nan)
    study = PastStudy(name, params, scores, "value", direction.lower(), declared)
    study.keep_final(trials.state.map({state: why_not_final(state) for state in set(trials.state)}))
    return study


def _cell(choice: Any) -> Any:
    if isinstance(choice, np.generic):
        choice = choice.item()
    if type(choice) in (str, int) or (type(choice) is float and math.isfinite(choice)):
        return choice
    return Constant(_as_tuples(choice))


def _as_tuples(choice: Any) -> Any:
    """A storage keeps a tuple as a list, so both are read as tuples."""
    return tuple(map(_as_tuples, choice)) if type(choice) in (list, tuple) else choice
