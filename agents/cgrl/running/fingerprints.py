"""Telling whether an object is the one that a stored study was run with."""

import copyreg
import hashlib
import inspect
import re
import site
import sysconfig
import types
from typing import Any

import numpy as np

_PLAIN = {type(None), bool, int, float, complex, str, bytes}
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_plain(value: Any) -> bool:
    """Whether its `repr` says all about it."""
    if type(value) in (tuple, list):
        return all(map(is_plain, value))
    if type(value) is dict:
        return all(map(is_plain, value.items()))
    return type(value) in _PLAIN or isinstance(value, np.generic)


def fingerprint(value: Any, unused: bool = False) -> str:
    """A hash of the content, the same in every process. Unlike a pickle, it has a function's code.

    With `unused`, it is the hash from before the object was used: an estimator counts as not
    fitted, and the lists, sets and dicts that a function has captured count as empty.
    """
    seen: dict[int, tuple[str, Any]] = {}

    def digest(item: Any) -> str:
        if type(item) in _PLAIN:
            return repr(item)
        if id(item) not in seen:
            seen[id(item)] = "cycle", item  # holds on to it, so that its id isn't reused
            if isinstance(item, np.ndarray) and not item.dtype.hasobject:
                content = hashlib.sha256(f"{item.dtype} {item.shape}".encode())
                content.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
            else:
                parts = map(digest, _parts(item, unused))
                is_unordered = isinstance(item, set | frozenset) or type(item) is dict
                text = " ".join(sorted(parts) if is_unordered else parts)
                content = hashlib.sha256(f"{type(item).__qualname__} {text}".encode())
            seen[id(item)] = content.hexdigest()[:32], item
        return seen[id(item)][0]

    return digest(value)


def _parts(item: Any, unused: bool) -> Any:
    if isinstance(item, list | tuple | set | frozenset):
        return item
    if type(item) is dict:
        return item.items()
    if isinstance(item, type):
        return item.__module__, item.__qualname__
    if isinstance(item, types.ModuleType):
        return (item.__name__,)
    if isinstance(item, types.CodeType):
        return item.co_code, item.co_consts, item.co_names
    if isinstance(item, types.FunctionType):
        return _function_parts(item, unused)
    if hasattr(item, "get_params"):
        fitted = {key: value for key, value in vars(item).items() if re.fullmatch(r"[^_].*_", key)}
        return type(item), item.get_params(deep=False), {} if unused else fitted
    # Equal tables and arrays can differ in their caches and their layout in memory.
    if hasattr(item, "tocsr"):
        matrix = item.tocsr().sorted_indices()
        return matrix.shape, matrix.data, matrix.indices, matrix.indptr
    if hasattr(item, "iloc") and item.ndim == 2:
        return item.items()
    if hasattr(item, "detach"):
        return (item.detach().cpu().double().numpy(),)
    if hasattr(item, "__array__"):
        array = np.asarray(item)
        content = array.tolist() if array.dtype.hasobject else array
        return str(getattr(item, "dtype", "")), list(getattr(item, "columns", ())), content
    return _pickled_parts(item)


def _function_parts(function: types.FunctionType, unused: bool) -> Any:
    code = function.__code__
    if code.co_filename.startswith(_LIBRARIES) and "<" not in function.__qualname__:
        return function.__module__, function.__qualname__  # the same after an upgrade
    used = inspect.getclosurevars(function)
    captured = {
        name: type(value)() if unused and type(value) in (list, set, dict) else value
        for name, value in used.nonlocals.items()
    }
    constants = {n: v for n, v in used.globals.items() if type(v) in {*_PLAIN, types.FunctionType}}
    return code, function.__defaults__, function.__kwdefaults__, captured, constants


def _pickled_parts(item: Any) -> Any:
    try:
        reducer = copyreg.dispatch_table.get(type(item))
        reduced = reducer(item) if reducer else item.__reduce_ex__(4)
    except Exception:  # a lock or an open file, say
        return re.sub(r"0x[0-9a-fA-F]+", "", repr(item)), getattr(item, "__dict__", None)
    if isinstance(reduced, str):
        return reduced, getattr(item, "__wrapped__", None)
    return *reduced[:3], *(list(items or ()) for items in reduced[3:5])
