"""One study as its source has it, before the studies are put on one space."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cgrl_env.jit import Floats
from cgrl_env.space import Choice, Parameter


@dataclass(frozen=True)
class Constant:
    """A choice that is no number or text.

    pandas would take None for a blank and True for 1, and can't hash a list or a dict.
    """

    value: Any = field(compare=False)
    label: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", str(Choice([self.value]).labels[0]))

    def __str__(self) -> str:
        return self.label


class Skipped(NamedTuple):
    name: str
    reason: str


NONE = Constant(None)
FEWEST_TRIALS = 3
_NOT_FINAL = {
    "failed": "fail|error|crash|kill|abort|timed?.?out|oom|diverge|unsuccess",
    "pruned": "prune|stop|early|cancel|interrupt|preempt",
    "unfinished": "running|waiting|pending|queued|scheduled|paused|unfinished|incomplete|progress",
    "infeasible": "infeasible|not.feasible|violat",
}


def why_not_final(state: str) -> str:
    """Empty unless `state` says that a trial's score isn't a final one."""
    return next((why for why, words in _NOT_FINAL.items() if re.search(words, state.lower())), "")


@dataclass
class PastStudy:
    name: str
    params: pd.DataFrame
    """A row for each trial, and a column for each parameter. A blank is NaN."""
    scores: Floats
    score_name: str
    direction: str
    declared: dict[str, list[Parameter]] = field(default_factory=dict)
    """Each parameter's distributions, where the source stores them."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many trials were left out, by reason."""
    blanks: dict[str, Any] = field(default_factory=dict)
    """The choice that a parameter's blanks stand for, where they are known to be no accidents."""
    opening: list[int] = field(default_factory=list)
    """The rows of the trials that the tuner drew at random, where a table shows their order."""
    headings: list[str] = field(default_factory=list)
    """The names by which a table's columns can be asked for."""
    notes: list[str] = field(default_factory=list)
    """How a table was read, for the summary."""
    stopped: pd.DataFrame = field(default_factory=pd.DataFrame)
    """As `params`, for the trials that were stopped early. Their scores aren't final."""
    unchosen: str = ""
    """What to tell the user, if it has several objectives and the first was taken unasked."""

    def leave_out(self, rows: Any, reason: str) -> None:
        if rows.any():
            self.left_out[reason] += int(rows.sum())
            self.params, self.scores = self.params[~rows], self.scores[~rows]

    def keep_final(self, reasons: pd.Series) -> None:
        """Leave out the trials that have a reason, and those with no score."""
        is_stopped = reasons[self.params.index].astype(str).str.startswith(("pruned", "stopped"))
        self.stopped = self.params[is_stopped.to_numpy()]
        for reason in set(reasons.unique()) - {""}:
            self.leave_out((reasons[self.params.index] == reason).to_numpy(), reason)
        self.leave_out(~np.isfinite(self.scores), "with no finite score")

    @property
    def left_out_note(self) -> str:
        reasons = ", ".join(f"{count:,} {why}" for why, count in sorted(self.left_out.items()))
        return f"; left out {reasons}" if reasons else ""

    @property
    def problem(self) -> str | None:
        """Why nothing can be learned from it, if that is so."""
        if len(self.scores) < FEWEST_TRIALS:
            usable = f"it has {len(self.scores)} usable trials of the {FEWEST_TRIALS} needed"
            return usable + self.left_out_note
        return "all its scores are equal" if self.scores.min() == self.scores.max() else None


def values_of(name: str, studies: Sequence[PastStudy]) -> tuple[list[Parameter], list[Any]]:
    """What the studies declare of a parameter, and the values of those that declare nothing."""
    having = [study for study in studies if name in study.params]
    declared = [parameter for study in having for parameter in study.declared.get(name, ())]
    return declared, [s.params[name].dropna().to_numpy() for s in having if not s.declared]
