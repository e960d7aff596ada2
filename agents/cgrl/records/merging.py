"""Putting past studies on one space."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cgrl.records.mixed import split_mixed
from cgrl.records.parameters import MAX_CHOICES, merge_parameter
from cgrl.records.past_study import NONE, PastStudy, values_of
from cgrl_env.errors import InputError
from cgrl_env.jit import Floats, Mask
from cgrl_env.space import Choice, Parameter, Space
from cgrl_env.space.conditions import infer_conditions
from cgrl_env.space.matching import choice_keys, match_names, value_key
from cgrl_env.tasks.recorded.records import Study

MAX_PARAMETERS = 200
_RARE = 0.1  # blanks in fewer of a study's trials than this are accidents


def unify_names(studies: Sequence[PastStudy], space: Space | None) -> None:
    """Give a parameter one spelling in all studies, and drop those that no trial has."""
    known = list(space.names) if space else []
    for study in sorted(studies, key=lambda study: not study.declared):
        spellings = match_names(list(study.params), known)
        study.params = study.params.dropna(axis=1, how="all").rename(columns=spellings)
        study.stopped = study.stopped.rename(columns=spellings)
        study.declared = {spellings.get(n, n): p for n, p in study.declared.items()}
        study.blanks = {spellings.get(n, n): word for n, word in study.blanks.items()}
        known += [name for name in study.params if name not in known]


def require_related(studies: Sequence[PastStudy], space: Space | None) -> None:
    """Each study must share at least half of its parameters, or of the typical study's."""
    sets = [frozenset(study.params) for study in studies]

    def related(first: frozenset[str], second: frozenset[str]) -> bool:
        return 2 * len(first & second) >= max(1, min(len(first), len(second)))

    counts = Counter(sets)
    typical = max(counts, key=lambda a: sum(n for b, n in counts.items() if related(a, b)))
    reference = frozenset(space.names) if space else typical
    strangers = [
        s.name for s, own in zip(studies, sets, strict=True) if not related(own, reference)
    ]
    if strangers:
        other = "the space" if space else repr(studies[sets.index(typical)].name)
        raise InputError(
            f"{', '.join(map(repr, strangers))} and {other} have too little in common: the latter "
            f"has {', '.join(sorted(reference))}. Choose with --studies, or leave out a file."
        )


def infer_space(studies: Sequence[PastStudy]) -> Space:
    """Over every range and choice that any study had. Constants teach nothing, and go."""
    of_numbers = split_mixed(studies)
    space = _flat_space(studies)
    # A rare blank is an accident, unless a rare choice explains it. It could hide a parent.
    choices = {name for name, p in space.parameters.items() if isinstance(p, Choice)}
    conditions = _conditions(space, studies) | of_numbers
    branches = [name for name, when in conditions.items() if choices >= set(when)]
    for study in studies:
        if not study.declared:
            always = ~np.isin(space.names, [*branches, *study.blanks])
            blank = np.isnan(_numbers(space, study.params)) & always
            study.leave_out((blank & _rare(blank, np.ones_like(blank))).any(axis=1), "incomplete")
    conditions = _conditions(space, studies) | of_numbers
    for study in studies:
        for name in set(study.params) & set(space.names) - set(conditions) - set(study.declared):
            _fill(study, name)
    conditions |= split_mixed(studies)
    parameters = {n: p for n, p in _flat_space(studies).parameters.items() if p.axis.levels != 1}
    if not parameters:
        raise InputError("No parameter takes more than one value.")
    conditions = {n: when for n, when in conditions.items() if when.keys() <= parameters.keys()}
    return Space({name: replace(p, when=conditions.get(name)) for name, p in parameters.items()})


def fill_blanks(space: Space, studies: Sequence[PastStudy]) -> None:
    """Where a given space has the choice that a table's blanks stand for."""
    for study in studies:
        for name in set(study.params) & set(space.names) - set(study.declared):
            parameter, word = space.parameters[name], study.blanks.get(name, NONE)
            if isinstance(parameter, Choice) and value_key(word) in choice_keys(parameter):
                _fill(study, name)


def _fill(study: PastStudy, name: str) -> None:
    """pandas writes None as a blank."""
    column = study.params[name]
    if column.isna().any() and column.notna().any():
        study.params[name] = column.astype(object).fillna(study.blanks.get(name, NONE))


