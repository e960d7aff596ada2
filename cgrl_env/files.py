"""Our files: written whole or not at all, with a version, and read through migrations."""

import json
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO

import numpy as np

from cgrl_env.errors import InputError

Migrations = Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]]
"""For each older version of a format, how its content becomes that of the next version."""
_NONE: Migrations = MappingProxyType({})


def as_path(path: str | os.PathLike[str]) -> Path:
    """A path that a user gave, with `~` for their home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, since Path's raises for an unknown user


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:  # a full disk names no file, and a missing folder the wrong one
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def new_folder(parent: Path, stem: str) -> Path:
    """Make `parent/<stem>_<n>`, with an `n` above any that is there."""
    parent.mkdir(parents=True, exist_ok=True)
    matches = (re.fullmatch(rf"{re.escape(stem)}_(\d+)", path.name) for path in parent.iterdir())
    taken = [int(match[1]) for match in matches if match]
    for number in count(max(taken, default=0) + 1):
        with suppress(FileExistsError):  # a run that started at the same moment took it
            (parent / f"{stem}_{number}").mkdir()
            break
    return parent / f"{stem}_{number}"


def format_header(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"cgrl-{kind}", "version": version}


def require_format(
    content: Any,
    kind: str,
    version: int,
    path: os.PathLike[str] | str,
    migrations: Migrations = _NONE,
) -> dict[str, Any]:
    """A file's `content` in the current `version` of its format. The file stays as it is."""
    found = content.get("version") if isinstance(content, dict) else None
    if type(found) is not int or found < 1 or content.get("format") != f"cgrl-{kind}":
        raise InputError(f"{path} isn't a CGRL {kind} file.")
    if found > version:
        raise InputError(
            f"{path} is from a newer release: it has {kind} format version {found}, and this "
            f"release reads up to version {version}. Upgrade CGRL."
        )
    for older in range(found, version):
        migrate = migrations[older]
        with reporting_damage(path):
            content = migrate(content) | format_header(kind, older + 1)
    return content


def write_json(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    header = format_header(kind, version)
    with replacing(path) as file:
        file.write(json.dumps(header | content, indent=2, ensure_ascii=False).encode() + b"\n")


def read_json(
    path: Path, kind: str, version: int, migrations: Migrations = _NONE
) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path.parent} isn't a whole {kind} folder. {path.name}: {error}"
        ) from None
    return require_format(content, kind, version, path, migrations)


def write_arrays(
    path: Path, kind: str, version: int, header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    """An .npz file of plain arrays, with JSON as the array `header`."""
    text = json.dumps(format_header(kind, version) | header)
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, header=np.array(text), **arrays)


@contextmanager
def reading_arrays(
    path: Path, kind: str, version: int, max_bytes: int, migrations: Migrations = _NONE
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Its header and arrays. Nothing is unpickled, and content that doesn't fit is damage.

    A migration finds the arrays in the header, under "arrays".
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise InputError(f"it unpacks to over {max_bytes // 2**20} MB")
        with np.load(path, allow_pickle=False) as content:
            arrays = dict(content)
        header = json.loads(str(arrays.pop("header"))) | {"arrays": arrays}
    except Exception as error:  # a damaged archive fails in many ways, with no common base
        raise InputError(f"{path} is damaged, or isn't a CGRL {kind} file ({error}).") from None
    header = require_format(header, kind, version, path, migrations)
    with reporting_damage(path):
        yield header, header.pop("arrays")


@contextmanager
def reporting_damage(path: os.PathLike[str] | str) -> Iterator[None]:
    """Around the code that makes sense of a file, which damage can fail in any way."""
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{path} is damaged ({cause}).") from None


def write_csv(table: Any, path: Path) -> None:
    """Write a DataFrame. Text that a spreadsheet would run as a formula gets a leading quote."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    table = table.copy(deep=False)
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(as_text)
    with replacing(path) as file:
        table.rename(columns=as_text).to_csv(file, index=False)
