"""Reading trials from a table: the export of a tuner or tracker, or any other."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cgrl.records.cells import read_cells, rough_numbers
from cgrl.records.headings import Hint, find_heading, hint, is_bookkeeping
from cgrl.records.layouts import PLAIN, SKLEARN, Layout, find_layout
from cgrl.records.nested import spread_dicts
from cgrl.records.past_study import NONE, PastStudy, Skipped
from cgrl.records.roles import find_parameters
from cgrl.records.sheets import NoRuns, Sheet, read_sheets
from cgrl.records.states import reasons_to_leave_out, state_columns
from cgrl_env.errors import InputError, require_known, unknown
from cgrl_env.files import as_path
from cgrl_env.search.goal import DIRECTIONS
from cgrl_env.space.matching import name_key

_STARTUP_TRIALS = 10  # which Optuna's samplers draw at random
PerTable = str | Mapping[str, str] | None
"""One value for all tables, or values by the name of a file. The key "*" is for the others."""


@dataclass(frozen=True)
class TableOptions:
    score: PerTable = None
    direction: PerTable = None
    parameters: Sequence[str] = ()
    study_column: str | None = None
    encoding: PerTable = None


def read_table(path: Path, options: TableOptions) -> list[PastStudy | Skipped]:
    """A workbook may have sheets of notes or charts beside those with runs."""
    found: list[PastStudy | Skipped] = []
    try:
        sheets = read_sheets(path, for_file(options.encoding, path))
        for sheet in sheets:
            name = f"{path.name}:{sheet.title}" if len(sheets) > 1 else path.name
            try:
                found += _read_studies(name, sheet, path, options)
            except NoRuns as error:
                if len(sheets) == 1:
                    raise
                found.append(Skipped(name, str(error).removesuffix(".")))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return found


def _read_studies(name: str, source: Sheet, path: Path, options: TableOptions) -> list[PastStudy]:
    sheet = spread_dicts(source.cells())
    layout = find_layout(sheet)
    score = _score_column(sheet, layout, for_file(options.score, path))
    split = find_heading(options.study_column, sheet) if options.study_column else None
    names = _parameter_columns(sheet.drop(columns=split or []), score, layout, options.parameters)
    cells, blank_words = read_cells(sheet[[score, *names]], score)
    params = cells[list(names)].rename(columns=names)
    # pandas writes None as a blank, and this shows which.
    if listed := find_heading("params", sheet):
        for key in params:
            is_none = sheet[listed].str.contains(f"'{key}': None", case=False, regex=False)
            if is_none.any():
                params[key] = params[key].astype(object).mask(is_none, NONE)
    # A limit such as `max_depth` is often None, for no limit.
    blanks = {n: NONE for n in params if layout.blank_is_none or "max_" in name_key(n)}
    blanks |= {names[column]: word for column, word in blank_words.items()}
    # A line of totals or a note has no configuration, whatever it has under the score.
    has_state = (sheet[state_columns(sheet)] != "").any(axis=1)
    is_run = params.notna().any(axis=1) | has_state
    if layout.blank_is_none:  # a run whose parameters are all None still has the tool's columns
        is_run |= (sheet.drop(columns=list(names)) != "").all(axis=1)
    sheet = sheet[is_run]
    direction = _direction(score, path, options.direction)
    notes = list(_notes(source, layout, [c for c in sheet if c not in (score, split, *names)]))
    studies = []
    for part, rows in sheet.groupby(split) if split else [("", sheet)]:
        reasons = reasons_to_leave_out(rows, names)
        scores = _scores(cells[score][rows.index].where(reasons == ""), rows[score])
        title = f"{name}:{part}" if split else name
        study = PastStudy(title, params.loc[rows.index], scores, score, direction)
        study.blanks, study.notes, study.headings = dict(blanks), notes, [*sheet, *params]
        if order := layout.order and find_heading(layout.order, rows):
            study.opening = list(rows.index[rough_numbers(rows[order]) < _STARTUP_TRIALS])
        study.keep_final(reasons)
        studies.append(study)
    return studies


def _scores(cells: pd.Series, texts: pd.Series) -> np.ndarray:
    cells = cells.map(lambda cell: np.nan if cell == NONE else cell)
    for row, cell in cells.items():
        if not isinstance(cell, float):
            raise InputError(f"row {row} has {texts[row]!r} under {texts.name!r}: not a number.")
    return cells.to_numpy(float)


def _notes(source: Sheet, layout: Layout, unused: Iterable[str]) -> Iterator[str]:
    if layout.tool:
        yield f"an export of {layout.tool}"
    if source.encoding:
        yield f"read as {source.encoding}, which --encoding can change"
    if layout is PLAIN or layout.is_tracker:
        others = [column for column in unused if not is_bookkeeping(column, layout)]
        if others:
            yield f"not taken as parameters: {', '.join(others)}"


def for_file(option: PerTable, path: Path) -> str | None:
    if not isinstance(option, Mapping):
        return option
    by_path = {as_path(key): value for key, value in option.items()}
    return by_path.get(path) or option.get(path.name) or option.get("*")


def _score_column(sheet: pd.DataFrame, layout: Layout, named: str | None) -> str:
    """A name for all tables gives way to a table's own, where that table lacks the column."""
    for prefix in ("", "metrics.", "summary.", "values_", "value_", "mean_test_") if named else ():
        if found := find_heading(f"{prefix}{named}", sheet):
            return found
    marked = layout.marked(sheet)
    others = [name for name in sheet if name not in marked and not is_bookkeeping(name, layout)]
    own = [name for name in others if marked and re.fullmatch(layout.score, name_key(name))]
    metrics = [name for name in others if re.fullmatch(layout.metric, name_key(name))]
    if len(only := own or ([] if named else metrics)) == 1:
        return only[0]
    likely = [name for name in others if hint(name, layout) in (Hint.METRIC, Hint.MEASURED)]
    # A fold's score, a deviation or a rank is never what was meant.
    offered = own if layout is SKLEARN else own or metrics or others
    listed = ", ".join(map(repr, sorted(offered, key=lambda name: name not in likely)[:12]))
    problem = unknown("score column", named, offered) if named else ""
    advice = f" It has {listed}." if listed else ""
    raise NoRuns(f"{problem or 'name its score column with --score.'}{advice}")


