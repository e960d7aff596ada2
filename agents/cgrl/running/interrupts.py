"""Noticing Ctrl-C even if the code that it interrupts swallows it, as scikit-learn's MLP does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def noticing_ctrl_c(pressed: threading.Event) -> Iterator[None]:
    """Sets `pressed`, and ends with KeyboardInterrupt whatever became of the first one."""
    previous = signal.getsignal(signal.SIGINT)
    if not callable(previous) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def notice(*arguments: Any) -> None:
        try:
            previous(*arguments)
        except KeyboardInterrupt:
            pressed.set()
            raise

    signal.signal(signal.SIGINT, notice)
    try:
        yield
    except Exception as error:
        if pressed.is_set():
            raise KeyboardInterrupt from error
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is notice:
            signal.signal(signal.SIGINT, previous)
    if pressed.is_set():
        raise KeyboardInterrupt
