"""Losses on a scale that no change of unit or offset affects. Lower is better."""

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search._x import X
from cgrl_env.search.history import History


def loss_targets(history: History) -> Floats:
    losses = history.losses / 2  # so that no difference overflows
    gaps = losses - losses[history.ranking[0]]
    worse = gaps[history.ranking]
    worse = worse[worse.searchsorted(0, "right") :]
    typical = worse[(len(worse) - 1) * 3 // 4] if len(worse) else 1.0
    targets = np.minimum(gaps, X.get("cap", 2) * typical) / typical
    if X.get("c", 3):
        targets = np.log(targets + X.get("c", 3))
    targets -= targets.sum() / len(targets)
    targets /= np.sqrt(targets @ targets / len(targets)) or 1.0
    return targets.astype(np.float32).astype(float)


TARGETS = {"loss": loss_targets, "rank": lambda history: history.ranks}
