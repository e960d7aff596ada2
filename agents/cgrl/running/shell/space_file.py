"""A space as a YAML file."""

import re
from pathlib import Path
from typing import Any

from cgrl.running.shell.plain_yaml import parse_yaml, read_yaml
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_known
from cgrl_env.space import Choice, Float, Int, Parameter, Range, Relation, Space

_RANGE_KEYS = ("low", "high", "log", "step", "when")
_CHOICE_KEYS = ("choices", "ordered", "when")
_RELATION_KEYS = ("left", "comparison", "right", "when")
_COMPARISON = re.compile(r"(.+?)\s*([<>=!]=?)\s*(.+)")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_space(path: Path) -> Space:
    """A ConfigSpace file is read too, since JSON is YAML."""
    content = read_yaml(path)
    if not isinstance(content, dict) or not content:
        raise InputError(
            f"{path} should have a line for each parameter, such as: "
            "lr: {low: 1e-5, high: 0.1, log: true}"
        )
    if isinstance(content.get("hyperparameters"), list) and "conditions" in content:
        return as_space(content)
    bans = content.pop("forbidden", None) or []
    try:
        parameters = {name: _parameter(name, entry) for name, entry in content.items()}
        return Space(parameters, [_ban(ban) for ban in _listed(bans)])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parameter(name: str, entry: Any) -> Parameter:
    try:
        if entry is None:
            raise InputError("It has no value. Indent its keys, or write [null] for a constant.")
        if not isinstance(entry, dict):
            return Choice(_listed(entry))
        for key in entry:
            require_known("key", key, _CHOICE_KEYS if "choices" in entry else _RANGE_KEYS)
        when = _condition(entry.get("when"))
        if "choices" in entry:
            return Choice(entry["choices"], ordered=_flag(entry, "ordered"), when=when)
        if entry.get("low") is None or entry.get("high") is None:
            raise InputError("It needs low and high, or choices.")
        numbers = _numbers(entry, "low", "high", "step")
        kind = Int if all(isinstance(number, int) for number in numbers.values()) else Float
        return kind(**numbers, log=_flag(entry, "log"), when=when)
    except InputError as error:
        raise InputError(f"Parameter {name!r}: {error}") from None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _numbers(entry: dict[str, Any], *keys: str) -> dict[str, Any]:
    numbers = {key: entry[key] for key in keys if entry.get(key) is not None}
    for key, value in numbers.items():
        numbers[key] = parse_yaml(value, key) if isinstance(value, str) else value  # if quoted
        if type(numbers[key]) not in (int, float):
            raise InputError(f"{key} must be a number such as 0.5 or 1e-5, not {value!r}.")
    return numbers


def _flag(entry: dict[str, Any], key: str) -> bool:
    word = str(entry.get(key, False)).lower()
    if word not in _FLAGS:
        raise InputError(f"{key} must be true or false, not {entry[key]!r}.")
    return _FLAGS[word]


def _condition(when: Any) -> Any:
    """`Space` checks its shape."""
    if isinstance(when, list):
        return list(map(_condition, when))
    if not isinstance(when, dict):
        return when
    return {parent: list(map(_wanted, _listed(values))) for parent, values in when.items()}


def _wanted(value: Any) -> Any:
    is_range = isinstance(value, dict) and value and value.keys() <= {"low", "high"}
    return Range(**_numbers(value, "low", "high")) if is_range else value


def _ban(entry: Any) -> Any:
    if isinstance(entry, str) and (match := _COMPARISON.fullmatch(entry)):
        return Relation(match[1], match[2], match[3])
    if not (isinstance(entry, dict) and entry):
        raise InputError(f"Under forbidden, {entry!r} should look like {{a: 1, b: x}} or a > b.")
    if not entry.keys() >= set(_RELATION_KEYS[:3]):
        return _condition(entry)
    for key in entry:
        require_known("key of a forbidden comparison", key, _RELATION_KEYS)
    return Relation(**entry | {"when": _condition(entry.get("when"))})
