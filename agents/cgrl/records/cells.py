"""Turning a table's text into numbers and choices, with either decimal mark."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cgrl.records.past_study import NONE, Constant
from cgrl_env.errors import InputError

_BLANKS = {"", "-", "--", "\u2013", "\u2014", "nan", "<na>", "#n/a", "#num!", "#div/0!", "#value!"}
_BLANKS_OR_CHOICES = {"na", "n/a", "null"}
_WORDS = {"true": Constant(True), "false": Constant(False), "none": NONE}
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER_AND_REMARK = r"(?:\D+ |[~<>\u2248])-?\d[\d.,eE-]*|-?\d[\d.,eE-]*(?: \D+|[?*])"
_SPACES = " '"


def _number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}]\d{{3}})+"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    return rf"[-+\u2212]?(?:{digits}(?:[eE][-+]?\d+)?\s?%?|(?i:inf(?:inity)?))"


def is_blank(texts: pd.Series) -> pd.Series:
    return texts.str.lower().isin(_BLANKS | _BLANKS_OR_CHOICES)


def rough_numbers(texts: pd.Series) -> pd.Series:
    """For telling what a column is, before its decimal mark is known. NaN for any other text."""
    numbers = pd.to_numeric(texts, errors="coerce").astype(float)
    others = texts[numbers.isna()].str.replace(r"[ '%]|[.,](?=.*[.,])", "", regex=True)
    others = others.str.replace(",", ".").str.replace("\u2212", "-")
    return numbers.fillna(pd.to_numeric(others, errors="coerce").astype(float))


def read_cells(texts: pd.DataFrame, score: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Each cell as a float, a `Constant` or text. A blank is NaN.

    A column's own cells say which decimal mark it has, or else the other columns do. With the cells
    comes each column's word, such as `NA`, that is a blank if a condition explains it and a choice
    otherwise.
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
    columns, blank_words = {}, {}
    for name, cells in distinct.items():
        marks = shown[name] or set().union(*shown.values())
        # With nothing against it, 1.125 is what a program would mean by it.
        if len(marks) > 1 or (not marks and marked[name].str.contains(",").any()):
            _refuse_doubt(texts[name], marked[name], mixed=len(shown[name]) > 1)
        mark = "," if marks == {","} else "."
        numeric = fits[name][mark]
        if name != score:
            # No range holds an infinity, so it stays a word.
            numeric = numeric & ~_are_sizes(texts[name], cells, mark)
            numeric &= ~cells.str.contains("inf", case=False)
            _refuse_remarks(texts[name], cells, numeric)
        _refuse_mixed_percent(texts[name], cells[numeric])
        words = _placeholders(cells, numeric) if name != score else {}
        if len(words) == 1:
            blank_words[name] = words.popitem()[1]
        values = _values(cells, mark, numeric, set(words))
        columns[name] = values[pd.Index(cells).get_indexer(texts[name])]
    return pd.DataFrame(columns, texts.index), blank_words


def _placeholders(cells: pd.Series, numeric: pd.Series) -> dict[str, Any]:
    """The choice that each of `NA`, `N/A` and `null` may be. Among numbers, `NA` alone is none."""
    lower = cells.str.lower()
    found = {cell.lower(): cell for cell in cells[lower.isin(_BLANKS_OR_CHOICES)]}
    if not found or not numeric.any() or not (numeric | is_blank(cells)).all():
        return found
    return {} if "null" not in found else found if len(found) > 1 else {"null": NONE}


def _are_sizes(column: pd.Series, cells: pd.Series, mark: str) -> pd.Series:
    """Which cells are lists such as `256 128`, though they could be numbers in groups of three."""
    separator = "[ ,]" if mark == "." else " "
    listed = cells.str.fullmatch(rf"\d+(?:{separator}+\d+)+")
    if not listed.any():
        return listed
    groups = [re.findall(r"\d+", cell) for cell in cells[listed]]
    if not cells[listed].str.fullmatch(_number_pattern(mark)).all():
        return listed
    for first, *rest in groups:
        is_power_of_two = int(first + "".join(rest)).bit_count() == 1
        if len(first) == 1 or is_power_of_two or any(group[0] == "0" for group in rest):
            return listed & False
    if all(int(size) % 8 == 0 or int(size) % 50 == 0 for sizes in groups for size in sizes):
        return listed
    if any(len(sizes[0]) < 3 for sizes in groups):
        return listed & False
    cell = cells[listed].iloc[0]
    raise InputError(
        f"{_place(column, cell)}, which may be one number or a list. Write a number with no "
        "thousands separators, and a list in brackets."
    )


def _refuse_mixed_percent(column: pd.Series, numbers: pd.Series) -> None:
    percent = numbers.str.endswith("%")
    if not percent.any():
        return
    bare = numbers[~percent & numbers.str.contains("[1-9]")]  # 0 is the same either way
    if len(bare):
        raise InputError(
            f"{_place(column, bare.iloc[0])}, beside {numbers[percent].iloc[0]!r}. Write the % "
            "sign on all of the column's numbers, or on none."
        )


def _refuse_remarks(column: pd.Series, cells: pd.Series, numeric: pd.Series) -> None:
    """Among numbers, `about 0.1` or `0.1 (default)` is no choice of its own."""
    remarks = cells[~numeric & cells.str.fullmatch(_NUMBER_AND_REMARK)]
    if len(remarks) and column.isin(cells[numeric]).mean() > 0.5:
        raise InputError(f"{_place(column, remarks.iloc[0])}. Leave only the number there.")


def _place(column: pd.Series, cell: str) -> str:
    return f"row {(column == cell).idxmax()} has {cell!r} under {column.name!r}"


def _refuse_doubt(column: pd.Series, doubtful: pd.Series, mixed: bool) -> None:
    if len(doubtful):
        cell = doubtful[doubtful.str.contains(",").idxmax()]
        cause = "the column has both decimal marks" if mixed else "it can be read in two ways"
        raise InputError(
            f"{_place(column, cell)}, and {cause}. "
            "Save the file with one decimal mark, and no thousands separators."
        )


def _values(cells: pd.Series, mark: str, numeric: pd.Series, words: set[str]) -> np.ndarray:
    blanks = _BLANKS | (_BLANKS_OR_CHOICES - words)
    plain = str.maketrans(f"{mark}\u2212", ".-", f"{_OTHER_MARK[mark]}{_SPACES}%")

    def value(cell: str, is_number: bool) -> object:
        if is_number:
            return float(cell.translate(plain)) / (100 if cell.endswith("%") else 1)
        return np.nan if cell.lower() in blanks else _WORDS.get(cell.lower(), cell)

    values = list(map(value, cells.tolist(), numeric.tolist(), strict=True))
    return np.array(values, float if all(type(item) is float for item in values) else object)