def _parameter_columns(
    sheet: pd.DataFrame, score: str, layout: Layout, wanted: Sequence[str]
) -> dict[str, str]:
    """Each parameter's name, by its column."""
    if wanted:
        marked = layout.marked(sheet.columns.drop(score))
        names = {column: name for column, name in marked.items() if find_heading(name, wanted)}
        for column in sheet.columns.drop([score, *names]):
            # A metric may have the name of a marked parameter.
            if find_heading(column, wanted) and not find_heading(column, names.values()):
                names[column] = column if layout is PLAIN else marked.get(column, column)
    else:
        states = [c for c in state_columns(sheet) if c != score]
        names = find_parameters(sheet.drop(columns=states), score, layout)
    if not names:
        raise NoRuns("none of its columns is a parameter. List them with --parameters.")
    return names


def _direction(score: str, path: Path, option: PerTable) -> str:
    given = for_file(option, path)
    if given is not None:
        require_known("direction", given, DIRECTIONS)
    if name_key(score).startswith("mean_test_"):  # every score of scikit-learn's is maximised
        if given == "minimize" and isinstance(option, Mapping) and option.get("*") != given:
            raise InputError(f"scikit-learn's {score!r} is always maximised, even if negative.")
        return "maximize"
    if given is None:
        raise InputError(
            f"nothing in it says whether {score!r} should be low or high. Give --direction "
            f"minimize or maximize, or for this file alone --direction {path.name}=minimize."
        )
    return given
