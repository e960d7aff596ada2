"""Reading past runs from any mix of sources."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import optuna

from cgrl.records import merging
from cgrl.records.mixed import split_as_in
from cgrl.records.past_study import PastStudy, Skipped
from cgrl.records.storages import Wanted, read_database, read_journal, read_study
from cgrl.records.summary import summarise
from cgrl.records.tables import PerTable, TableOptions, for_file, read_table
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_known
from cgrl_env.files import as_path
from cgrl_env.space import Space
from cgrl_env.space.matching import name_key
from cgrl_env.tasks.recorded.records import MAX_STUDIES, MAX_VALUES, Records, Study
from cgrl_env.urls import hide_passwords

Source = str | os.PathLike[str] | optuna.Study


def read_runs(
    *sources: Source,
    studies: Collection[str] = (),
    score: PerTable = None,
    direction: PerTable = None,
    parameters: Sequence[str] = (),
    study_column: str | None = None,
    space: Any = None,
    encoding: PerTable = None,
) -> Records:
    """Past studies on one space. The sources are only read.

    Args:
        sources: Optuna studies, storage URLs, and SQLite, journal, CSV and .xlsx files.
        studies: the studies to take from the storages. By default all.
        score: a table's score column, where its layout doesn't tell, and the objective to take
            from a study that has several. A dict gives one by file.
        direction: "minimize" or "maximize", for tables that don't tell. A dict gives one by file.
        parameters: a table's parameter columns. Needed where the table leaves a doubt.
        study_column: a column that splits a table into studies.
        space: in any form that `Optimizer` takes. By default it is inferred.
        encoding: a CSV file's, such as "cp1252", if it is misjudged. A dict gives one by file.
    """
    studies, parameters = ([n] if isinstance(n, str) else list(n) for n in (studies, parameters))
    files = [as_path(s) for s in sources if not isinstance(s, optuna.Study)]
    known = ["*", *map(str, files), *(file.name for file in files)]
    for option in (score, direction, encoding):
        for key in option if isinstance(option, Mapping) else ():
            require_known("file", str(as_path(key)), known)
    options = TableOptions(score, direction, parameters, study_column, encoding)
    found, size = [], 0
    for source in sources:
        for study in _read(source, studies, options):
            found.append(study)
            size += study.params.size if isinstance(study, PastStudy) else 0
            if size > MAX_VALUES:
                raise InputError(f"The trials hold over {MAX_VALUES:,} values, which is the limit.")
    _require_used(studies, options, found)
    return _merge(_without_guesses(found), None if space is None else as_space(space))


def _read(
    source: Source, studies: Collection[str], options: TableOptions
) -> Iterable[PastStudy | Skipped]:
    file = as_path("*" if isinstance(source, optuna.Study) else source)
    wanted = Wanted(studies, for_file(options.score, file))
    if isinstance(source, optuna.Study):
        return read_study(source, wanted)
    if "://" in str(source):
        return read_database(str(source), wanted)
    path = as_path(source)
    if not path.is_file():
        raise InputError(f"There is no file at {hide_passwords(str(path))}.")
    with path.open("rb") as content:
        start = content.read(16)
    if start == b"SQLite format 3\0":
        return read_database(str(path), wanted)
    return read_journal(path, wanted) if b'"op_code"' in start else read_table(path, options)


def _require_used(
    studies: Collection[str], options: TableOptions, found: Sequence[PastStudy | Skipped]
) -> None:
    """One source may lack what an option names. If all do, it is a typo."""
    for name in studies:
        require_known("study", name, [study.name for study in found])
    tables = [study for study in found if isinstance(study, PastStudy)]
    columns = {name_key(name) for study in tables for name in study.headings}
    for name in options.parameters if tables else ():
        require_known("parameter column", name_key(name), columns)
    if tables and options.study_column and name_key(options.study_column) not in columns:
        raise InputError(f"No table has the column {options.study_column!r}.")


def _without_guesses(found: list[PastStudy | Skipped]) -> list[PastStudy | Skipped]:
    """A first objective that nobody chose may not be what the other studies measure."""
    past = [study for study in found if isinstance(study, PastStudy)]
    if all(study.unchosen or study.problem for study in past):
        for study in past:
            study.notes += [study.unchosen] if study.unchosen and not study.problem else []
        return found
    return [
        Skipped(s.name, s.unchosen) if isinstance(s, PastStudy) and s.unchosen else s for s in found
    ]


def _merge(found: Sequence[PastStudy | Skipped], space: Space | None) -> Records:
    skipped = [study for study in found if isinstance(study, Skipped)]
    past = _usable([study for study in found if isinstance(study, PastStudy)], skipped)
    if len(past) > MAX_STUDIES:
        raise InputError(f"There are {len(past):,} studies, over the {MAX_STUDIES:,} allowed.")
    taken: Counter[str] = Counter()
    for study in past:
        study.name = hide_passwords(study.name)
        while taken[study.name]:
            taken[study.name] += 1
            study.name = f"{study.name} ({taken[study.name]})"
        taken[study.name] = 1
    merging.unify_names(past, space)
    if space:
        split_as_in(space, past)
        merging.fill_blanks(space, past)
    merging.require_related(past, space)
    space = space or merging.infer_space(past)
    arrays = {study.name: merging.as_arrays(study, space) for study in past}
    past = _usable(past, skipped)
    # A copy in training would tell the answers of a study that is held out.
    originals: dict[bytes, str] = {}
    for study in past:
        original = originals.setdefault(_signature(arrays[study.name]), study.name)
        if original != study.name:
            skipped.append(Skipped(study.name, f"it repeats {original}"))
    past = [study for study in past if study.name in originals.values()]
    return Records(space, [arrays[study.name] for study in past], summarise(past, skipped, space))


def _usable(studies: Sequence[PastStudy], skipped: list[Skipped]) -> list[PastStudy]:
    """The others are added to `skipped`."""
    skipped += [Skipped(study.name, study.problem) for study in studies if study.problem]
    if usable := [study for study in studies if not study.problem]:
        return usable
    reasons = "".join(f" {name}: {reason}." for name, reason in skipped[:10] if reason)
    raise InputError(hide_passwords(f"There is no study to learn from.{reasons}"))


def _signature(study: Study) -> bytes:
    """The same for a study and for its export, whose last digits may differ."""
    return np.column_stack([np.nan_to_num(study.numbers), study.losses]).astype("f4").tobytes()
