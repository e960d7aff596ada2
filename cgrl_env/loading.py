"""Finding the object that a user names on the command line."""

import importlib
import runpy
from functools import cache
from pathlib import Path
from typing import Any

from cgrl_env.errors import InputError, require_known


def short_name(reference: str) -> str:
    """The name alone, of `file.py:name`. A built-in's name stays as it is."""
    return reference.rpartition(":")[2]


@cache
def load_object(reference: str) -> Any:
    """The object named by `package.module:name` or `path/to/file.py:name`."""
    source, _, name = reference.rpartition(":")
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise InputError(f"{reference} names the file {source}, which doesn't exist.")
        names = runpy.run_path(source, run_name=Path(source).stem)
    else:
        try:
            names = vars(importlib.import_module(source))
        except ModuleNotFoundError as error:
            raise InputError(f"{reference} can't be imported: {error}.") from None
    require_known(f"name in {source}:", name, names)
    return names[name]
