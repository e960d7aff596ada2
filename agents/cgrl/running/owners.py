"""Telling whether the process that runs a trial is still alive."""

import os
import socket
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil
from optuna.trial import FrozenTrial

from cgrl.running.study.log import OWNER

Owner = dict[str, Any]

_OWNER_1 = "cgrl:1:owner"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_NAMESPACE = Path("/proc/self/ns/pid")


def this_process() -> Owner:
    """With all that gives a process id its meaning. No part of it follows the clock."""
    return {
        "host": socket.gethostname(),
        "boot": _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else None,
        "container": _NAMESPACE.stat().st_ino if _NAMESPACE.exists() else 0,
        "pid": os.getpid(),
        "started": _started(os.getpid()),
    }


def owner_of(trial: FrozenTrial) -> Owner | None:
    marks = trial.system_attrs
    if OWNER in marks or _OWNER_1 not in marks:
        return marks.get(OWNER)
    # Version 1 named the boot by its time, which a change of the clock moves.
    host, _, container = f"{marks[_OWNER_1]['host']} 0 0".split()[:3]
    return marks[_OWNER_1] | {"host": host, "boot": None, "container": int(container)}


def is_alive(owner: Owner | None, since: datetime | None = None) -> bool | None:
    """None if it can't be told from here. `since` is a time at which it was alive."""
    here = this_process()
    if owner is None or owner["host"] != here["host"]:
        return None
    if owner["boot"] not in (None, here["boot"]):
        # If it was alive after our boot, it is on another machine of the same name.
        return False if since and since.timestamp() < psutil.boot_time() else None
    if owner["container"] != here["container"]:
        return None
    try:
        if psutil.Process(owner["pid"]).status() == psutil.STATUS_ZOMBIE:
            return False
        # A process id can be reused, but not with the same start time.
        same = abs(_started(owner["pid"]) - owner["started"]) < 0.5
    except psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError:
        return False
    except psutil.AccessDenied, PermissionError:
        return None
    return same if psutil.LINUX else same or None  # elsewhere, the clock may have moved it


def _started(pid: int) -> float:
    if not psutil.LINUX:
        return psutil.Process(pid).create_time()
    ticks_since_boot = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
    return int(ticks_since_boot) / os.sysconf("SC_CLK_TCK")
