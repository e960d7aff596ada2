"""How inner loops are compiled, and the array types that they take."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Reordering lets sums use vector instructions. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    jit = functools.partial(numba.njit, function, error_model="numpy", **options)
    try:
        return cast(Function, jit(cache=True))
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return cast(Function, jit(cache=False))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop whose rounding doesn't matter."""
    return _compile(function, fastmath=_REORDER)


def exact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that must round the same way wherever it is called."""
    return _compile(function, fastmath=False)
