"""Whether the values in a table were searched on a logarithmic scale."""

import math

import numpy as np

from cgrl_env.jit import Floats

_LOG_RATIO = 10.0
_GRID_VALUES = 15  # up to this many different values are read as a list that someone wrote
_MAX_VALUES = 300
_CENTERS = np.linspace(0, 1, 41)[:, None, None]
_WIDTHS = np.array([0.02, 0.04, 0.08])[:, None]
_EDGE_WIDTHS = np.array([0.03, 0.06, 0.1, 0.15])[:, None]
_EDGE_SHAPE = 0.75  # of the Weibull distribution that TPE's trials follow at a range's end
_EXPLORED = (0.15, 0.3, 0.5)  # shares of the trials that were spread evenly
# In log-likelihood:
_CROWD_PENALTY = 3.0  # for a crowd's three free parameters
_CLEAR_LEAD = 2.0


def looks_logarithmic(values: Floats, opening: Floats) -> bool:
    """For positive values, with their repeats.

    `opening` has those of a tuner's first trials, if they are known. It spreads them evenly on the
    true scale, wherever it crowds the later ones.
    """
    distinct = np.unique(values)
    low, high = distinct[0], distinct[-1]
    if high < _LOG_RATIO * low or len(distinct) < 3:
        return False
    # Whether far more lie below the ends' geometric mean than a linear scale would put there.
    middle = math.sqrt(low) * math.sqrt(high)
    if_linear = (middle - low) / (high - low)
    crowded = bool((distinct[1:-1] <= middle * 1.001).mean() > math.sqrt(if_linear * 0.5))
    if len(distinct) <= _GRID_VALUES:
        return crowded
    lead = np.log((high - low) / (opening * math.log(high / low))).sum()
    if abs(lead) > _CLEAR_LEAD:
        return bool(lead > 0)
    if (distinct % 1 == 0).all():  # each whole number stands for the interval around it
        distinct = np.sort(values) + np.random.default_rng(0).uniform(-0.5, 0.5, len(values))
    sample = np.quantile(distinct, np.linspace(0, 1, min(len(distinct), _MAX_VALUES)))
    on_log_scale = _log_likelihood(np.log(sample), at_edge=False) - np.log(sample).sum()
    lead = on_log_scale - _log_likelihood(sample, at_edge=True)
    return bool(lead > (0 if crowded else 3 * _CLEAR_LEAD))


def _log_likelihood(values: Floats, at_edge: bool) -> float:
    """Of the best account of `values` as a search on their scale: spread, and maybe a crowd.

    Without a crowd `at_edge`, a tuner that closes in on zero makes a linear range look logarithmic.
    """
    span = np.ptp(values)
    units = (values - values.min()) / span
    inside = np.arctan((1 - _CENTERS) / _WIDTHS) + np.arctan(_CENTERS / _WIDTHS)
    cauchy = 1 / ((1 + ((units - _CENTERS) / _WIDTHS) ** 2) * _WIDTHS * inside)
    crowds = cauchy.reshape(-1, len(units))
    if at_edge:
        # The least value lies a little inside the range, whose own end is unknown.
        scaled = (units + np.unique(units)[1]) / _EDGE_WIDTHS
        power = scaled**_EDGE_SHAPE
        crowds = np.vstack([crowds, _EDGE_SHAPE * power * np.exp(-power) / scaled / _EDGE_WIDTHS])
    gain = max(np.log(even + (1 - even) * crowds).sum(axis=1).max() for even in _EXPLORED)
    return float(max(gain - _CROWD_PENALTY, 0) - len(values) * math.log(span))
