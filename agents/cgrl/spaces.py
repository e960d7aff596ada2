"""The ways in which users write a space."""

import numbers
import os
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Float, Int, Parameter, Space, read_configspace
from cgrl_env.space.parameters import reads_as_range

_QUANTILES = 256
# No dicts, functions or other objects: they may be another tuner's way to write a range.
_PLAIN = (str, bytes, numbers.Number, np.generic, Enum, os.PathLike, type(None))


def as_space(description: Any) -> Space:
    """From a `Space`, a dict of parameters, or a ConfigSpace object or JSON file."""
    if isinstance(description, Space):
        return description
    if isinstance(description, str | os.PathLike):
        return read_configspace(description)
    if hasattr(description, "to_serialized_dict"):
        return read_configspace(description.to_serialized_dict())
    if not isinstance(description, Mapping):
        raise InputError(f"A space is a dict, a ConfigSpace or its file, not {description!r}.")
    if "hyperparameters" in description and "conditions" in description:  # its parsed file
        return read_configspace(description)
    return Space({name: as_parameter(name, value) for name, value in description.items()})


def as_parameter(name: str, value: Any) -> Parameter:
    if isinstance(value, Parameter):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, _PLAIN):
        return Choice([value])
    if reads_as_range(value):
        low, high = value[:2]
        kind = "Int" if all(isinstance(x, numbers.Integral) for x in (low, high)) else "Float"
        log = ", log=True" if "log" in str(value[2:]) else ""
        raise InputError(
            f"Parameter {name!r} is the tuple {value!r}. Write cgrl.{kind}({low}, {high}{log}) "
            f"for a range, or [{low}, {high}] for two choices."
        )
    if isinstance(value, Sequence | np.ndarray):
        return Choice(value)
    if hasattr(value, "rvs") or hasattr(value, "icdf"):
        return _from_scipy(name, value)
    if hasattr(value, "to_internal_repr"):
        return from_distribution(value)
    raise InputError(
        f"Parameter {name!r} is {value!r}. Give a cgrl.Float, Int or Choice, a list, or a "
        "distribution from Optuna or SciPy. To hold an object constant, put it in a list of one."
    )


def from_distribution(distribution: Any) -> Parameter:
    """An Optuna distribution, read by its attributes so that Optuna needn't be imported."""
    if hasattr(distribution, "choices"):
        return Choice(distribution.choices)
    kind = Int if isinstance(distribution.low, int) else Float
    return kind(distribution.low, distribution.high, log=distribution.log, step=distribution.step)


def _from_scipy(name: str, distribution: Any) -> Parameter:
    quantile = getattr(distribution, "ppf", None) or getattr(distribution, "icdf", None)
    if quantile is None:
        draws = [distribution.rvs(random_state=seed) for seed in range(_QUANTILES)]
        return Choice(sorted(draws) if all(map(np.isscalar, draws)) else draws)
    try:
        low, high = map(float, distribution.support())
    except TypeError:  # it lacks its arguments, or has arrays for them
        low = high = np.nan
    if not low <= high:
        raise InputError(f"Parameter {name!r} has a SciPy distribution with invalid arguments.")
    family = getattr(distribution, "dist", distribution)
    if hasattr(family, "xk"):  # rv_discrete(values=...), whose one argument is a shift
        shift = [*getattr(distribution, "args", ()), *getattr(distribution, "kwds", {}).values()]
        return Choice((family.xk[family.pk > 0] + sum(shift)).tolist(), ordered=True)
    kind = getattr(family, "name", type(family).__name__.lower())
    if kind == "uniform":
        return Float(low, high)
    if kind == "randint":
        return Int(low, high) if low.is_integer() else Float(low, high, step=1)
    if kind in ("loguniform", "reciprocal") and low > 0:
        return Float(low, high, log=True)
    # Evenly spaced quantiles keep any other shape, also where it has no bounds.
    values = quantile((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    if hasattr(distribution, "pmf") and distribution.pmf(values).any():
        if high - low < _QUANTILES:
            values = low + np.arange(round(high - low) + 1)
            values = values[distribution.pmf(values) > 0]
        values = values if (values % 1).any() else values.astype(int)
    return Choice(values.tolist(), ordered=True)
