"""Errors that a user can put right."""

import difflib
import importlib.util
import numbers
import sys
from collections.abc import Collection, Iterable
from typing import Any

_ONLY_UP_TO_3_14 = ("onnxruntime", "pygmo", "ray")  # as the markers in pyproject.toml say


class InputError(ValueError):
    """Bad input or missing data. The command line shows it as one line."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that isn't among `valid`, with one that is, if any is close."""
    names = {candidate.casefold().lstrip("-"): candidate for candidate in valid}
    typed = str(name).casefold().lstrip("-")
    close = difflib.get_close_matches(typed, names, n=1, cutoff=0.65)
    close += [other for other in names if len(typed) >= 3 and typed in other]
    if close:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {names[close[0]]!r}?")
    listed = f" Choose from: {', '.join(names.values())}." if 0 < len(names) <= 10 else ""
    return InputError(f"Unknown {kind} {name!r}.{listed}")


def require_known(kind: str, name: object, valid: Collection[str]) -> None:
    if not isinstance(name, str) or name not in valid:
        raise unknown(kind, name, valid)


def require_count(name: str, value: Any, low: int = 1, high: int = 2**63) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    if int(value) > high:
        raise InputError(f"{name} can be at most {high:,}, not {value:,}.")


def missing_extra(extra: str, user: str, package: object) -> InputError:
    """The error for a `package` that `extra` installs, or that CGRL does if `extra` is empty."""
    if package in _ONLY_UP_TO_3_14 and sys.version_info >= (3, 15):
        return InputError(f"{user} needs Python 3.14, since {package} has no build for later ones.")
    target = f'".[{extra}]"' if extra else "."
    return InputError(f"{user} needs {package}. In CGRL's folder, run: pip install {target}")


def require_extra(extra: str, user: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise missing_extra(extra, user, module)


def require_weight(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < float("inf"):
        raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
