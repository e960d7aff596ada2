"""One row of the table, and how its two sides are measured."""

import contextlib
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import NamedTuple

Side = Callable[[], float]
"""Returns seconds. It has to pickle."""
_SCOPES = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN


class Row(NamedTuple):
    what: str
    ours: Side
    peer: str
    theirs: Side
    is_large: bool = False
    """Whether its memory stands out from that of the imports."""


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """For each call, with that of the processes that it has waited for."""

    def spent() -> float:
        return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, _SCOPES))

    started = spent()
    for _ in range(repeats):
        work()
    return (spent() - started) / repeats


def run_side(side: Side) -> tuple[float, float]:
    """Its seconds, and the peak memory in MB."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(sys.stderr),
    ):
        seconds = side()
    return seconds, max(resource.getrusage(scope).ru_maxrss for scope in _SCOPES) / 1024
