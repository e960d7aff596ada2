"""Reading trials from a table: Optuna's, scikit-learn's, Ray Tune's, or any other."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cgrl.records.cells import read_cells
from cgrl.records.past_study import NONE, PastStudy
from cgrl.records.sheets import read_sheet
from cgrl.transfer import name_key
from cgrl_env.errors import InputError, require_known, unknown

DIRECTIONS = ("minimize", "maximize")
PerTable = str | Mapping[str, str] | None
"""One value for all tables, or values by the name of a file. The key "*" is for the others."""

_PARAMETER = re.compile(r"(params?[_ ]|config/|(?:params|config)\.)(?=.)", re.IGNORECASE)
# Matched against a heading in lower case, with underscores for its spaces.
_BOOKKEEPING = re.compile(
    r"index|id|number|trial|run|(trial|run)_(id|name|number)|unnamed.*|state|status|done"
    r"|date.*|time|timestamp|duration|pid|hostname|node_ip|logdir|experiment_(id|tag)"
    r"|time_(this_iter_s|total_s|since_restore)|training_iteration|iterations_since_restore"
    r"|checkpoint_dir_name|should_checkpoint|notes?|remarks?|comments?"
)
_METRIC = re.compile(
    r"(^|[_/.(])(loss|acc|accuracy|auc|f1|score|error|r?mse|mae|r2|precision|recall|(run)?time"
    r"|seconds)($|[_/.)])"
)


@dataclass(frozen=True)
class TableOptions:
    score: PerTable = None
    direction: PerTable = None
    parameters: Sequence[str] = ()
    study_column: str | None = None


def read_table(path: Path, options: TableOptions) -> Iterator[PastStudy]:
    try:
        sheet = read_sheet(path)
        if options.study_column is None:
            yield _read_study(path.name, sheet, path, options)
            return
        column = _find(options.study_column, sheet.columns)
        for name, rows in sheet.groupby(column) if column else [("", sheet)]:
            title = f"{path.name}:{name}" if column else path.name
            yield _read_study(title, rows.drop(columns=column or []), path, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_study(name: str, sheet: pd.DataFrame, path: Path, options: TableOptions) -> PastStudy:
    score = _score_column(sheet, _for_table(options.score, path))
    names = _parameter_columns(sheet.drop(columns=score), options.parameters)
    cells = read_cells(sheet[[score, *names]])
    scores = cells[score].map(lambda cell: np.nan if cell == NONE else cell)
    column = _find("state", sheet) or _find("status", sheet)
    states = sheet[column] if column and column not in names else pd.Series("", sheet.index)
    params = cells[list(names)].rename(columns=names)
    if listed := _find("params", sheet):  # pandas writes None as a blank, and this shows which
        for key in params:
            is_none = sheet[listed].str.contains(f"'{key}': None", case=False, regex=False)
            if is_none.any():
                params[key] = params[key].astype(object).mask(is_none, NONE)
    # A line of totals or a note has no configuration, whatever it has under the score.
    rows = params.notna().any(axis=1) | (states != "")
    for row, cell in scores[rows].items():
        if not isinstance(cell, float):
            raise InputError(f"row {row} has {sheet[score][row]!r} under {score!r}: not a number.")
    direction = _direction(score, path, options.direction)
    study = PastStudy(name, params[rows], scores[rows].to_numpy(float), score, direction)
    if sizes := _find("n_resources", sheet):
        # Of a halving search, only the first round scores all candidates on equal terms.
        states = states.mask(sheet[sizes] != sheet[sizes].mode()[0], "from a later round")
    study.keep_complete(states[rows])
    return study


def _find(name: str, headings: Iterable[str]) -> str | None:
    alike = [heading for heading in headings if name_key(heading) == name_key(name)]
    return name if name in alike else next(iter(alike), None)


def _for_table(option: PerTable, path: Path) -> str | None:
    if not isinstance(option, Mapping):
        return option
    return next((option[key] for key in (str(path), path.name, "*") if key in option), None)


def _score_column(sheet: pd.DataFrame, named: str | None) -> str:
    """A name for all tables gives way to a table's own, where that table lacks the column."""
    if named and (found := _find(named, sheet)):
        return found
    others = [name for name in sheet if not _PARAMETER.match(name)]
    own = [name for name in others if re.fullmatch(r"values?(_.+)?|mean_test_.+", name_key(name))]
    if not own and any(name_key(name).startswith("config/") for name in sheet) and not named:
        own = [name for name in others if not _BOOKKEEPING.fullmatch(name_key(name))]
    if len(own) == 1 and len(others) < sheet.shape[1]:
        return own[0]
    if named:
        raise unknown("score column", named, others)
    listed = ", ".join(map(repr, (own or others)[:12]))
    raise InputError(f"name its score column with --score. It has {listed}.")


def _parameter_columns(sheet: pd.DataFrame, wanted: Sequence[str]) -> dict[str, str]:
    """Each parameter's name, by its column."""
    names = {name: name[mark.end() :] for name in sheet if (mark := _PARAMETER.match(name))}
    if wanted:
        known = {name: name for name in sheet} | names
        names = {column: name for column, name in known.items() if _find(name, wanted)}
    elif not names:
        names = {name: name for name in sheet if _may_be_parameter(sheet[name])}
    if not names:
        raise InputError("none of its columns is a parameter.")
    return names


def _may_be_parameter(column: pd.Series) -> bool:
    """Not if it is bookkeeping, another metric, or words of which none comes twice: run names."""
    heading, filled = name_key(str(column.name)), column[column != ""]
    if _BOOKKEEPING.fullmatch(heading):
        return False
    if filled.str.contains(r"[^\W\deE]").all():
        return not filled.is_unique
    return not _METRIC.search(heading)


def _direction(score: str, path: Path, option: PerTable) -> str:
    given = _for_table(option, path)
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
