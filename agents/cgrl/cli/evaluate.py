"""Score a policy on held-out instances, or compare methods on a suite."""

import argparse
import os
from dataclasses import replace
from pathlib import Path

from cgrl.advice.policy import find_policy, shipped_policies
from cgrl.baselines.method import Method
from cgrl.baselines.own_agent import OwnAgent
from cgrl.baselines.registry import METHODS, find_method
from cgrl.benchmark.suites import SUITES, Instance, find_suite, split_suite
from cgrl.cli.assignments import parse_assignments
from cgrl.training.run_folder import RunFolder
from cgrl_env.errors import InputError, require_count
from cgrl_env.files import as_path, new_folder
from cgrl_env.loading import short_name

_Policies = list[Path | OwnAgent]
_BUDGET, _CAP = 50, 5_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--env", help="score on one environment (default: the latest run's)")
    where.add_argument("--suite", help=f"{', '.join(SUITES)}, or your own as file.py:NAME")
    add("--split", default="test", help="with --env (default: test)")
    add("--objective", nargs="+", metavar="NAME=VALUE", help="with --env: weights of outputs")
    add("--task", nargs="+", metavar="NAME=VALUE", help="with --env: the task's options")
    add(
        "--policy",
        nargs="+",
        default=[],
        help="files, run folders or shipped names; your own SB3 model as ALGO:model.zip, or your "
        "function of the observation as file.py:name (default with --env: the latest run)",
    )
    add(
        "--methods",
        nargs="+",
        metavar="METHOD",
        help=f"{', '.join(METHODS)}, or your own as file.py:function. cgrl uses the policy, and "
        "cold doesn't. The first is tested against the others (default: cgrl cold random)",
    )
    wanted = parser.add_mutually_exclusive_group().add_argument
    wanted("--front", nargs="+", metavar="METRIC", help="seek the front of these metrics")
    wanted("--limit", metavar="METRIC", help="limit it to what a fifth of the space meets")
    add(
        "--budget",
        type=int,
        help=f"evaluations in a run (default: {_BUDGET}, or {_CAP:,} with --seconds)",
    )
    add("--seconds", type=float, help="a run's CPU time, with the method's own")
    add("--seeds", type=int, default=5, help="runs on each instance (default: 5)")
    add(
        "--also-budgets",
        nargs="+",
        type=int,
        default=[],
        metavar="N",
        help="run the first method with these budgets too, to measure evaluations saved",
    )
    add("--resume", action="store_true", help="reuse the jobs of your own task or method too")
    add("-j", "--workers", type=int, help="(default: one on each core, or one for a GPU)")
    add("--ray", default=os.environ.get("RAY_ADDRESS"), help="a cluster (default: $RAY_ADDRESS)")
    add("-f", "--log-folder", type=as_path, default="logs", help="training runs (default: logs)")
    add(
        "-o",
        "--output",
        type=as_path,
        default="results",
        help="jobs and reports (default: results)",
    )


def run(options: argparse.Namespace) -> int:
    from cgrl.benchmark.comparison import Comparison

    title, suite, policies = _suite(options) if options.suite else _environment(options)
    names = options.methods or (["cgrl", "cold", "random"] if policies else ["cold", "random"])
    methods = [method for name in names for method in _methods(name, policies)]
    if options.front or options.limit:
        objectives, limited = tuple(options.front or ()), options.limit or ""
        suite = [replace(i, objectives=objectives, limited=limited) for i in suite]
    seconds = None if options.seconds is None else [options.seconds] * len(suite)
    if seconds and options.also_budgets:
        raise InputError("--also-budgets counts evaluations, so it doesn't go with --seconds.")
    budget = (_CAP if seconds else _BUDGET) if options.budget is None else options.budget
    comparison = Comparison(methods, suite, budget, options.seeds, seconds)
    others = [replace(comparison, methods=methods[:1], budget=n) for n in options.also_budgets]
    if "cgrl" in names or not options.methods:
        shown = ", ".join(map(str, policies)) or "none, so every search starts cold"
        print(f"Policy: {shown}", flush=True)
    usual = 1 if any(i.task.needs_whole_machine for i in suite) else os.cpu_count() or 1
    workers = usual if options.workers is None else options.workers
    require_count("workers", workers)
    place = options.output, workers, options.ray, options.resume
    outcome = comparison.run(*place)
    smaller = {other.budget: float(other.run(*place).finals.mean()) for other in others}

    from cgrl.benchmark.report import describe, print_report, write_report
    from cgrl.benchmark.tables import make_tables

    description, tables = describe(title, outcome), make_tables(outcome, smaller)
    print_report(description, tables)
    folder = new_folder(options.output, title.partition(" ")[0])
    *files, last = write_report(description, tables, outcome, folder)
    print(f"\nWrote {', '.join(files)} and {last} to {folder}")
    for job, _ in outcome.runs:
        if (kept := job.own_folder(options.output)).is_dir():
            print(f"The trials and result of {job.method.name}, seed {job.seed}, are in {kept}")
    return 1 if outcome.failed.any() else 0


def _policies(options: argparse.Namespace) -> _Policies:
    return [OwnAgent.parse(name) or find_policy(name) for name in options.policy]


def _label(policy: Path | OwnAgent) -> str:
    if isinstance(policy, OwnAgent):
        return policy.label
    return "/".join((policy.parent if RunFolder.holding(policy) else policy).parts[-2:])


def _methods(name: str, policies: _Policies) -> list[Method]:
    """With several policies, "cgrl" stands for each, under the end of its path."""
    if name != "cgrl" or len(policies) < 2:
        return [find_method(name, next(iter(policies), None))]
    labels = list(map(_label, policies))
    labels = labels if len(set(labels)) == len(labels) else list(map(str, policies))
    pairs = zip(policies, labels, strict=True)
    return [replace(find_method(name, path), name=label) for path, label in pairs]


def _suite(options: argparse.Namespace) -> tuple[str, list[Instance], _Policies]:
    if options.objective or options.task or options.split != "test":
        raise InputError("--objective, --task and --split go with --env. A suite fixes them.")
    return short_name(options.suite), find_suite(options.suite), _policies(options)


def _environment(options: argparse.Namespace) -> tuple[str, list[Instance], _Policies]:
    env, task_options = options.env, parse_assignments(options.task)
    if options.objective:
        task_options["objective"] = parse_assignments(options.objective)
    if policies := _policies(options):
        run = RunFolder.holding(policies[0]) if isinstance(policies[0], Path) else None
    else:
        run = RunFolder.latest(options.log_folder, env)
        policy = run.policy if run else shipped_policies().get(env)
        policies = [policy] if policy else []
    if run:
        trained = run.read_settings()
        env = env or trained.env
        task_options = (trained.task_options if env == trained.env else {}) | task_options
        if env == trained.env == "recorded" and not task_options:
            raise InputError(
                f"{run.path} has learned from all its studies, so none is left to score it on. "
                f"Its score on held-out studies is in {run.verdict}."
            )
    if env is None:
        raise InputError("There is no training run to score. Give --env or --suite.")
    suite = split_suite(env, options.split, task_options)
    return f"{short_name(env)} ({options.split} split)", suite, policies
