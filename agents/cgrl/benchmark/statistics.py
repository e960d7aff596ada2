"""Ranks, tests and intervals. Scores have a row for each instance, and lower is better."""

import math

import numpy as np
from scipy import stats

from cgrl_env.jit import Floats

_RESAMPLES = 1_000


def mean_ranks(scores: Floats) -> Floats:
    """Each column's mean rank within the rows. Ties share their ranks."""
    return stats.rankdata(scores, axis=1).mean(axis=0)


def critical_difference(methods: int, instances: int, alpha: float = 0.05) -> float:
    """The gap in mean rank that Nemenyi's test calls significant (Demšar, 2006)."""
    critical = stats.studentized_range.ppf(1 - alpha, methods, math.inf) / math.sqrt(2)
    return critical * math.sqrt(methods * (methods + 1) / (6 * instances))


def wilcoxon(first: Floats, second: Floats) -> float:
    """The two-sided p-value of the signed-rank test."""
    return float(stats.wilcoxon(first, second).pvalue) if (first != second).any() else 1.0


def holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def bootstrap_interval(regrets: Floats) -> Floats:
    """The 95% interval of the mean of (instances, seeds, steps), resampling each one's seeds."""
    instances, seeds, steps = regrets.shape
    rng = np.random.default_rng(0)
    counts = rng.multinomial(seeds, np.full(seeds, 1 / seeds), (_RESAMPLES, instances))
    means = counts.reshape(_RESAMPLES, -1) @ regrets.reshape(-1, steps) / (instances * seeds)
    return np.percentile(means, (2.5, 97.5), axis=0)


def median_interval(scores: Floats) -> Floats:
    """As `bootstrap_interval`, of the mean over instances of the median of (instances, seeds)."""
    picks = np.random.default_rng(0).integers(scores.shape[1], size=(_RESAMPLES, *scores.shape))
    medians = np.median(np.take_along_axis(scores[None], picks, axis=2), axis=2)
    return np.percentile(medians.mean(axis=1), (2.5, 97.5))
