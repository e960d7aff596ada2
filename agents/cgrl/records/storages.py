"""Reading Optuna's studies: from a database, a journal file, or the objects themselves."""

import json
import math
import re
import shlex
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
import pandas as pd
import sqlalchemy
from optuna.distributions import BaseDistribution, CategoricalDistribution, json_to_distribution
from optuna.storages.journal import JournalFileBackend, JournalStorage

from cgrl.records.headings import find_heading
from cgrl.records.past_study import Constant, PastStudy, Skipped, why_not_final
from cgrl.running.storage import database_errors, engine_options, parse_url
from cgrl.running.stored_studies import read_only
from cgrl.spaces import from_distribution
from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Parameter
from cgrl_env.tasks.recorded.records import MAX_STUDIES
from cgrl_env.urls import hide_passwords

Found = Iterator[PastStudy | Skipped]

# Optuna's storage class writes to a database that it opens, and builds an object for each value.
_STUDIES = (
    "SELECT study_id, study_name, direction FROM studies JOIN study_directions USING (study_id) "
    "ORDER BY objective"
)
_NAMES = (
    "SELECT value_json FROM study_system_attributes attributes "
    "WHERE study_id = :id AND attributes.key = 'study:metric_names'"
)
_OF_STUDY = "USING (trial_id) WHERE study_id = :id"
_TRIALS = (
    "SELECT trials.trial_id, state, value FROM trials LEFT JOIN trial_values "
    "ON trials.trial_id = trial_values.trial_id AND objective = :objective WHERE study_id = :id"
)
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


class Wanted(NamedTuple):
    studies: Collection[str]
    """Empty for all."""
    score: str | None
    """Of a study with several objectives."""


class _Objective(NamedTuple):
    place: int
    name: str
    direction: str
    unchosen: str = ""


def read_database(url: str, wanted: Wanted) -> Found:
    address = parse_url(url)
    readable = read_only(address)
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
            _require_few(hide_passwords(url), len(wanted.studies) or studies.study_id.nunique())
            for (id_, name), rows in studies.groupby(["study_id", "study_name"]):
                stored = [json.loads(text) for text in query(_NAMES, id=int(id_)).value_json]
                objective = _choose(name, list(rows.direction), stored[0] if stored else (), wanted)
                if isinstance(objective, Skipped):
                    yield objective
                    continue
                trials = query(_TRIALS, id=int(id_), objective=objective.place)
                trials = trials.set_index("trial_id").sort_index()
                for trial_id, values in query(_CONSTRAINTS, id=int(id_)).to_numpy():
                    if _breaks(np.ravel(json.loads(values) or [])):
                        trials.loc[trial_id, "state"] = "infeasible"
                cells = query(_PARAMS, id=int(id_))
                columns = [
                    (key, _distribution(text), group.set_index("trial_id").param_value)
                    for (key, text), group in cells.groupby(["param_name", "distribution_json"])
                ]
                yield _past_study(name, objective, trials, columns)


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


def read_journal(path: Path, wanted: Wanted) -> Found:
    # Opening a journal replays all of it, so its studies are counted first.
    with path.open("rb") as file:
        changes = [match for line in file if (match := _STUDY_CHANGE.match(line))]
    created = {match[2] for match in changes if match[1] == b"0"}
    deleted = sum(match[1] == b"1" for match in changes)
    _require_few(path, len(wanted.studies) or len(created) - deleted)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of list choices
            storage = JournalStorage(JournalFileBackend(str(path)))
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise InputError(f"{path} is damaged, or isn't an Optuna journal ({error!r}).") from None
    for name in optuna.get_all_study_names(storage):
        yield from read_study(optuna.load_study(study_name=name, storage=storage), wanted)


def read_study(study: optuna.Study, wanted: Wanted) -> Found:
    directions = [direction.name for direction in study.directions]
    objective = _choose(study.study_name, directions, study.metric_names or (), wanted)
    if isinstance(objective, Skipped):
        yield objective
        return
    rows, cells = [], dict[tuple[str, object], tuple[BaseDistribution, dict[int, float]]]()
    for row, trial in enumerate(study.get_trials(deepcopy=False)):
        state = "infeasible" if _breaks(trial.constraints.values()) else trial.state.name
        rows.append((state, trial.values[objective.place] if trial.values else None))
        for name, distribution in trial.distributions.items():
            number = distribution.to_internal_repr(trial.params[name])
            # Choices may be lists or dicts, which can't be hashed.
            key: object = distribution
            if isinstance(distribution, CategoricalDistribution):
                key = repr(distribution.choices)
            cells.setdefault((name, key), (distribution, {}))[1][row] = number
    trials = pd.DataFrame(rows, columns=["state", "value"])
    columns = [(name, kind, pd.Series(numbers)) for (name, _), (kind, numbers) in cells.items()]
    yield _past_study(study.study_name, objective, trials, columns)


def _choose(
    study: str, directions: Sequence[str], names: Sequence[str], wanted: Wanted
) -> _Objective | Skipped:
    if wanted.studies and study not in wanted.studies:
        return Skipped(study, "")
    if len(directions) == 1:
        return _Objective(0, names[0] if names else "value", directions[0])
    numbered = [f"values_{place}" for place in range(len(directions))]  # as in Optuna's tables
    names = names or numbered
    problem = f"it has {len(names)} objectives: choose {' or '.join(names)} with --score"
    if wanted.score is None:
        return _Objective(0, names[0], directions[0], problem)
    for spellings in (names, numbered, [f"values_{name}" for name in names]):
        if found := find_heading(wanted.score, spellings):
            place = spellings.index(found)
            return _Objective(place, names[place], directions[place])
    return Skipped(study, f"{problem}, not {wanted.score}")


def _breaks(constraints: Iterable[float]) -> bool:
    return not all(value <= 0 for value in constraints)


def _past_study(
    name: str,
    objective: _Objective,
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
    study = PastStudy(name, params, scores, objective.name, objective.direction.lower(), declared)
    study.unchosen = objective.unchosen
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
