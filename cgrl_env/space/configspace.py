"""Reading ConfigSpace's JSON, old and new, without that library."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from cgrl_env.errors import InputError, unknown
from cgrl_env.space.parameters import Choice, Float, Int, Parameter
from cgrl_env.space.rules import COMPARISONS, Range, Relation
from cgrl_env.space.space import Space

MAX_CLAUSES = 10_000
_SYMBOLS = {"EQ": "==", "EQUALS": "==", "LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "NEQ": "!="}

Entry = Mapping[str, Any]
Parameters = Mapping[str, Parameter]
Test = tuple[str, list[Any]] | Relation


def read_configspace(source: str | os.PathLike[str] | Entry) -> Space:
    """The space in a ConfigSpace JSON file, or in its parsed content.

    Priors (weights, and normal or beta shapes) are ignored: only their ranges are searched.
    """
    label = "The ConfigSpace" if isinstance(source, Mapping) else f"ConfigSpace file {source}"
    try:
        content = source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes())
        return _space(content)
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
    conditions: dict[str, list[Entry]] = {}
    for entry in content.get("conditions") or []:
        conditions.setdefault(entry["child"], []).append(entry)
    for child, entries in conditions.items():
        if child not in parameters:
            raise unknown("child", child, parameters)
        terms = _terms({"type": "AND", "conditions": entries}, parameters)
        parameters[child] = replace(parameters[child], when=[_clause(term) for term in terms])
    bans = content.get("forbiddens") or []
    return Space(parameters, [_ban(term) for ban in bans for term in _terms(ban, parameters)])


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
    if kind.endswith("_int"):
        return Int(low, high, log=log, step=step or 1)
    if kind.endswith("_float"):
        return Float(low, high, log=log, step=step)
    raise InputError(f"parameter {entry['name']!r} has the unknown type {kind!r}.")


def _terms(entry: Entry, parameters: Parameters) -> list[list[Test]]:
    """A condition or forbidden clause as alternatives, each a list of tests that must all hold."""
    kind = entry["type"]
    if kind in ("AND", "OR"):
        parts = [_terms(part, parameters) for part in entry.get("conditions") or entry["clauses"]]
        if kind == "OR":
            return [term for part in parts for term in part]
        if math.prod(map(len, parts)) > MAX_CLAUSES:
            raise InputError(f"a condition expands to over {MAX_CLAUSES:,} alternatives.")
        return [[test for term in terms for test in term] for terms in product(*parts)]
    if kind.startswith("RELATION"):
        symbol = _symbol(entry.get("lambda") or kind.removeprefix("RELATION_"))
        return [[Relation(entry["left"], symbol, entry["right"])]]
    name = entry.get("parent") or entry["name"]
    if name not in parameters:
        raise unknown("parent", name, parameters)
    if kind == "IN":
        return [[(name, list(entry["values"]))]]
    symbol = _symbol(kind.removeprefix("CLAUSE_"))
    return [[(name, _matching(parameters[name], symbol, entry["value"]))]]


def _symbol(kind: str) -> str:
    if kind not in _SYMBOLS:
        raise unknown("kind of clause", kind, _SYMBOLS)
    return _SYMBOLS[kind]


def _matching(parent: Parameter, symbol: str, value: Any) -> list[Any]:
    if symbol == "==":
        return [value]
    if symbol == "!=":
        return _matching(parent, "<", value) + _matching(parent, ">", value)
    if isinstance(parent, Choice):
        pivot = parent.options.index(value)
        return [item for i, item in enumerate(parent.options) if COMPARISONS[symbol](i, pivot)]
    if "=" not in symbol:
        gap = 1e-3 * parent.axis.step or math.ulp(value)
        value += gap if symbol == ">" else -gap
    return [Range(low=value) if ">" in symbol else Range(high=value)]


def _clause(tests: list[Test]) -> dict[str, list[Any]]:
    clause: dict[str, list[Any]] = {}
    for name, wanted in (test for test in tests if not isinstance(test, Relation)):
        clause[name] = _intersect(clause[name], wanted) if name in clause else wanted
    return clause


def _intersect(first: list[Any], second: list[Any]) -> list[Any]:
    both = []
    for pair in product(first, second):
        a, b = sorted(pair, key=lambda item: isinstance(item, Range))
        if isinstance(a, Range):
            both.append(Range(max(a.low, b.low), min(a.high, b.high)))
        elif b.low <= a <= b.high if isinstance(b, Range) else a == b:
            both.append(a)
    return both


def _ban(tests: list[Test]) -> dict[str, list[Any]] | Relation:
    relations = [test for test in tests if isinstance(test, Relation)]
    if len(relations) > 1:
        names = sorted({name for item in relations for name in (item.left, item.right)})
        raise InputError(f"a forbidden clause can hold one relation, but that on {names} has more.")
    return replace(relations[0], when=_clause(tests)) if relations else _clause(tests)
