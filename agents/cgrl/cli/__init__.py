"""The `cgrl` command."""

import argparse
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from cgrl.cli import evaluate, report, train, tune
from cgrl_env.errors import InputError, unknown
from cgrl_env.urls import hide_passwords

COMMANDS = {"tune": tune, "report": report, "train": train, "evaluate": evaluate}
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
    for name, module in COMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    threading.excepthook = _report_thread
    try:
        options, extras = parser.parse_known_args(arguments)
        if extras:
            flags = [f"--{name.replace('_', '-')}" for name in vars(options) if name not in _BARE]
            raise unknown("option", extras[0].partition("=")[0], flags)
        return COMMANDS[options.command].run(options)
    except (InputError, OSError) as error:
        print(hide_passwords(" ".join(f"error: {error}".splitlines())), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
