"""Tune any program: run a command for each trial, and read its metrics from lines of JSON."""

import argparse
import contextlib
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgrl.cli.assignments import parse_assignments
from cgrl.spaces import as_space
from cgrl_env.errors import InputError
from cgrl_env.files import as_path, new_folder
from cgrl_env.loading import load_object
from cgrl_env.search import Goal, search_settings
from cgrl_env.space import Space

if TYPE_CHECKING:
    from cgrl.running.result import Result

_PRUNERS = {"median": "MedianPruner", "hyperband": "HyperbandPruner"}
_MAX_SECONDS = 1e9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --space FILE --minimize METRIC [options] -- COMMAND ..."
    parser.epilog = "example: cgrl tune --space space.yaml --minimize loss -- ./job --lr {lr}"

    def many(flag: str, metavar: str, text: str) -> None:
        add(flag, nargs="+", action="extend", default=[], metavar=metavar, help=text)

    add = parser.add_argument
    add("program", nargs="*", metavar="COMMAND", help="with {name} for each parameter")
    add("--space", required=True, metavar="FILE", help="YAML, ConfigSpace JSON, or file.py:NAME")
    many("--minimize", "METRIC", "the metrics to lower")
    many("--maximize", "METRIC", "the metrics to raise")
    many("--limit", "LIMIT", "such as 'latency <= 20'")
    add("--noisy", action="store_true", help="repeat promising trials, for an honest best value")
    add("--budget", type=int, help="trials, with earlier ones (default: 100, unless --timeout)")
    add("--timeout", type=_seconds, metavar="SECONDS", help="after which no trial starts")
    add("--trial-timeout", type=_seconds, metavar="SECONDS", help="after which a trial fails")
    add("-j", "--workers", type=int, default=1, help="trials at once; -1 for one on each core")
    add("--pruner", default="auto", choices=["auto", "none", *_PRUNERS], help="(default: auto)")
    many("--start", "CONFIG", "to try first: '{lr: 0.01}', or a YAML file of one or a list")
    many("--policy", "POLICY", "files or shipped names, or none (default: auto)")
    many("--search", "NAME=VALUE", "the search's settings: preset=paper")
    many("--callback", "FILE.py:NAME", "functions to call after each trial, as for minimize")
    add("--seed", type=int)
    add("--storage", help="a SQLite file or a database's URL (default: memory)")
    add("--study-name", metavar="NAME", help="the study to resume or share there")
    add("--report", type=as_path, metavar="FILE", help="write the HTML report there")
    add("-f", "--log-folder", type=as_path, default="logs", help="for trials' logs (default: logs)")


def run(options: argparse.Namespace) -> int:
    from cgrl.running.minimize import minimize
    from cgrl.running.result import NoResult
    from cgrl.running.shell.command import Command, CommandFailed
    from cgrl.running.shell.template import Template

    if not options.program:
        raise InputError("Give the command after --, such as: -- python job.py --lr {lr}")
    space, goal = _space(options.space), _goal(options)
    template = Template(options.program, space.names)
    if template.program is not None and not shutil.which(template.program):
        raise InputError(
            f"There is no program {template.program!r} to run. Give the command word by word, "
            "with no quotes around the whole, and a script with its interpreter."
        )
    arguments = _arguments(options)
    if template.unused:
        _say(f"The command has no placeholder for: {', '.join(template.unused)}.")
    logs = new_folder(options.log_folder, "tune")
    limited = [limit.metric for limit in goal.limits]
    command = Command(template, goal.names, limited, logs, options.trial_timeout)
    objectives = dict(zip(goal.names, goal.directions, strict=True))
    try:
        with _ending_like_ctrl_c(), contextlib.closing(command):
            result = minimize(
                command.objective, space, objectives=objectives, catch=CommandFailed, **arguments
            )
    except NoResult as error:
        raise InputError(f"{error.problem} The trials' logs are in {logs}.") from None
    finally:
        with contextlib.suppress(OSError):
            logs.rmdir()  # if no trial ran
    _print_result(result, logs)
    if options.report:  # last, so that a path that can't be written loses no result
        result.report(options.report)
    return 0


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= _MAX_SECONDS:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} isn't a number of seconds above 0")


def _space(source: str) -> Space:
    from cgrl.running.shell.space_file import read_space

    return as_space(load_object(source)) if ".py:" in source else read_space(as_path(source))


def _goal(options: argparse.Namespace) -> Goal:
    objectives = dict.fromkeys(options.minimize, "minimize")
    objectives |= dict.fromkeys(options.maximize, "maximize")
    if not objectives or len(objectives) < len(options.minimize + options.maximize):
        raise InputError("Name each metric to optimise once, with --minimize or --maximize.")
    return Goal.named(objectives, options.limit)


def _arguments(options: argparse.Namespace) -> dict[str, Any]:
    """For `minimize`."""
    import optuna

    settings = parse_assignments(options.search)
    search_settings(**settings)  # so that none is taken for another argument
    pruner = None if options.pruner == "none" else options.pruner
    same = ("budget", "timeout", "noisy", "seed", "storage", "study_name")
    return {
        **settings,
        **{name: getattr(options, name) for name in same},
        "limits": options.limit,
        "n_jobs": options.workers,
        "pruner": getattr(optuna.pruners, _PRUNERS[pruner])() if pruner in _PRUNERS else pruner,
        "policy": None if options.policy == ["none"] else options.policy or "auto",
        "start": [config for source in options.start for config in _starts(source)],
        "callbacks": list(map(load_object, options.callback)),
    }


def _starts(source: str) -> list[Any]:
    from cgrl.running.shell.plain_yaml import parse_yaml, read_yaml

    is_text = source.lstrip().startswith(("{", "["))
    content = parse_yaml(source, "--start") if is_text else read_yaml(as_path(source))
    return content if isinstance(content, list) else [content]


@contextlib.contextmanager
def _ending_like_ctrl_c() -> Iterator[None]:
    """A trial has a session of its own, so a scheduler's or a terminal's signal reaches only us."""
    with contextlib.ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and number and signal.getsignal(number) == signal.SIG_DFL:  # not under nohup
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _print_result(result: Result, logs: Path) -> None:
    from cgrl.running.report.wording import advice, headline
    from cgrl.running.shell.template import as_json

    _say(f"The trials' logs are in {logs}." if logs.exists() else "No trial was left to run.")
    _say(headline(result), *advice(result))
    if any(result.surfaces):
        leading = list(result.importances.items())[:5]
        _say("What mattered most: " + ", ".join(f"{name} {share:.0%}" for name, share in leading))
    if result.goal.has_several:
        print(as_json([outcome._asdict() for outcome in result.front]), flush=True)
    else:
        print(as_json(result.best_config), flush=True)


def _say(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)
