"""One study as its source has it, before the studies are put on one space."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cgrl_env.jit import Floats
from cgrl_env.space import Parameter


@dataclass(frozen=True)
class Constant:
    """None, True or False in a table. pandas would take None for a blank, and True for 1."""

    value: bool | None

    def __str__(self) -> str:
        return str(self.value)


NONE = Constant(None)
FEWEST_TRIALS = 3
_NOT_FINAL = {
    "failed": "fail|error|crash|kill|abort|time.?out|oom",
    "pruned": "prune|stop|cancel|interrupt",
    "unfinished": "running|waiting|pending|queued|paused|unfinished|incomplete",
    "infeasible": "infeasible",
    "from a later round": "later round",
}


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

    def leave_out(self, rows: Any, reason: str) -> None:
        if rows.any():
            self.left_out[reason] += int(rows.sum())
            self.params, self.scores = self.params[~rows], self.scores[~rows]

    def keep_complete(self, states: pd.Series) -> None:
        """Leave out the trials whose state says that their score isn't a final one."""
        for reason, words in _NOT_FINAL.items():
            rows = states.isin([s for s in states.unique() if re.search(words, s, re.IGNORECASE)])
            self.leave_out(rows.to_numpy(), reason)
            states = states[~rows]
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
