"""Writing files so that an interruption never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from cgrl_env.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_format(header: Any, kind: str, version: int, path: os.PathLike[str] | str) -> None:
    """Check the `format` and `version` that each of our files starts with."""
    if not isinstance(header, dict) or header.get("format") != f"cgrl-{kind}":
        raise InputError(f"{path} isn't a CGRL {kind} file.")
    if header.get("version") != version:
        raise InputError(
            f"{path} has {kind} format version {header.get('version')!r}, and this release "
            f"reads version {version}. Upgrade CGRL."
        )
