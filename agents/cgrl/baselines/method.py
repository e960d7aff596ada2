"""A named method, and what identifies its results."""

import ast
import hashlib
import importlib.metadata
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from cgrl_env.errors import InputError, missing_extra
from cgrl_env.files import as_path
from cgrl_env.tasks import Task


@dataclass(frozen=True)
class Method:
    name: str
    function: str
    """`module:function` or `file.py:function`. It is called with a `Problem` and `settings`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """The distributions that it runs on."""
    sources: tuple[str, ...] = ()
    """The modules, packages and files that it runs on, beside the function's own."""
    extra: str = ""
    """The extra of ours that installs its packages."""
    check: Callable[[Task], object] | None = None
    """Raises `InputError` for a task that it can't run on."""
    takes_trade_offs: bool = False
    """Whether it can run with several objectives, or with a limit."""
    takes_seconds: bool = True
    """Whether it can run on a budget in CPU time."""

    @property
    def runs_users_code(self) -> bool:
        return not self.function.startswith("cgrl.baselines.") or ".own_agent:" in self.function

    def identity(self) -> dict[str, Any]:
        """All that its results depend on. Raises if something that it needs is missing."""
        try:
            versions = {name: _version(name) for name in ("cgrl", "numpy", *self.packages)}
        except importlib.metadata.PackageNotFoundError as error:
            raise missing_extra(self.extra, f"Method {self.name!r}", error.name) from None
        sources = (self.function.rpartition(":")[0], *self.sources)
        return {
            "function": self.function,
            "settings": dict(self.settings),
            "versions": versions,
            "code": [source_digest(source) for source in sources],
        }


_version = cache(importlib.metadata.version)


@cache
def source_digest(source: str) -> str:
    """A hash of a file, module or package. Comments and layout don't change it."""
    if as_path(source).is_file():
        files = [as_path(source)]
    else:
        spec = importlib.util.find_spec(source)
        if spec is None or spec.origin is None:
            raise InputError(f"There is no file or module {source!r}.")
        origin = Path(spec.origin)
        files = sorted(origin.parent.rglob("*.py")) if origin.stem == "__init__" else [origin]
    digest = hashlib.sha256()
    for file in files:
        content = file.read_bytes()
        digest.update(ast.unparse(ast.parse(content)).encode() if file.suffix == ".py" else content)
    return digest.hexdigest()[:16]
