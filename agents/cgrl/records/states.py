"""Which rows of a table hold a final score."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from cgrl.records.cells import is_blank, rough_numbers
from cgrl.records.headings import find_heading
from cgrl.records.past_study import why_not_final
from cgrl_env.errors import InputError
from cgrl_env.space.matching import name_key

_STATE = r"((run|trial|job)_)?(state|status)"
_FINAL = (
    r"(\w+\.)?(completed?|finished|done|success(ful)?|succeeded|ok|terminated|passed|feasible"
    r"|converged)[.!]?"
)
_CONSTRAINTS = r"system_attrs_constraints(:.+)?"
_YES, _NO = {"true", "yes", "y", "1", "1.0"}, {"false", "no", "n", "0", "0.0"}
# A column of yes and no, the answer that rules a row out, and why.
_FLAGS = (
    ("pruned|stopped|early_?stopped|stopped_early|cancell?ed|interrupted", _YES, "stopped early"),
    ("failed|crashed|diverged|oom|timed_out", _YES, "failed"),
    ("infeasible|(constraints?_)?violated", _YES, "infeasible"),
    ("feasible|constraints?_(met|ok|satisfied)", _NO, "infeasible"),
    ("completed?|finished|succeeded|success|done", _NO, "unfinished"),
)
_LENGTH = r"epoch|iter|step|round"


def state_columns(sheet: pd.DataFrame) -> list[str]:
    """Those that say how a run ended, and so are no parameters."""
    return [c for c in sheet if re.fullmatch(_STATE, name_key(c)) or _flag(sheet[c])]


def reasons_to_leave_out(sheet: pd.DataFrame, parameters: Collection[str]) -> pd.Series:
    """For each row, why its score isn't final. Empty if it is."""
    reasons = pd.Series("", sheet.index)
    for heading in sheet.columns.difference(list(parameters), sort=False):
        column, key = sheet[heading], name_key(heading)
        if re.fullmatch(_STATE, key):
            reasons = reasons.where(reasons != "", _read_states(column))
        # Ray leaves `done` false on a trial that ran to its end.
        elif (flag := _flag(column)) and not find_heading("training_iteration", sheet):
            reasons[(reasons == "") & column.str.lower().isin(flag[0])] = flag[1]
        elif re.fullmatch(_CONSTRAINTS, key):
            reasons[(reasons == "") & column.map(_breaks_constraint)] = "infeasible"
    if (sizes := find_heading("n_resources", sheet)) and sizes not in parameters:
        # Of a halving search, only the first round scores all candidates on equal terms.
        reasons[(reasons == "") & (sheet[sizes] != sheet[sizes].mode()[0])] = "from a later round"
    if (counter := find_heading("training_iteration", sheet)) and counter not in parameters:
        iterations = rough_numbers(sheet[counter])
        short = iterations < _planned(iterations, sheet)
        reasons[(reasons == "") & short] = (
            f"stopped early (delete the column {counter} if they ended by themselves)"
        )
    return reasons


def _flag(column: pd.Series) -> tuple[set[str], str] | None:
    key = name_key(str(column.name))
    for names, answers, reason in _FLAGS:
        if re.fullmatch(rf"(user_attrs_|metrics\.|tags\.|summary\.)?((is|was)_)?({names})\??", key):
            answered = column[~is_blank(column)].str.lower().isin(_YES | _NO).all()
            return (answers, reason) if answered else None
    return None


def _read_states(column: pd.Series) -> pd.Series:
    words = column[~is_blank(column)].unique()
    reasons = {word: why_not_final(word) for word in words}
    for word in words:
        if not (reasons[word] or re.fullmatch(_FINAL, word, re.IGNORECASE) or len(words) == 1):
            raise InputError(
                f"row {(column == word).idxmax()} has {word!r} under {column.name!r}, which "
                "doesn't say if its score is final. Write finished, failed or stopped there, or "
                "list the column with --parameters if it is one."
            )
    return column.map(reasons).fillna("")


def _breaks_constraint(cell: str) -> bool:
    """Optuna writes one number or a list of them, and each is feasible at 0 or below."""
    values = rough_numbers(pd.Series(re.split(r",\s|;", cell.strip("[](),")), dtype=str))
    return bool((values > 0).any())


def _planned(iterations: pd.Series, sheet: pd.DataFrame) -> pd.Series | float:
    """How long each trial was to run: as long as the longest, unless a parameter sets it."""
    for heading in sheet:
        if name_key(heading).startswith("config/"):
            lengths = rough_numbers(sheet[heading])
            reached = iterations[iterations == lengths].nunique()
            needed = 1 if re.search(_LENGTH, name_key(heading)) else 2
            if reached >= needed and not (iterations > lengths).any():
                return np.minimum(lengths, iterations.max())
    return float(iterations.max())
