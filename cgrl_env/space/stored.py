"""A space as plain JSON values."""

import math
from typing import Any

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
