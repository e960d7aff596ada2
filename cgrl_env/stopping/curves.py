"""The learning curves of many configurations on one problem."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats, Ints
from cgrl_env.stopping.rungs import LATEST, LOWEST, POSITION, RUNGS, Axis, climb
from cgrl_env.tasks.task import Scale


class Pool(NamedTuple):
    """Curves as an episode plays them: only the reports that reach a new rung, and the last."""

    reports: Floats
    """Shaped (curves, reports, columns)."""
    counts: Ints
    lows: Floats
    regrets: Floats
    """For each report: the regret of its lowest loss, and that of its latest, from 0 to 1."""
    training: float
    """The mean cost of a whole curve, in positions."""


class Curves:
    """`losses` has a row for each configuration and a column for each of `steps`.

    A curve that ends early is NaN from there on.
    """

    def __init__(self, steps: Sequence[float] | Floats | Ints, losses: Floats) -> None:
        self.steps, losses = np.array(steps, float), np.array(losses, float)
        if losses.ndim != 2 or self.steps.shape != losses.shape[1:]:
            raise InputError(f"Curves of {self.steps.size} steps can't be shaped {losses.shape}.")
        if len(self.steps) < 2 or self.steps[0] <= 0 or not (np.diff(self.steps) > 0).all():
            raise InputError("Curves need two or more steps, which are above 0 and rise.")
        is_alive = np.logical_and.accumulate(np.isfinite(losses), axis=1)
        self.losses = np.where(is_alive, losses, np.nan)[is_alive[:, 0]]
        if len(self.losses) < 2:
            raise InputError("A study needs two or more curves that start with a finite loss.")
        self.lengths = np.isfinite(self.losses).sum(axis=1)

    def __len__(self) -> int:
        return len(self.losses)

    @property
    def training(self) -> float:
        """The mean steps of a whole curve: the unit of cost."""
        return float(self.steps[self.lengths - 1].mean())

    @property
    def scale(self) -> Scale:
        """The best and the median of each curve's lowest loss."""
        return _scale(np.nanmin(self.losses, axis=1))

    def resampled(self, steps: Floats) -> Curves:
        """At other steps, by interpolation on a log scale."""
        old, new = np.log(self.steps), np.log(steps)
        return Curves(steps, np.array([np.interp(new, old, row) for row in self.losses]))

    @cached_property
    def pool(self) -> Pool:
        positions = Axis.of(self.steps).positions(self.steps)
        is_due = np.diff(RUNGS.searchsorted(positions, "right"), prepend=0) > 0
        reports = np.zeros((len(self), is_due.sum() + 1, 4))
        counts, lows = np.zeros(len(self), np.int64), np.zeros((len(self), len(RUNGS)))
        for row, losses in enumerate(self.losses):
            own, lows[row] = climb(positions, losses)
            kept = own[is_due[: len(own)] | (own[:, POSITION] == own[-1, POSITION])]
            counts[row], reports[row, : len(kept)] = len(kept), kept
        ends = reports[np.arange(len(self)), counts - 1]
        regrets = [_scale(ends[:, c]).regret(reports[..., c]) / 100 for c in (LOWEST, LATEST)]
        training = float(ends[:, POSITION].mean())
        return Pool(reports, counts, lows, np.stack(regrets, axis=2).clip(0, 1), training)


def _scale(losses: Floats) -> Scale:
    return Scale(float(losses.min()), float(np.median(losses)))
