"""A parameter of numbers and words, such as `gamma`, as a choice and a conditional number."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cgrl.records.parameters import needs_range, numbers_and_words
from cgrl.records.past_study import PastStudy, values_of
from cgrl_env.space import Choice, Space
from cgrl_env.space.matching import match_names, switches, value_key

NUMBER = "a number"


def split_mixed(studies: Sequence[PastStudy]) -> dict[str, dict[str, Any]]:
    """Give each such parameter a `<name>_kind`. Returns the conditions of the numbers."""
    names, conditions = {name for study in studies for name in study.params}, {}
    for name in sorted(names):
        declared, shown = values_of(name, studies)
        if not declared and all(array.dtype == float for array in shown):
            continue
        numbers, words = numbers_and_words(declared, shown)
        if words and needs_range(declared, numbers):
            kind = f"{name}_kind"
            while kind in names:
                kind += "_"
            for study in studies:
                if name in study.params:
                    _split(study, name, kind, name, NUMBER)
            conditions[name] = {kind: [NUMBER]}
    return conditions


def split_as_in(space: Space, studies: Sequence[PastStudy]) -> None:
    """Where a given space has a choice and a number for what a study has in one column."""
    for switch in switches(space):
        kind, number = space.names[switch.choice], space.names[switch.column]
        option = space.parameters[kind].value(switch.option)
        for study in studies:
            for name in match_names(list(study.params), [switch.name]):
                if not ({kind, number} - {name}) & set(study.params):
                    _split(study, name, kind, number, option)


def _split(study: PastStudy, name: str, kind: str, number: str, option: Any) -> None:
    column = study.params[name].astype(object)
    keys = column.map(value_key, na_action="ignore")
    is_word = keys.map(lambda key: isinstance(key, str)).astype(bool)
    study.params = study.params.drop(columns=name)
    study.params[kind] = column.where(is_word | column.isna(), option)
    study.params[number] = keys.where(~is_word, np.nan).astype(float)
    if name in study.blanks:
        study.blanks[kind] = study.blanks.pop(name)
    if declared := study.declared.pop(name, None):
        numbers, words = numbers_and_words(declared, [])
        ranges = [parameter for parameter in declared if not isinstance(parameter, Choice)]
        study.declared[kind] = [Choice([option, *words])]
        study.declared[number] = [*ranges, Choice(numbers.tolist())]
