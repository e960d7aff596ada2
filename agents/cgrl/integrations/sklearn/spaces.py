"""Reading `param_distributions`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from cgrl.spaces import as_space
from cgrl_env.errors import InputError
from cgrl_env.space import Choice, Config, Parameter, Space
from cgrl_env.space.rules import clauses

_BRANCH = "branch"


def read_space(description: Any) -> tuple[Space, Callable[[Config], Config]]:
    """The space, and how its configurations become the estimator's parameters.

    A list of dicts is a choice among them, each with parameters of its own.
    """
    branches = description if isinstance(description, list) else [description]
    if len(branches) == 1 and branches[0] != {}:
        return _as_space(branches[0]), dict
    if not branches or not all(isinstance(branch, Mapping) for branch in branches):
        raise InputError(f"param_distributions must be a space or a list of dicts: {description!r}")
    parameters: dict[str, Parameter] = {_BRANCH: Choice([str(i) for i in range(len(branches))])}
    for index, branch in enumerate(branches):
        for name, parameter in (_as_space(branch).parameters if branch else {}).items():
            when = [
                {_BRANCH: [str(index)]} | {f"{index}:{key}": test for key, test in clause.items()}
                for clause in clauses(parameter.when) or [{}]
            ]
            parameters[f"{index}:{name}"] = replace(parameter, when=when)

    def to_params(config: Config) -> Config:
        return {key.partition(":")[2]: value for key, value in config.items() if key != _BRANCH}

    return Space(parameters), to_params


def _as_space(description: Any) -> Space:
    """As in scikit-learn, a tuple lists choices, even if it is a pair of numbers."""
    if isinstance(description, Mapping) and any(isinstance(v, tuple) for v in description.values()):
        description = {n: list(v) if isinstance(v, tuple) else v for n, v in description.items()}
    return as_space(description)
