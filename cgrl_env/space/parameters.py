"""The three kinds of parameter. `Space` checks them, since only it knows their names."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cgrl_env.errors import InputError

MAX_CHOICES = 100_000
MAX_INTEGER = 2**52  # beyond this, a float can't tell neighbouring cells apart
_SCALE_WORDS = ("uniform", "log-uniform", "loguniform", "log", "linear")

Clause = Mapping[str, Any]
"""Parent name to the values (or `Range`) that it must take. Every entry must hold."""
When = Clause | Sequence[Clause] | None
"""One clause, or a list of clauses of which any may hold."""
Label = str | int | float | bool | None


class Axis(NamedTuple):
    """The numbers that a parameter takes. A choice takes its indices."""

    low: float
    high: float
    step: float  # 0 when continuous
    log: bool

    @property
    def levels(self) -> int:
        """How many values there are; 0 stands for a continuum."""
        if self.low == self.high:
            return 1
        return round((self.high - self.low) / self.step) + 1 if self.step else 0


def _decimal(number: float) -> Decimal:
    return Decimal(repr(float(number)))


@dataclass(frozen=True)
class _Declared:
    def __getstate__(self) -> dict[str, Any]:
        # Cached values stay behind: some hold object ids, which mean nothing in another process.
        return {item.name: getattr(self, item.name) for item in fields(self)}


@dataclass(frozen=True)
class _Numeric(_Declared):
    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    when: When = None
    log_grid: bool = field(default=False, repr=False)
    """Search the grid of `step` on a log scale, as old ConfigSpace files can ask."""

    def check(self) -> None:
        for bound in (self.low, self.high):
            if not isinstance(bound, numbers.Real) or not abs(bound) < 1e300:
                raise InputError(f"its bounds must be finite numbers, not {bound!r}")
        if self.low > self.high:
            raise InputError(f"low ({self.low}) is above high ({self.high})")
        if (self.log or self.log_grid) and self.low <= 0:
            raise InputError(f"log=True needs low above 0, not {self.low}")
        if self.step is None:
            return
        if not isinstance(self.step, numbers.Real) or not 0 < self.step < math.inf:
            raise InputError(f"step must be a number above 0, not {self.step!r}")
        if (self.high - self.low) / self.step > MAX_INTEGER:
            raise InputError(f"step {self.step} is too fine for its range")

    def number(self, value: Any) -> float:
        """`value` on this parameter's axis, or NaN if it is no number."""
        return float(value) if isinstance(value, float | int | numbers.Real) else math.nan

    @cached_property
    def axis(self) -> Axis:
        if self.step is None:
            return Axis(float(self.low), float(self.high), 0.0, self.log)
        low, step = _decimal(self.low), _decimal(self.step)
        # The slack keeps the top value of a step such as 1/3, which no decimal writes exactly.
        steps = (_decimal(self.high) - low) / step
        fits = abs(steps - round(steps)) < 1e-9
        high = self.high if fits else low + int(steps) * step
        return Axis(float(low), float(high), float(step), self.log)


@dataclass(frozen=True)
class Float(_Numeric):
    """A real number from `low` to `high`, on a linear or log scale, or on a grid of `step`."""

    def check(self) -> None:
        super().check()
        if self.log and self.step is not None:
            raise InputError("step can't be combined with log=True")

    def value(self, number: float) -> float:
        if self.step is None:
            return number
        steps = round((number - self.low) / self.step)
        if steps >= self.axis.levels - 1:
            return self.axis.high
        return float(_decimal(self.low) + steps * _decimal(self.step))


@dataclass(frozen=True)
class Int(_Numeric):
    """A whole number from `low` to `high`, both included."""

    _: KW_ONLY
    step: int = 1

    def check(self) -> None:
        super().check()
        for number in (self.low, self.high, self.step):
            if number is None or number != int(number) or abs(number) > MAX_INTEGER:
                raise InputError(f"{number} isn't a whole number within ±2**52")
        if self.log and self.step != 1:
            raise InputError("step can't be combined with log=True")

    def value(self, number: float) -> int:
        return round(number)


@dataclass(frozen=True)
class Choice(_Declared):
    """One of `choices`, which may be any objects.

    Neighbours are taken to behave alike if `ordered` is set, or if the choices are sorted numbers.
    """

    choices: Sequence[Any] | np.ndarray
    _: KW_ONLY
    ordered: bool = False
    when: When = None

    def check(self) -> None:
        if isinstance(self.choices, str) or not isinstance(self.choices, Sequence | np.ndarray):
            raise InputError(f"its choices must be a list, not {self.choices!r}")
        if not 0 < len(self.choices) <= MAX_CHOICES:
            raise InputError(f"it needs 1 to {MAX_CHOICES:,} choices, not {len(self.choices):,}")

    @cached_property
    def options(self) -> list[Any]:
        """The choices, each once."""
        return list({_identity(choice): choice for choice in self.choices}.values())

    @cached_property
    def labels(self) -> list[Label]:
        """A plain value for each option, to store in its place. No two compare equal."""
        labels = [_label(option) for option in self.options]
        if len(set(labels)) == len(labels):
            return labels
        return [f"{index}: {label}" for index, label in enumerate(labels)]

    @cached_property
    def has_order(self) -> bool:
        if self.ordered or not all(isinstance(option, numbers.Real) for option in self.options):
            return self.ordered
        return len(self.options) > 2 and len({a < b for a, b in pairwise(self.options)}) == 1

    @cached_property
    def axis(self) -> Axis:
        return Axis(0.0, len(self.options) - 1.0, 1.0, False)

    @cached_property
    def _indices(self) -> dict[Any, int]:
        return {_identity(option): index for index, option in enumerate(self.options)}

    def number(self, value: Any) -> float:
        """The index of `value`, or NaN if it isn't a choice."""
        index = self._indices.get(_identity(value))
        if index is None and _label(value) in self.labels:  # a copy, or 1.0 for 1
            index = self.labels.index(_label(value))
        return math.nan if index is None else index

    def value(self, number: float) -> Any:
        return self.options[int(number)]


Parameter = Float | Int | Choice


def reads_as_range(value: Any) -> bool:
    """Whether other tuners take `value` for a range: `(0, 1)`, or `(1, 9, "log-uniform")`."""
    return (
        isinstance(value, tuple)
        and sum(isinstance(x, numbers.Real) and not isinstance(x, bool) for x in value[:2]) == 2
        and (len(value) == 2 or (isinstance(value[2], str) and value[2] in _SCALE_WORDS))
    )


def _identity(value: Any) -> tuple[type, Any]:
    """A key that tells True from 1, and works for objects that can't be hashed or compared."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float | tuple):
        return type(value), repr(value)
    return object, id(value)


def _label(value: Any) -> Label:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (str, int, bool):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    # An address would give the same object another label in the next process.
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
