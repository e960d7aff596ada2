"""How inner loops are compiled, and the array types that they take."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Reordering lets sums use vector instructions. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}


class _QuickCache(FunctionCache):
    """Loads machine code without first importing Numba's whole compiler and SciPy's BLAS.

    Those take longer than loading every kernel. Numba still imports them if it has to compile.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # the allocator, which is all that our kernels call
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    compiled: Any = numba.njit(function, error_model="numpy", **options)
    with contextlib.suppress(RuntimeError):  # neither the package nor the user's cache is writable
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop whose rounding doesn't matter."""
    return _compile(function, fastmath=_REORDER)


def exact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that must round the same way wherever it is called."""
    return _compile(function, fastmath=False)
