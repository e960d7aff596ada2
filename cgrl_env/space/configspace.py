"""Reading ConfigSpace's JSON, old and new, without that library."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

from cgrl_env.errors import InputError, require_known
from cgrl_env.files import as_path
from cgrl_env.space.parameters import Choice, Float, Int, Parameter
from cgrl_env.space.rules import COMPARISONS, Range, Relation
from cgrl_env.space.space import Space

MAX_CLAUSES = 10_000
_SYMBOLS = {"EQ": "==", "NEQ": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_SYMBOLS |= {"EQUALS": "==", "LESS": "<", "LESSEQUAL": "<=", "GREATER": ">", "GREATEREQUAL": ">="}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}

Entry = Mapping[str, Any]
Term = dict[str | Relation, list[Any]]
"""What must all hold: each named parameter takes one of its values, and each relation is true."""


def read_configspace(source: str | os.PathLike[str] | Entry) -> Space:
    """The space in a ConfigSpace JSON file, or in its parsed content.

    Priors (weights, and normal or beta shapes) are ignored: only their ranges are searched.
    """
    label = "The ConfigSpace" if isinstance(source, Mapping) else f"ConfigSpace file {source}"
    try:
        if isinstance(source, Mapping):
            return _space(source)
        return _space(json.loads(as_path(source).read_bytes()))
    except KeyError as error:
        raise InputError(f"{label} lacks {error}.") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{label} can't be read: {error}") from None


def _space(content: Entry) -> Space:
    parameters: dict[str, Parameter] = {}
    for entry in content["hyperparameters"]:
        if entry["name"] in parameters:
            raise InputError(f"parameter {entry['name']!r} is defined twice.")
        parameters[entry["name"]] = _parameter(entry)
    logic = _Logic(parameters, content.get("conditions") or [])
    bans = [_ban(term) for ban in content.get("forbiddens") or [] for term in logic.terms(ban)]
    return Space({n: replace(p, when=logic.when(n)) for n, p in parameters.items()}, bans)


def _parameter(entry: Entry) -> Parameter:
    kind = entry["type"]
    if kind == "categorical":
        return Choice(entry["choices"])
    if kind == "ordinal":
        return Choice(entry["sequence"], ordered=True)
    if kind in ("constant", "unparametrized"):
        return Choice([entry["value"]])
    if entry.get("lower") is None or entry.get("upper") is None:
        raise InputError(f"parameter {entry['name']!r} needs a lower and an upper bound.")
    low, high, log, step = entry["lower"], entry["upper"], entry.get("log", False), entry.get("q")
    if not isinstance(log, bool):
        raise InputError(f"parameter {entry['name']!r} has log={log!r}, not true or false.")
    on_grid = step is not None and (step != 1 or kind.endswith("_float"))
    scale: dict[str, Any] = {"log_grid" if on_grid else "log": log}
    if kind.endswith("_int"):
        return Int(low, high, step=step or 1, **scale)
    if kind.endswith("_float"):
        return Float(low, high, step=step, **scale)
    raise InputError(f"parameter {entry['name']!r} has the unknown type {kind!r}.")


class _Logic:
    """Turns nested conditions and forbidden clauses into flat lists of alternatives."""

    def __init__(self, parameters: Mapping[str, Parameter], conditions: list[Entry]) -> None:
        self._parameters = parameters
        self._conditions: dict[str, list[Entry]] = {name: [] for name in parameters}
        for entry in conditions:
            require_known("child", entry["child"], parameters)
            self._conditions[entry["child"]].append(entry)
        self._inactive: dict[str, list[Term]] = {}

    def when(self, name: str) -> Any:
        return self._join(self._conditions[name], True, False) if self._conditions[name] else None

    def terms(self, entry: Entry, negated: bool = False) -> list[Term]:
        kind = entry["type"]
        if kind in ("AND", "OR"):
            return self._join(entry.get("conditions") or entry["clauses"], kind == "AND", negated)
        if kind.startswith("RELATION"):
            symbol = _symbol(entry.get("lambda") or kind.removeprefix("RELATION_"))
            return [{Relation(entry["left"], symbol, entry["right"]): [True]}]
        name = entry.get("parent") or entry["name"]
        require_known("parent", name, self._parameters)
        parent = self._parameters[name]
        if kind == "IN" and negated:
            values = reduce(_intersect, (_matching(parent, "!=", v) for v in entry["values"]))
        elif kind == "IN":
            values = [own for value in entry["values"] for own in _matching(parent, "==", value)]
        else:
            symbol = _symbol(kind.removeprefix("CLAUSE_"))
            values = _matching(parent, _OPPOSITES[symbol] if negated else symbol, entry["value"])
        # In ConfigSpace, "not equal" alone holds for an inactive parent. No test of ours does, so
        # the cases in which the parent is inactive are spelled out.
        return [{name: values}, *(self._where_inactive(name) if (kind == "NEQ") != negated else [])]

    def _where_inactive(self, name: str) -> list[Term]:
        if name not in self._inactive:
            self._inactive[name] = []  # ends a cycle, which `Space` then reports
            self._inactive[name] = self._join(self._conditions[name], True, True)
        return self._inactive[name]

    def _join(self, entries: list[Entry], all_hold: bool, negated: bool) -> list[Term]:
        parts = [self.terms(entry, negated) for entry in entries]
        if all_hold == negated:  # De Morgan: a negated AND is an OR
            return [term for part in parts for term in part]
        return reduce(_both, parts)


def _both(first: list[Term], second: list[Term]) -> list[Term]:
    if len(first) * len(second) > MAX_CLAUSES:
        raise InputError(f"a condition expands to over {MAX_CLAUSES:,} alternatives.")
    terms = [
        a | b | {key: _intersect(a[key], b[key]) for key in a.keys() & b.keys()}
        for a, b in product(first, second)
    ]
    possible = {repr(term): term for term in terms if all(term.values())}
    return list(possible.values()) or terms[:1]  # an empty list would mean "always"


def _symbol(kind: str) -> str:
    require_known("kind of clause", kind, _SYMBOLS)
    return _SYMBOLS[kind]


def _matching(parent: Parameter, symbol: str, value: Any) -> list[Any]:
    if symbol == "!=":
        return _matching(parent, "<", value) + _matching(parent, ">", value)
    if isinstance(parent, Choice):
        pivot = parent.options.index(value)
        return [item for i, item in enumerate(parent.options) if COMPARISONS[symbol](i, pivot)]
    if symbol == "==":
        return [value]
    if "=" not in symbol:
        gap = 1e-3 * parent.axis.step or math.ulp(value)
        value += gap if symbol == ">" else -gap
    return [Range(low=value) if ">" in symbol else Range(high=value)]


def _intersect(first: list[Any], second: list[Any]) -> list[Any]:
    both = []
    for pair in product(first, second):
        a, b = sorted(pair, key=lambda item: isinstance(item, Range))
        if isinstance(a, Range):
            low, high = max(a.low, b.low), min(a.high, b.high)
            both += [Range(low, high)] if low <= high else []
        elif b.low <= a <= b.high if isinstance(b, Range) else a == b:
            both.append(a)
    return both


def _ban(term: Term) -> dict[str, list[Any]] | Relation:
    relations = [key for key in term if isinstance(key, Relation)]
    clause = {key: values for key, values in term.items() if isinstance(key, str)}
    if len(relations) > 1:
        names = sorted({name for item in relations for name in (item.left, item.right)})
        raise InputError(f"a forbidden clause can hold one relation, but that on {names} has more.")
    return replace(relations[0], when=clause) if relations else clause
