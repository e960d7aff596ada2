"""One study as its source has it, before the studies are put on one space."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cgrl_env.jit import Floats, Mask
from cgrl_env.space import Parameter


class _NoneChoice:
    """Stands for the choice `None` in a table, where pandas would take None for a blank."""

    def __repr__(self) -> str:
        return "None"


NONE = _NoneChoice()
FEWEST_TRIALS = 3
_STATES = {"fail": "failed", "running": "unfinished", "waiting": "unfinished"}
_COMPLETE = {"complete", "completed", "finished", "terminated", "success", "succeeded", "ok", ""}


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

    def leave_out(self, rows: Mask, reason: str) -> None:
        if rows.any():
            self.left_out[reason] += int(rows.sum())
            self.params, self.scores = self.params[~rows], self.scores[~rows]

    def keep_complete(self, states: pd.Series) -> None:
        """Leave out the trials whose state says that their score isn't a final one."""
        states = states.str.lower().str.removeprefix("trialstate.").replace(_STATES)
        for state in set(states) - _COMPLETE:
            rows = (states == state).to_numpy()
            self.leave_out(rows, state)
            states = states[~rows]
        self.leave_out(~np.isfinite(self.scores), "with no finite score")

    @property
    def problem(self) -> str | None:
        """Why nothing can be learned from it, if that is so."""
        if len(self.scores) < FEWEST_TRIALS:
            return f"it has {len(self.scores)} usable trials, and {FEWEST_TRIALS} are needed"
        return "all its scores are equal" if self.scores.min() == self.scores.max() else None
