"""Carrying points between two spaces that share parameters, by their natural values."""

import math
import numbers
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from cgrl.urls import hide_passwords
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats
from cgrl_env.space import Choice, Parameter, Space

Key = float | str
_BRANCH_PREFIX = re.compile(r"^\d+:")  # as `CGRLSearchCV` names the parameters of a list of dicts


def name_key(name: str) -> str:
    """The same for a name in another letter case, or with spaces for its underscores."""
    return unicodedata.normalize("NFKC", name).casefold().replace(" ", "_")


def value_key(value: Any) -> Key:
    """The same for a value and for what a table makes of it: "RBF" for "rbf", 3.0 for "3"."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(f"{value:.12g}")
    text = name_key(hide_passwords(str(value)).replace(", ", ","))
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


class Transfer:
    """A number goes to the nearest one that the target allows, and a choice to its namesake."""

    def __init__(self, source: Space, target: Space) -> None:
        self._source, self._target = source, target
        matches = match_names(target.names, source.names)
        matches |= {ours: its for its, ours in match_names(source.names, target.names).items()}
        self._pairs = [
            (source.names.index(its), target.names.index(ours))
            for ours, its in matches.items()
            if _comparable(source.parameters[its], target.parameters[ours])
        ]
        known = {column for _, column in self._pairs}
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
        if len(self.unknown) > len(self._pairs):
            raise InputError(
                f"The policy was trained for another space: it knows nothing of "
                f"{', '.join(map(repr, self.unknown))}, and has {', '.join(self._source.names)}."
            )

    def __call__(self, point: Floats, otherwise: Floats) -> Floats:
        """`point` in the target space, with `otherwise` where it says nothing."""
        theirs = self._source.numbers(point[None])[0]
        sources, targets = (list(s.parameters.values()) for s in (self._source, self._target))
        ours = np.full(len(targets), math.nan)
        for its, column in self._pairs:
            if not math.isnan(theirs[its]):
                ours[column] = _nearest(_key(sources[its], theirs[its]), targets[column])
        told = ~np.isnan(ours)
        moved = np.where(told, self._target.points(ours[None])[0].clip(0, 1), otherwise)
        for column in self._free_parents:  # take the branch to which the advice applies best
            levels = self._target.levels[column]
            options = np.tile(moved, (levels + 1, 1))
            options[1:, column] = (np.arange(levels) + 0.5) / levels
            moved = options[(self._target.legalise(options).active @ (2 * told - 1)).argmax()]
        return moved


def _key(parameter: Parameter, number: float) -> Key:
    return choice_keys(parameter)[int(number)] if isinstance(parameter, Choice) else number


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


def _comparable(source: Parameter, target: Parameter) -> bool:
    ours, theirs = (choice_keys(p) if isinstance(p, Choice) else [0.0] for p in (source, target))
    numeric = all(any(isinstance(key, float) for key in keys) for keys in (ours, theirs))
    return numeric or not set(ours).isdisjoint(theirs)
