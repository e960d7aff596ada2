"""A space as plain JSON values, and matching a stored space with a live one."""

import math
from dataclasses import replace
from typing import Any

from cgrl_env.errors import InputError
from cgrl_env.space.parameters import Choice, Float, Int, Parameter, When
from cgrl_env.space.rules import Range, Relation, clauses, wanted_values
from cgrl_env.space.space import Space


def dump_space(space: Space) -> dict[str, Any]:
    """`space` with each choice replaced by its label."""

    def wanted(parent: Parameter, value: Any) -> Any:
        if isinstance(value, Range):
            return {end: float(x) for end, x in vars(value).items() if math.isfinite(x)}
        number = parent.number(value)
        return parent.labels[int(number)] if isinstance(parent, Choice) else number

    def condition(when: When) -> list[dict[str, list[Any]]]:
        parents = space.parameters
        return [
            {
                name: [wanted(parents[name], v) for v in wanted_values(parents[name], values)]
                for name, values in clause.items()
            }
            for clause in clauses(when)
        ]

    return {
        "parameters": [
            {"name": name, **_domain(parameter), "when": condition(parameter.when)}
            for name, parameter in space.parameters.items()
        ],
        "forbidden": [
            {**vars(ban), "when": condition(ban.when)}
            if isinstance(ban, Relation)
            else {"when": condition(ban)}
            for ban in space.forbidden
        ],
    }


def load_space(stored: dict[str, Any]) -> Space:
    def with_ranges(entry: dict[str, Any]) -> dict[str, Any]:
        when = [
            {
                name: [Range(**value) if isinstance(value, dict) else value for value in values]
                for name, values in clause.items()
            }
            for clause in entry["when"]
        ]
        return {**entry, "when": when[0] if len(when) == 1 else when or None}

    kinds: dict[str, Any] = {"Float": Float, "Int": Int, "Choice": Choice}
    parameters = {}
    for entry in map(with_ranges, stored["parameters"]):
        name, kind = entry.pop("name"), entry.pop("kind")
        parameters[name] = kinds[kind](**entry)
    bans = map(with_ranges, stored["forbidden"])
    return Space(parameters, [Relation(**ban) if "left" in ban else ban["when"] for ban in bans])


def _domain(parameter: Parameter) -> dict[str, Any]:
    if isinstance(parameter, Choice):
        return {"kind": "Choice", "choices": parameter.labels, "ordered": parameter.has_order}
    low, high, step, log = parameter.axis
    scale = {"log": log} | ({"log_grid": True} if parameter.log_grid else {})
    if isinstance(parameter, Int):
        return {"kind": "Int", "low": int(low), "high": int(high), "step": int(step), **scale}
    return {"kind": "Float", "low": low, "high": high, "step": step or None, **scale}


def same_domain(first: Parameter, second: Parameter) -> bool:
    """Whether both take the same values, on the same scale. The order of choices is free."""
    if isinstance(first, Choice) and isinstance(second, Choice):
        return set(first.labels) == set(second.labels)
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
            choices = [options[label] for label in target.labels]
            aligned[name] = replace(parameter, choices=choices, ordered=target.has_order)
    return Space(aligned, space.forbidden)
