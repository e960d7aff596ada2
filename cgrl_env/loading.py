"""Finding the object that a user names on the command line."""

import importlib
import pkgutil
import runpy
import sys
from functools import cache
from pathlib import Path
from typing import Any

from cgrl_env.errors import InputError, require_known
from cgrl_env.files import as_path

_USER_FOLDERS: set[Path] = set()


def short_name(reference: str) -> str:
    """The name alone, of `file.py:name`. A built-in's name stays as it is."""
    return reference.rpartition(":")[2]


def load_object(reference: str) -> Any:
    """The object named by `package.module:name` or `path/to/file.py:name`."""
    source, _, name = reference.rpartition(":")
    is_file, path = source.endswith(".py"), as_path(source)
    if is_file and not path.is_file():
        raise InputError(f"{reference} names the file {source}, which doesn't exist.")
    try:
        names = _run_file(path.resolve()) if is_file else vars(importlib.import_module(source))
    except (ImportError, SyntaxError) as error:
        raise InputError(f"{reference} can't be imported: {error}.") from None
    require_known(f"name in {source}:", name, names)
    return names[name]


@cache
def _run_file(path: Path) -> dict[str, Any]:
    """As for a script, its folder comes first on the import path."""
    folder = path.parent
    # Two folders may each have a `utils.py`, and this file must not get the other one.
    for other in _USER_FOLDERS - {folder}:
        shared = _module_names(folder) & _module_names(other)
        for name in [name for name in sys.modules if name.partition(".")[0] in shared]:
            if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(other):
                del sys.modules[name]
    _USER_FOLDERS.add(folder)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    return runpy.run_path(str(path), run_name=path.stem)


def _module_names(folder: Path) -> set[str]:
    return {module.name for module in pkgutil.iter_modules([str(folder)])}
