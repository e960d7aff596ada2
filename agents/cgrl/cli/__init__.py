"""The `cgrl` command."""

import argparse
import importlib
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from cgrl_env.errors import InputError, unknown
from cgrl_env.urls import hide_passwords

COMMANDS = {
    "tune": "tune any program",
    "report": "write a study's report",
    "train": "learn a policy",
    "evaluate": "score a policy, or compare methods",
}
"""Each is a module here, with `add_arguments` and `run`."""
_BARE = ("command", "program")  # arguments with no flag


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def _report_thread(failure: threading.ExceptHookArgs) -> None:
    # TensorBoard's writer raises a full disk's error again in the main thread, which reports it.
    is_writer = type(failure.thread).__module__.startswith("tensorboard")
    if not (is_writer and isinstance(failure.exc_value, OSError)):
        threading.__excepthook__(failure)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 130 after Ctrl-C."""
    parser = _Parser(
        prog="cgrl", description="A hyperparameter optimiser that learns.", suggest_on_error=True
    )
    commands = parser.add_subparsers(dest="command", required=True)
    arguments = sys.argv[1:] if arguments is None else arguments
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name == chosen:  # so that no command waits for another's imports
            module = importlib.import_module(f"cgrl.cli.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
    threading.excepthook = _report_thread
    try:
        options, extras = parser.parse_known_args(arguments)
        if extras:
            flags = [f"--{name.replace('_', '-')}" for name in vars(options) if name not in _BARE]
            raise unknown("option", extras[0].partition("=")[0], flags)
        return module.run(options)
    except (InputError, OSError) as error:
        print(hide_passwords(" ".join(f"error: {error}".splitlines())), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
