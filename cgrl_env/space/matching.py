"""Matching two spaces by their names and natural values, and carrying points between them."""

import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.space.parameters import Choice, Parameter
from cgrl_env.space.rules import clauses, wanted_values
from cgrl_env.space.space import Space
from cgrl_env.urls import hide_passwords

Key = float | str
Pair = tuple[str, str]
_BRANCH_PREFIX = re.compile(r"^\d+:")  # as `CGRLSearchCV` names the parameters of a list of dicts
_SWITCH_SUFFIX = re.compile(r"_(kind_*|type|mode|choice|option|value|val|number|num|float|int)$")
_FEATURE_SHARES: dict[Key, float] = {"sqrt": 0.3, "log2": 0.25, "none": 1.0}  # of a usual table


def name_key(name: str) -> str:
    """The same for a name in another letter case, or with spaces for its underscores."""
    return unicodedata.normalize("NFKC", name).casefold().replace(" ", "_")


def value_key(value: Any) -> Key:
    """The same for a value and for what a table makes of it: "RBF" for "rbf", 3.0 for "3"."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(f"{value:.12g}")
    text = name_key(hide_passwords(str(value)).replace(", ", ","))
    if re.fullmatch(r"[1-9]\d*([ ,][1-9]\d*)+", str(value)):  # layer sizes, as a table has them
        text = f"({text.replace('_', ',')})"
    if text.startswith(("(", "[", "{")):  # JSON makes lists of tuples, and text of a dict's keys
        text = text.translate(str.maketrans("[]", "()", "'\"")).replace(",)", ")")
    return float(text) if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text) else text


def choice_keys(choice: Choice) -> list[Key]:
    """Of each option. Where two options compare equal, their labels carry an index, which goes."""
    labels = enumerate(choice.labels)
    return [value_key(x.removeprefix(f"{i}: ") if isinstance(x, str) else x) for i, x in labels]


def match_names(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The known spelling of each name that has one. Case counts only where it tells two apart."""
    matches = {}
    for name in names:
        bare = name if name in known else _BRANCH_PREFIX.sub("", name)
        alike = [other for other in known if name_key(other) == name_key(bare)]
        if bare in alike or (len(alike) == 1 and alike[0] not in names):
            matches[name] = bare if bare in alike else alike[0]
    return matches


class Slot(NamedTuple):
    """Where a space keeps one value: in a column, or in the choice that switches it on."""

    name: str
    column: int
    choice: int = -1
    option: int = -1
    """The option of `choice` under which `column` is active."""


def switches(space: Space) -> list[Slot]:
    """Pairs such as `gamma_kind` and `gamma`, which hold either a word or a number between them."""
    found = []
    for column, (name, parameter) in enumerate(space.parameters.items()):
        stem = _SWITCH_SUFFIX.sub("", name)
        for clause in [] if isinstance(parameter, Choice) else clauses(parameter.when)[:1]:
            for parent_name, test in clause.items():
                parent = space.parameters[parent_name]
                options = wanted_values(parent, test)
                shared = {parent_name, _SWITCH_SUFFIX.sub("", parent_name)} & {name, stem}
                if shared and isinstance(parent, Choice) and len(options) == 1:
                    choice, option = space.names.index(parent_name), parent.number(options[0])
                    found.append(Slot(max(shared, key=len), column, choice, int(option)))
    return found


def slots_of(space: Space) -> list[Slot]:
    """One for each name. A switch and its number stand together under the name that they share."""
    plain = [Slot(name, column) for column, name in enumerate(space.names)]
    return list({slot.name: slot for slot in (*plain, *switches(space))}.values())


