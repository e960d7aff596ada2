"""One run of a program: its output, its log, and ending it with all that it has started."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import psutil

MAX_LINE_BYTES = 2**20
_TAIL_BYTES = 4096
_GRACE_SECONDS = 3.0
_DRAIN_SECONDS = 1.0


class Job:
    """All of its output is appended to `log`. Any thread may stop it."""

    def __init__(self, arguments: Sequence[str], log: Path) -> None:
        self._arguments, self._log = arguments, log
        self.tails = {"stdout": b"", "stderr": b""}
        """The end of each stream. In the log, their order is only roughly that of their writing."""
        self._events: SimpleQueue[bytes | Exception | None] = SimpleQueue()
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._is_stopped = threading.Lock(), False

    def run(self, timeout: float | None) -> Iterator[bytes]:
        """The lines of standard output that may be JSON objects, as they come.

        Raises `TimeoutExpired`, `CalledProcessError`, or what kept the program from starting.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        # Ctrl-C interrupts only the main thread, so it can't part a new process from its record.
        threading.Thread(target=self._supervise, daemon=True).start()
        while True:
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                if self._process is None or self._process.returncode is None:
                    raise subprocess.TimeoutExpired(self._arguments, timeout or 0)
                left = None  # it ended in time, and only its lines are late
            with contextlib.suppress(Empty):
                if (event := self._events.get(timeout=left)) is None:
                    return
                if isinstance(event, Exception):
                    raise event
                yield event

    def stop(self) -> None:
        """Ask it and its descendants to end, and kill those that haven't after a few seconds."""
        with self._lock:
            self._is_stopped = True
        if (process := self._process) is None:
            return
        family = []
        try:
            if process.returncode is None:
                # A launcher such as torchrun gives each worker a process group of its own.
                with contextlib.suppress(psutil.Error):
                    leader = psutil.Process(process.pid)
                    family = [leader, *leader.children(recursive=True)]
                for member in family:
                    with contextlib.suppress(psutil.Error):
                        member.terminate()
                _wait_for(family)
        finally:
            for member in family:
                with contextlib.suppress(psutil.Error):
                    member.kill()
            if os.name == "posix":  # those that outlived their parent
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        _wait_for(family)

    def _supervise(self) -> None:
        try:
            with self._lock:
                if self._is_stopped:
                    return
                self._process = process = subprocess.Popen(
                    self._arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env={"PYTHONUNBUFFERED": "1", **os.environ},  # or steps would come too late
                    start_new_session=True,
                )
            readers = [
                threading.Thread(
                    target=self._read, args=[getattr(process, name), name], daemon=True
                )
                for name in self.tails
            ]
            for reader in readers:
                reader.start()
            status = process.wait()
            for reader in readers:
                reader.join(_DRAIN_SECONDS)  # a process that it left behind may hold the pipe open
            if status:
                raise subprocess.CalledProcessError(status, self._arguments)
        except Exception as error:
            self._events.put(error)
        finally:
            self._events.put(None)

    def _read(self, stream: Any, name: str) -> None:
        read = stream.readline if name == "stdout" else stream.read1
        try:
            with stream, self._log.open("ab", buffering=0) as log:
                while text := read(MAX_LINE_BYTES):
                    log.write(text)
                    self.tails[name] = (self.tails[name] + text)[-_TAIL_BYTES:]
                    # A progress bar ends its lines with a carriage return.
                    for line in text.split(b"\r") if name == "stdout" else ():
                        if line.rstrip().endswith(b"}"):
                            self._events.put(line)
        except OSError as error:
            self._events.put(error)


def _wait_for(family: list[psutil.Process]) -> None:
    """psutil's own wait would reap our child, and wait on orphans that nobody reaps."""

    def runs(member: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(runs, family)) and time.monotonic() < deadline:
        time.sleep(0.005)
