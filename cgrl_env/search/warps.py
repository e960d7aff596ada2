"""Losses on a scale that no change of unit or offset affects. Lower is better."""

import numpy as np

from cgrl_env.jit import Floats
from cgrl_env.search.goal import Ranking


def loss_targets(ranking: Ranking) -> Floats:
    """Standardised losses. Failures and outliers are cut off at twice the upper quartile's gap."""
    losses = ranking.losses / 4  # so that nothing below overflows
    gaps = losses - losses[ranking.order[0]]
    worse = gaps[ranking.order]
    worse = worse[worse.searchsorted(0, "right") :]
    quartile = worse[(len(worse) - 1) * 3 // 4] if len(worse) else 1.0
    targets = np.minimum(gaps, 2 * quartile) / quartile
    targets -= targets.sum() / len(targets)
    targets /= np.sqrt(targets @ targets / len(targets)) or 1.0
    # Rounding removes what a change of unit leaves in the last digits.
    return targets.astype(np.float32).astype(float)


TARGETS = {"loss": loss_targets, "rank": lambda ranking: ranking.ranks}