class Transfer:
    """A number goes to the nearest one that the target allows, and a choice to its namesake.

    `names` pairs the source's names with the target's. By default, namesakes are paired.
    """

    def __init__(self, source: Space, target: Space, names: Iterable[Pair] | None = None) -> None:
        self._source, self._target = source, target
        joined = [{slot.name: slot for slot in slots_of(space)} for space in (source, target)]
        plain = [{name: Slot(name, i) for i, name in enumerate(s.names)} for s in (source, target)]
        names = list(namesakes(*map(list, joined)) if names is None else names)
        # The plain pairs come last, and so have the last word.
        pairs = [
            (theirs[its], own[ours])
            for theirs, own in (joined, plain)
            for its, ours in names
            if its in theirs and ours in own
        ]
        self._pairs = [
            (its, ours)
            for its, ours in dict.fromkeys(pairs)
            if _comparable(_keys(source, its), _keys(target, ours), ours.name)
        ]
        known = {column for _, ours in self._pairs for column in (ours.column, ours.choice)}
        self.told = np.isin(np.arange(len(target)), list(known))
        """Which of the target's parameters the source has."""
        self._free_parents = [
            column
            for column in target.parents_first
            if column not in known and target.has_children[column] and target.categorical[column]
        ]
        self.unknown = [
            name
            for column, name in enumerate(target.names)
            if column not in known and column not in self._free_parents
            if target.levels[column] != 1
        ]
        """The target's parameters of which the source says nothing."""

    def require_overlap(self) -> None:
        if len(self.unknown) > self.told.sum():
            raise InputError(
                f"The policy was trained for another space: it knows nothing of "
                f"{', '.join(map(repr, self.unknown))}, and has {', '.join(self._source.names)}."
            )

    def numbers(self, points: Floats) -> Floats:
        """The target's `numbers` for each point, unclipped, with NaN where it says nothing."""
        theirs = self._source.numbers(points)
        ours = np.full((len(points), len(self._target)), math.nan)
        for column, slot, table in self._routes:
            written = self._written(theirs[:, column], slot, table)
            ours = np.where(np.isnan(written), ours, written)
        return ours

    def coverage(self, points: Floats, low: Floats, high: Floats) -> Floats:
        """For each source parameter, the share of its values that land between those numbers."""
        theirs, shares = self._source.numbers(points), np.zeros(len(self._source))
        for column, slot, table in self._routes:
            values = theirs[~np.isnan(theirs[:, column]), column]
            written = self._written(values, slot, table)
            inside = ((low <= written) & (written <= high))[:, slot.column]
            is_word = np.isnan(written[:, slot.column]) & ~np.isnan(written).all(axis=1)
            shares[column] = max(shares[column], (inside | is_word).sum() / max(len(values), 1))
        return shares

    def __call__(self, point: Floats, otherwise: Floats) -> Floats:
        """`point` in the target space, with `otherwise` where it says nothing."""
        theirs, ours = self._source.numbers(point[None])[0], self.numbers(point[None])[0]
        told = ~np.isnan(ours)
        moved = np.where(told, self._target.points(ours[None])[0].clip(0, 1), otherwise)
        for column in self._free_parents:  # take the branch to which the advice applies best
            levels = self._target.levels[column]
            options = np.tile(moved, (levels + 1, 1))
            options[1:, column] = (np.arange(levels) + 0.5) / levels
            moved = options[(self._target.legalise(options).active @ (2 * told - 1)).argmax()]
        # A choice that isn't named for its number may still have the word that was advised.
        for its, slot in self._pairs:
            if isinstance(key := _read(self._source, its, theirs), str) and not told[slot.column]:
                for column in self._free_parents:
                    keys = _keys(self._target, Slot("", column))
                    if key in keys and self._target.ancestors(slot.column)[column]:
                        moved[column] = (keys.index(key) + 0.5) / len(keys)
        return moved

    @cached_property
    def _routes(self) -> list[tuple[int, Slot, Floats | None]]:
        """A source column, where it goes, and for a choice what each of its options writes."""
        routes = []
        for its, slot in self._pairs:
            for column in (its.choice, its.column)[its.choice < 0 :]:
                parameter, table = _parameter(self._source, column), None
                if isinstance(parameter, Choice):
                    table = self._table(slot, [*choice_keys(parameter), None])
                routes.append((column, slot, table))
        return routes

    def _is_limit(self, slot: Slot) -> bool:
        """Boosting libraries write 0 or -1 for no limit."""
        return "max_" in name_key(slot.name) and _parameter(self._target, slot.column).axis.low >= 1

    def _table(self, slot: Slot, keys: Sequence[Key | None]) -> Floats:
        table = np.full((len(keys), len(self._target)), math.nan)
        for key, row in zip(keys, table, strict=True):
            if key is not None:
                is_off = isinstance(key, float) and key <= 0 and self._is_limit(slot)
                _write(self._target, slot, "inf" if is_off else key, row)
        return table

    def _written(self, values: Floats, slot: Slot, table: Floats | None) -> Floats:
        if table is not None:
            return table[np.where(np.isnan(values), -1, values).astype(int)]
        if isinstance(_parameter(self._target, slot.column), Choice):
            return self._table(slot, [None if math.isnan(x) else x for x in values.tolist()])
        written = np.full((len(values), len(self._target)), math.nan)
        written[:, slot.column] = values
        if self._is_limit(slot):
            written[values <= 0, slot.column] = _parameter(self._target, slot.column).axis.high
        if slot.choice >= 0:
            written[~np.isnan(values), slot.choice] = slot.option
        return written


