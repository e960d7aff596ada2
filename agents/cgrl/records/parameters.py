"""One parameter for what several studies declare of it, or else for the values that they show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cgrl.records.past_study import Constant
from cgrl.records.scales import looks_logarithmic
from cgrl_env.jit import Floats
from cgrl_env.space import Choice, Float, Int, Parameter
from cgrl_env.space.matching import value_key
from cgrl_env.space.parameters import MAX_INTEGER
from cgrl_env.urls import hide_passwords

MAX_CHOICES = 200
_FEW_LISTED = 20  # numbers that a study declares as choices stay choices, up to this many
_FEW_BESIDE_WORDS = 8


def merge_parameter(
    declared: Sequence[Parameter], shown: Sequence[Any], opening: Floats
) -> Parameter:
    """`shown` has an array of values for each study that declares nothing.

    Where `needs_range` holds, words are left out: `mixed.py` gives them a parameter of their own.
    """
    numbers, words = numbers_and_words(declared, shown)
    if needs_range(declared, numbers) or not (words or declared):
        return _numeric([p for p in declared if not isinstance(p, Choice)], numbers, opening)
    distinct = np.unique(numbers).tolist()
    whole = [int(number) if number.is_integer() else number for number in distinct]
    return Choice(whole + [_plain(word) for word in words])


def numbers_and_words(
    declared: Sequence[Parameter], shown: Sequence[Any]
) -> tuple[Floats, list[Any]]:
    """The numbers with their repeats, and each other value once."""
    listed = [value for p in declared if isinstance(p, Choice) for value in p.options]
    mixed = [value for array in shown if array.dtype != float for value in pd.unique(array)]
    values = {value_key(value): value for value in (*mixed, *listed)}
    plain = [array[np.isfinite(array)] for array in shown if array.dtype == float]
    numbers = np.concatenate([*plain, [key for key in values if isinstance(key, float)]])
    return numbers, [values[key] for key in sorted(k for k in values if isinstance(k, str))]


def needs_range(declared: Sequence[Parameter], numbers: Floats) -> bool:
    """Whether the numbers can't be a few more choices."""
    few = _FEW_LISTED if declared else _FEW_BESIDE_WORDS
    return len(np.unique(numbers)) > few or not all(isinstance(p, Choice) for p in declared)


def _plain(word: Any) -> Any:
    hidden = hide_passwords(str(word))
    if hidden != str(word):
        return hidden
    return word.value if isinstance(word, Constant) else word


def _numeric(ranges: Sequence[Float | Int], numbers: Floats, opening: Floats) -> Float | Int:
    if ranges and not len(numbers) and all(other == ranges[0] for other in ranges):
        return ranges[0]
    ends = np.append(numbers, [(declared.low, declared.high) for declared in ranges])
    low, high = float(ends.min()), float(ends.max())
    logs = sum(declared.log for declared in ranges)
    log = low > 0 and (2 * logs >= len(ranges) if ranges else looks_logarithmic(numbers, opening))
    whole = all(isinstance(declared, Int) for declared in ranges) and (ends % 1 == 0).all()
    if whole and max(-low, high) <= MAX_INTEGER:
        return Int(int(low), int(high), log=log)
    return Float(low, high, log=log)
