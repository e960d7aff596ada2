"""A command line with `{name}` for each parameter."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from cgrl_env.errors import InputError, unknown
from cgrl_env.space import Config

TRIAL = "trial"

# Braces that hold no name stay as they are, so JSON and `${HOME}` need no escaping.
_NAME = r" *[^\W\d][\w./-]*(?:[:!][^\s{}]+)? *"
_OPTION = re.compile(r"--?[^\W\d][^=\s]*")


class Template:
    def __init__(self, arguments: Sequence[str], names: Collection[str]) -> None:
        name = "|".join([*map(re.escape, names), _NAME])
        self._pattern = re.compile(rf"\{{(\{{(?:{name})\}})\}}|(?<!\$)\{{({name})\}}")
        self._arguments = list(arguments)
        self._names = [[name for _, name in self._pattern.findall(a) if name] for a in arguments]
        used = [name for found in self._names for name in found]
        for name in used:
            if name not in names and name != TRIAL:
                error = unknown("placeholder", f"{{{name}}}", [f"{{{n}}}" for n in names])
                raise InputError(f"{error} To keep the braces, double them.")
        self.unused = [name for name in names if name not in used]
        self.program = None if self._names[0] and " " not in arguments[0] else arguments[0]
        """None if it depends on the configuration."""

    def fill(self, config: Config, trial: int) -> list[str]:
        """An argument with an inactive parameter is left out, and so is the option before it."""
        values, filled = {TRIAL: trial} | config, list[str]()
        follows_option = False
        for argument, names in zip(self._arguments, self._names, strict=True):
            if all(name in values for name in names):
                filled.append(self._pattern.sub(lambda m: m[1] or as_text(values[m[2]]), argument))
            elif follows_option and argument == f"{{{names[0]}}}":
                filled.pop()
            follows_option = not names and bool(_OPTION.fullmatch(argument))
        return filled


def as_text(value: Any) -> str:
    """Text stays as it is, and any other value becomes JSON."""
    if isinstance(value, float) and value < 0:  # many parsers take -1e-05 for an option
        return np.format_float_positional(value, trim="0")
    return value if isinstance(value, str) else as_json(value)


def as_json(value: Any) -> str:
    return json.dumps(value, default=lambda x: x.item() if isinstance(x, np.generic) else str(x))
