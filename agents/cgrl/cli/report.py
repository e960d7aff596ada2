"""Write a stored study's report, as one HTML page."""

import argparse
import gc

from cgrl_env.files import as_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("storage", help="a SQLite or journal file, or a database's URL")
    add("--study-name", metavar="NAME", help="(default: the latest study)")
    add("-o", "--output", type=as_path, default="report.html", help="(default: report.html)")


def run(options: argparse.Namespace) -> int:
    from cgrl.running.result import Result
    from cgrl.running.stored_studies import load_study

    gc.disable()  # a study is millions of objects that all stay, and that it would keep scanning
    try:
        Result.of(load_study(options.storage, options.study_name)).report(options.output)
    finally:
        gc.freeze()
        gc.enable()
    print(f"Wrote {options.output}")
    return 0
