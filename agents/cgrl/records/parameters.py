"""One parameter for what several studies declare of it, or else for the values that they show."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cgrl.records.past_study import Constant
from cgrl.transfer import value_key
from cgrl.urls import hide_passwords
from cgrl_env.jit import Floats
from cgrl_env.space import Choice, Float, Int, Parameter
from cgrl_env.space.parameters import MAX_INTEGER

FEW_VALUES = 20
MAX_CHOICES = 200
_LOG_RATIO = 10.0


def merge_parameter(declared: Sequence[Parameter], shown: Sequence[Any]) -> Parameter:
    """`shown` has an array of values for each study that declares nothing."""
    ranges = [parameter for parameter in declared if not isinstance(parameter, Choice)]
    listed = [value for p in declared if isinstance(p, Choice) for value in p.options]
    mixed = [value for array in shown if array.dtype != float for value in array]
    values = {value_key(value): value for value in (*mixed, *listed)}
    plain = [array[np.isfinite(array)] for array in shown if array.dtype == float]
    numbers = np.unique(np.concatenate([*plain, [k for k in values if isinstance(k, float)]]))
    words = [values[key] for key in sorted(key for key in values if isinstance(key, str))]
    if ranges or len(numbers) > FEW_VALUES or not (words or listed):
        return _numeric(ranges, numbers)
    whole = [int(number) if number.is_integer() else number for number in numbers.tolist()]
    return Choice(whole + [_plain(word) for word in words])


def _plain(word: Any) -> Any:
    if isinstance(word, Constant):
        return word.value
    return hide_passwords(word) if isinstance(word, str) else word


def _numeric(ranges: Sequence[Float | Int], numbers: Floats) -> Float | Int:
    if ranges and not len(numbers) and all(other == ranges[0] for other in ranges):
        return ranges[0]
    ends = np.append(numbers, [(declared.low, declared.high) for declared in ranges])
    low, high = float(ends.min()), float(ends.max())
    logs = sum(declared.log for declared in ranges)
    log = low > 0 and (2 * logs >= len(ranges) if ranges else _looks_logarithmic(numbers))
    whole = all(isinstance(declared, Int) for declared in ranges) and (ends % 1 == 0).all()
    if whole and max(-low, high) <= MAX_INTEGER:
        return Int(int(low), int(high), log=log)
    return Float(low, high, log=log)


def _looks_logarithmic(distinct: Floats) -> bool:
    """Whether far more values lie below the ends' geometric mean than a linear scale puts there."""
    low, high = distinct[0], distinct[-1]
    if high < _LOG_RATIO * low or len(distinct) < 3:
        return False
    middle = math.sqrt(low) * math.sqrt(high)
    if_linear = (middle - low) / (high - low)
    return bool((distinct[1:-1] <= middle * 1.001).mean() > math.sqrt(if_linear * 0.5))
