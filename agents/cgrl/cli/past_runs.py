"""The flags that say which past runs to learn from."""

import argparse
from typing import TYPE_CHECKING, Any

from cgrl_env.errors import InputError
from cgrl_env.loading import load_object

if TYPE_CHECKING:
    from cgrl_env.tasks.recorded.records import Records

_OPTIONS = ("studies", "score", "direction", "parameters", "study_column", "space", "encoding")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("learning from past runs")

    def add(flag: str, metavar: str, text: str) -> None:
        group.add_argument(flag, nargs="+", action="extend", metavar=metavar, help=text)

    add("--runs", "SOURCE", "Optuna storage URLs, and SQLite, journal, CSV and .xlsx files")
    add("--studies", "NAME", "the studies to take from the storages (default: all)")
    add("--score", "[FILE=]NAME", "a table's score column, or one of a study's objectives")
    add("--direction", "[FILE=]WAY", "minimize or maximize, for tables that don't tell")
    add("--parameters", "COLUMN", "a table's parameter columns, where its layout doesn't tell")
    add("--encoding", "[FILE=]NAME", "a CSV file's encoding, such as cp1252 (default: detect)")
    group.add_argument("--study-column", metavar="COLUMN", help="splits a table into studies")
    group.add_argument("--space", help="a ConfigSpace JSON file, or file.py:NAME (default: infer)")


def read_records(options: argparse.Namespace) -> Records | None:
    given: dict[str, Any] = {n: getattr(options, n) for n in _OPTIONS if getattr(options, n)}
    if not options.runs:
        if given:
            raise InputError(f"--{next(iter(given)).replace('_', '-')} goes with --runs.")
        return None
    from cgrl.records.reading import read_runs

    for name in given.keys() & {"score", "direction", "encoding"}:
        pairs = [value.rpartition("=")[::2] for value in given[name]]
        given[name] = {file or "*": value for file, value in pairs}
        if len(given[name]) < len(pairs):
            raise InputError(f"--{name} takes one value for all tables, or FILE=VALUE for each.")
    if ".py:" in given.get("space", ""):
        given["space"] = load_object(given["space"])
    return read_runs(*options.runs, **given)
