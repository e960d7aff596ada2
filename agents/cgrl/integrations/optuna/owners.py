"""Telling whether the process that runs a trial is still alive."""

import os
import socket
from pathlib import Path
from typing import Any

import psutil


def this_process() -> dict[str, Any]:
    return {"host": _host(), "pid": os.getpid(), "started": _started(os.getpid())}


def is_alive(owner: dict[str, Any] | None) -> bool | None:
    """None if it can't be told from here."""
    if owner is None or owner["host"] != _host():
        return None
    try:
        # A process id can be reused, but not with the same start time.
        same = abs(_started(owner["pid"]) - owner["started"]) < 0.5
        return same and psutil.Process(owner["pid"]).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None


def _host() -> str:
    """Where a process id means the same. Containers and machines can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    container = namespace.stat().st_ino if namespace.exists() else 0
    return f"{socket.gethostname()} {psutil.boot_time():.0f} {container}"


def _started(pid: int) -> float:
    # Counted from boot, which a change of the clock doesn't move.
    return psutil.Process(pid).create_time() - psutil.boot_time()
