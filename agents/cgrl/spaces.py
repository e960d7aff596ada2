"""The ways in which users write a space."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Float, Int, Parameter, Space, read_configspace

_QUANTILES = 256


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
    return Space({name: as_parameter(name, value) for name, value in description.items()})


def as_parameter(name: str, value: Any) -> Parameter:
    if isinstance(value, Parameter):
        return value
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        return Choice(value)
    if hasattr(value, "rvs"):
        return _from_scipy(name, value)
    if hasattr(value, "to_internal_repr"):
        from cgrl.integrations.optuna.distributions import from_distribution

        return from_distribution(value)
    raise InputError(
        f"Parameter {name!r} is {value!r}. Give a cgrl.Float, Int or Choice, a list, "
        "or a distribution from Optuna or SciPy."
    )


def _from_scipy(name: str, distribution: Any) -> Parameter:
    if not hasattr(distribution, "ppf"):
        draws = [distribution.rvs(random_state=seed) for seed in range(_QUANTILES)]
        return Choice(sorted(draws) if all(map(np.isscalar, draws)) else draws)
    family = getattr(distribution, "dist", distribution)
    low, high = map(float, distribution.support())
    if not low <= high:
        raise InputError(f"Parameter {name!r} has a SciPy distribution with invalid arguments.")
    if family.name == "uniform":
        return Float(low, high)
    if family.name == "randint":
        return Int(low, high)
    if family.name in ("loguniform", "reciprocal") and low > 0:
        return Float(low, high, log=True)
    # Evenly spaced quantiles keep any other shape, also where it has no bounds.
    values = distribution.ppf((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    return Choice(values.astype(int if hasattr(family, "pmf") else float).tolist(), ordered=True)
