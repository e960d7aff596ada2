"""Which columns of a table are parameters. Where the evidence is split, the user is asked."""

import re
import shlex
from enum import Enum, auto

import numpy as np
import pandas as pd

from cgrl.records.cells import is_blank, rough_numbers
from cgrl.records.headings import Hint, hint, is_bookkeeping
from cgrl.records.layouts import PLAIN, Layout
from cgrl_env.errors import InputError
from cgrl_env.space.matching import name_key

_ENOUGH_ROWS = 10  # for a pattern in a column's values to be no coincidence
_TWIN_CORRELATION = 0.9
_DATE_OR_TIME = r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?[./]\d\d?[./]\d{4}( .*)?|(.* )?\d+:\d\d:\d\d.*"
_SIZES = r"[\[(]?\d+([ ,x_-]+\d+)*,?[\])]?"
_MODEL_SIZE = r"params?_\(?([kmb]|count|total|num|size|millions?|trainable)\)?"
_LEARNING_RATE = r"(.+/)?(lr|learning_rate)([-/].+)?"


class Role(Enum):
    PARAMETER = auto()
    MEASUREMENT = auto()
    BOOKKEEPING = auto()
    DOUBTFUL = auto()
    UNKNOWN = auto()
    """Varied numbers under a heading that says nothing. Their place in the table decides."""


def find_parameters(sheet: pd.DataFrame, score: str, layout: Layout) -> dict[str, str]:
    """Each parameter's name, by its column."""
    marked = layout.marked(sheet.columns.drop(score))
    if marked and layout is not PLAIN:
        return marked
    marked = {c: name for c, name in marked.items() if not re.fullmatch(_MODEL_SIZE, name_key(c))}
    roles = {
        column: Role.MEASUREMENT if column == score else _role(sheet[column], layout)
        for column in sheet
        if column not in marked
    }
    _settle_by_place(roles, sheet, score, layout)
    sure = [column for column, role in roles.items() if role is Role.PARAMETER]
    doubtful = [column for column, role in roles.items() if role is Role.DOUBTFUL]
    if marked:  # then a setting without the mark casts doubt on what the mark means
        doubtful += [column for column in sure if sheet[column].nunique() > 1]
        sure = list(marked.values())
    if doubtful:
        others = f", such as these others: {shlex.join(sure)}" if sure else "."
        raise InputError(
            f"{', '.join(map(repr, doubtful))} may be set before a run, or measured in it. "
            f"List all the parameters with --parameters{others}"
        )
    return marked or {column: column for column in sure}


def _role(column: pd.Series, layout: Layout) -> Role:
    heading, filled = str(column.name), column[~is_blank(column)]
    distinct = pd.Series(filled.unique(), dtype=str)
    if is_bookkeeping(heading, layout):
        return Role.BOOKKEEPING
    if filled.empty:  # it may still tell `NA` from `null`
        return Role.PARAMETER if column[column != ""].nunique() > 1 else Role.BOOKKEEPING
    if distinct.str.fullmatch(_DATE_OR_TIME).all():
        return Role.BOOKKEEPING
    suggested, numbers = hint(heading, layout), rough_numbers(filled)
    named_as_result = suggested in (Hint.METRIC, Hint.MEASURED)
    if len(distinct) == 1 and len(filled) == len(column):  # it can differ in another table
        is_word = numbers.isna().all()
        return Role.MEASUREMENT if named_as_result and not is_word else Role.PARAMETER
    if numbers.isna().mean() > 0.5:
        return _role_of_text(column[column != ""], filled, suggested)
    # Settings come from a short list, or are drawn at random like any measurement.
    is_grid = 2 * len(distinct) <= len(filled) and len(distinct) <= 2 * _ENOUGH_ROWS
    is_whole = (numbers.dropna() % 1 == 0).all()
    match suggested:
        case Hint.SETTING:
            return Role.PARAMETER
        case Hint.METRIC if is_grid and is_whole and not layout.is_tracker:
            return Role.DOUBTFUL
        case Hint.METRIC if numbers.isin([4, 8, 16, 32, 64]).all():  # bits of precision
            return Role.DOUBTFUL
        case Hint.METRIC | Hint.MEASURED:
            return Role.MEASUREMENT
        case Hint.EITHER:
            return Role.DOUBTFUL
    counts_rows = len(filled) >= _ENOUGH_ROWS and (np.diff(np.sort(numbers)) == 1).all()
    return Role.DOUBTFUL if counts_rows else Role.PARAMETER if is_grid else Role.UNKNOWN


def _role_of_text(written: pd.Series, filled: pd.Series, suggested: Hint) -> Role:
    if suggested in (Hint.METRIC, Hint.MEASURED) and filled.str.match(r"[\d{]").all():
        return Role.MEASUREMENT  # such as 1m 20s, or a logged histogram
    is_switch = filled.str.lower().isin(["true", "false", "none", "auto"]).any()
    repeats = not filled.is_unique or written.str.lower().isin(["na", "null"]).sum() > 1
    if is_switch or repeats or filled.str.fullmatch(_SIZES).all():
        return Role.PARAMETER
    if len(filled) >= _ENOUGH_ROWS and filled.str.contains(r"\d").all():
        return Role.DOUBTFUL if suggested is Hint.SETTING else Role.BOOKKEEPING  # run names
    return Role.PARAMETER if suggested is Hint.SETTING else Role.DOUBTFUL


def _settle_by_place(
    roles: dict[str, Role], sheet: pd.DataFrame, score: str, layout: Layout
) -> None:
    """Settings stand together, so a column on the far side of a result may be one more result."""
    candidates = [c for c, role in roles.items() if role in (Role.PARAMETER, Role.UNKNOWN)]
    if layout.is_tracker:  # it logs the schedule's last rate too, after the one that was set
        rates = [column for column in roles if re.fullmatch(_LEARNING_RATE, name_key(column))]
        rates.sort(key=lambda column: "/" in column)
        for column in rates[1:]:
            if roles[rates[0]] is Role.PARAMETER and sheet[column].nunique() > 1:
                roles[column] = Role.MEASUREMENT if "/" in column else Role.DOUBTFUL
    before = list(roles.values())
    for place, column in enumerate(roles):
        if roles[column] is not Role.UNKNOWN:
            continue
        left = [role for role in before[:place] if role is not Role.BOOKKEEPING]
        if layout.is_tracker:
            apart = Role.MEASUREMENT in left or Role.PARAMETER not in before[place:]
        else:
            first = next((i for i, role in enumerate(left) if role is not Role.MEASUREMENT), place)
            apart = Role.MEASUREMENT in left[first:] and Role.PARAMETER not in before[place:]
        doubt = len(candidates) > 1 and (apart or _follows(sheet[column], sheet[score]))
        roles[column] = Role.DOUBTFUL if doubt else Role.PARAMETER


def _follows(column: pd.Series, score: pd.Series) -> bool:
    """Whether it ranks the runs nearly as the score does, like a second metric."""
    pairs = pd.concat([rough_numbers(column), rough_numbers(score)], axis=1)
    correlation = pairs.corr("spearman", min_periods=_ENOUGH_ROWS).to_numpy()[0, 1]
    return bool(abs(correlation) > _TWIN_CORRELATION)