def as_arrays(study: PastStudy, space: Space) -> Study:
    """Each configuration once, in an order that doesn't depend on that of the rows."""
    numbers = _numbers(space, study.params)
    active = space.placed(numbers)[1]
    filled = study.params.reindex(columns=space.names).notna().to_numpy()
    unknown = active & np.isnan(numbers)
    outside = (unknown & filled).any(axis=1)
    incomplete = np.logical_or((unknown & _rare(unknown, active)).any(axis=1), unknown.all(axis=1))
    study.leave_out(outside, "outside the space")
    study.leave_out(incomplete[~outside], "incomplete")
    table = pd.DataFrame(np.where(active, numbers, np.nan)[~outside & ~incomplete])
    configs = list(table)
    table["loss"] = study.scores * (-1 if study.direction == "maximize" else 1)
    repeated = table.duplicated().to_numpy()
    study.leave_out(repeated, "repeated")
    means = table[~repeated].groupby(configs, dropna=False, as_index=False).mean()
    finished = means[configs].to_numpy(float)
    return Study(study.name, finished, means.loss.to_numpy(float), _stopped(study, space))


def _stopped(study: PastStudy, space: Space) -> Floats:
    """Those whose whole configuration is known, each once."""
    numbers = _numbers(space, study.stopped)
    active = space.placed(numbers)[1]
    is_whole = ~(active & np.isnan(numbers) & np.isin(space.names, study.params.columns)).any(
        axis=1
    )
    table = pd.DataFrame(np.where(active, numbers, np.nan)[is_whole]).drop_duplicates()
    return table.sort_values(list(table)).to_numpy(float)


def _conditions(space: Space, studies: Sequence[PastStudy]) -> dict[str, dict[str, Any]]:
    """A study that never has a parameter says nothing of when it is active."""
    numbers = [_numbers(space, study.params) for study in studies]
    has = [np.broadcast_to(~np.isnan(block).all(axis=0), block.shape) for block in numbers]
    slack = 0.0 if all(study.declared for study in studies) else _RARE / 2
    return infer_conditions(space.parameters, np.vstack(numbers), np.vstack(has), slack)


def _flat_space(studies: Sequence[PastStudy]) -> Space:
    names = sorted({name for study in studies for name in study.params}, key=str.casefold)
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"There are {len(names):,} parameters, over the {MAX_PARAMETERS} allowed.")
    parameters = {}
    for name in names:
        declared, shown = values_of(name, studies)
        if not (declared or any(map(len, shown))):
            continue
        parameter = merge_parameter(declared, shown, _opening(name, studies))
        if isinstance(parameter, Choice) and parameter.axis.levels > MAX_CHOICES:
            raise InputError(
                f"{name!r} has {parameter.axis.levels:,} different texts, over the {MAX_CHOICES} "
                "allowed. If it isn't a parameter, list those that are with --parameters."
            )
        parameters[name] = parameter
    return Space(parameters)


def _opening(name: str, studies: Sequence[PastStudy]) -> Floats:
    cells = [
        cell
        for study in studies
        if study.opening and name in study.params
        for cell in study.params[name].reindex(study.opening).dropna()
    ]
    return np.array([cell for cell in cells if isinstance(cell, float)])


def _rare(blank: Mask, expected: Mask) -> Mask:
    return blank.sum(axis=0) <= np.maximum(_RARE * expected.sum(axis=0), 1)


def _numbers(space: Space, params: pd.DataFrame) -> Floats:
    numbers = np.full((len(params), len(space)), math.nan)
    for column, (name, parameter) in enumerate(space.parameters.items()):
        if name in params:
            numbers[:, column] = _column_numbers(parameter, params[name])
    return np.where(np.isinf(numbers), math.nan, numbers)


def _column_numbers(parameter: Parameter, values: pd.Series) -> Floats:
    if values.dtype == float and not isinstance(parameter, Choice):
        return values.to_numpy()
    codes, distinct = pd.factorize(values)
    keys = list(map(value_key, distinct.tolist()))
    if isinstance(parameter, Choice):
        indices = {key: index for index, key in enumerate(choice_keys(parameter))}
        numbers = [indices.get(key, math.nan) for key in keys]
    else:
        numbers = [key if isinstance(key, float) else math.nan for key in keys]
    return np.array([*numbers, math.nan])[codes]  # a blank's code is -1