def namesakes(first: Sequence[str], second: Sequence[str]) -> list[Pair]:
    """A name can have several, where a list of dicts has it in several branches."""
    backward = [(name, other) for other, name in match_names(second, first).items()]
    return list(dict.fromkeys([*backward, *match_names(first, second).items()]))


def _parameter(space: Space, column: int) -> Parameter:
    return space.parameters[space.names[column]]


def _keys(space: Space, slot: Slot) -> list[Key]:
    """Its choices, with 0 for a range of numbers."""
    parameter = _parameter(space, slot.column)
    keys: list[Key] = choice_keys(parameter) if isinstance(parameter, Choice) else [0.0]
    return keys if slot.choice < 0 else [*keys, *_keys(space, Slot("", slot.choice))]


def _read(space: Space, slot: Slot, numbers: Floats) -> Key | None:
    for column in (slot.column, slot.choice):
        if column >= 0 and not math.isnan(number := numbers[column]):
            parameter = _parameter(space, column)
            return choice_keys(parameter)[int(number)] if isinstance(parameter, Choice) else number
    return None


def _write(space: Space, slot: Slot, key: Key, numbers: Floats) -> None:
    words = _keys(space, slot)
    if key == "null" and key not in words:
        key = "none"
    if slot.choice >= 0 and isinstance(key, str) and key in words:
        numbers[slot.choice] = _nearest(key, _parameter(space, slot.choice))
        return
    parameter = _parameter(space, slot.column)
    # The nearest to no limit is the highest one, unless the limit can be switched off.
    unlimited = key == "inf" or (key == "none" and "max_" in name_key(slot.name))
    if unlimited and key not in words and not parameter.when:
        key = 1e300 if isinstance(parameter, Choice) else parameter.axis.high
    if "features" in slot.name and not isinstance(parameter, Choice) and parameter.high <= 1:
        key = _FEATURE_SHARES.get(key, key)
    if not math.isnan(number := _nearest(key, parameter)):
        numbers[slot.column] = number
        if slot.choice >= 0:
            numbers[slot.choice] = slot.option


def _nearest(key: Key, parameter: Parameter) -> float:
    """On the parameter's axis; NaN if nothing there is like `key`."""
    if not isinstance(parameter, Choice):
        return key if isinstance(key, float) else math.nan
    keys = choice_keys(parameter)
    if key in keys:
        return keys.index(key)
    numeric = {index: other for index, other in enumerate(keys) if isinstance(other, float)}
    if isinstance(key, str) or not numeric:
        return math.nan
    scale = math.log if min(key, *numeric.values()) > 0 else float
    return min(numeric, key=lambda index: abs(scale(numeric[index]) - scale(key)))


def _comparable(ours: Sequence[Key], theirs: Sequence[Key], name: str) -> bool:
    if "features" in name and any(key in _FEATURE_SHARES for key in ours):
        return True
    numeric = all(any(isinstance(key, float) for key in keys) for keys in (ours, theirs))
    return numeric or not set(ours).isdisjoint(theirs)


def same_domain(first: Parameter, second: Parameter) -> bool:
    """Whether both take the same values, on the same scale. The order of choices is free."""
    if isinstance(first, Choice) and isinstance(second, Choice):
        return Counter(choice_keys(first)) == Counter(choice_keys(second))
    pairs = zip(first.axis, second.axis, strict=True)
    return type(first) is type(second) and all(math.isclose(*p, rel_tol=1e-3) for p in pairs)


def align(space: Space, reference: Space) -> Space:
    """`space` with its parameters and choices in the order of a policy's `reference` space."""
    ours, theirs = space.parameters, reference.parameters
    problems = [f"{name!r} is missing" for name in theirs if name not in ours]
    problems += [f"{name!r} is new to the policy" for name in ours if name not in theirs]
    problems += [
        f"{name!r} must be {replace(theirs[name], when=None)}"
        for name in theirs
        if name in ours and not same_domain(ours[name], theirs[name])
    ]
    if problems:
        raise InputError(f"The policy was trained for another space: {'; '.join(problems)}.")
    aligned = {name: ours[name] for name in theirs}
    for name, parameter in aligned.items():
        target = theirs[name]
        if isinstance(parameter, Choice) and isinstance(target, Choice):
            options = dict(zip(parameter.labels, parameter.options, strict=True))
            alike = dict(zip(choice_keys(parameter), parameter.options, strict=True))
            pairs = zip(target.labels, choice_keys(target), strict=True)
            choices = [options.get(label, alike[key]) for label, key in pairs]
            aligned[name] = replace(parameter, choices=choices, ordered=target.has_order)
    return Space(aligned, space.forbidden)
