"""Turning a table's text into numbers and choices, with either decimal mark."""

import numpy as np
import pandas as pd

from cgrl.records.past_study import NONE, Constant
from cgrl_env.errors import InputError

_BLANKS = {"", "-", "--", "nan", "na", "n/a", "#n/a", "<na>", "null", "#num!", "#div/0!", "#value!"}
_WORDS = {"true": Constant(True), "false": Constant(False), "none": NONE}
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '"


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    return rf"[-+\u2212]?(?:{digits}(?:[eE][-+]?\d+)?\s?%?|(?i:inf(?:inity)?))"


def read_cells(texts: pd.DataFrame) -> pd.DataFrame:
    """Each cell as a float, a `Constant` or text. A blank is NaN.

    A column's own cells say which decimal mark it has, or else the other columns do.
    """
    distinct = {name: pd.Series(texts[name].unique(), dtype=object) for name in texts}
    fits = {
        name: {mark: cells.str.fullmatch(_number_pattern(mark)) for mark in _OTHER_MARK}
        for name, cells in distinct.items()
    }
    shown = {
        name: {mark for mark, other in _OTHER_MARK.items() if (fit[mark] & ~fit[other]).any()}
        for name, fit in fits.items()
    }
    marked = {
        name: cells[(fits[name]["."] | fits[name][","]) & cells.str.contains("[.,]")]
        for name, cells in distinct.items()
    }
    if {"."} in shown.values():  # then 64,32 is a list of sizes
        lists = [n for n in texts if marked[n].str.fullmatch(r"[1-9]\d*,[1-9]\d*").all()]
        shown |= {name: {"."} for name in lists if shown[name] == {","}}
    columns = {}
    for name, cells in distinct.items():
        marks = shown[name] or set().union(*shown.values())
        # With nothing against it, 1.125 is what a program would mean by it.
        if len(marks) > 1 or (not marks and marked[name].str.contains(",").any()):
            _refuse_doubt(texts[name], marked[name], mixed=len(shown[name]) > 1)
        mark = "," if marks == {","} else "."
        values = _values(cells, mark, fits[name][mark])
        columns[name] = values[pd.Index(cells).get_indexer(texts[name])]
    return pd.DataFrame(columns, texts.index)


def _refuse_doubt(column: pd.Series, doubtful: pd.Series, mixed: bool) -> None:
    if len(doubtful):
        cell = doubtful[doubtful.str.contains(",").idxmax()]
        cause = "the column has both decimal marks" if mixed else "it can be read in two ways"
        raise InputError(
            f"row {(column == cell).idxmax()} has {cell!r} under {column.name!r}, and {cause}. "
            "Save the file with one decimal mark, and no thousands separators."
        )


def _values(cells: pd.Series, mark: str, numeric: pd.Series) -> np.ndarray:
    plain = str.maketrans(f"{mark}\u2212", ".-", f"{_OTHER_MARK[mark]}{_SPACES}%")

    def value(cell: str, is_number: bool) -> object:
        if is_number:
            return float(cell.translate(plain)) / (100 if cell.endswith("%") else 1)
        return np.nan if cell.lower() in _BLANKS else _WORDS.get(cell.lower(), cell)

    values = list(map(value, cells.tolist(), numeric.tolist(), strict=True))
    return np.array(values, float if all(type(item) is float for item in values) else object)
