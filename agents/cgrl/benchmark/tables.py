"""The tables of a report, as text that the terminal and the page both show."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cgrl.benchmark.comparison import Outcome
from cgrl.benchmark.statistics import bootstrap_interval, holm, mean_ranks, wilcoxon
from cgrl_env.jit import Floats

_CHECKPOINTS = (1, 10, 25, 50, 100, 300, 1000)
_PERCENTS = (5, 10, 20, 50)  # of a budget in seconds


class Table(NamedTuple):
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]


def make_tables(outcome: Outcome, smaller: Mapping[int, float]) -> list[Table]:
    """`smaller` is the first method's mean final regret in runs with other budgets."""
    tables = [_regret(outcome), _duels(outcome, smaller), _instances(outcome), _failures(outcome)]
    if outcome.test_regrets is not None:
        tables.insert(1, _test_regret(outcome, outcome.test_regrets))
    return [table for table in tables if table.rows]


def _regret(outcome: Outcome) -> Table:
    meaning = "0 is the best known configuration, 100 a typical random one."
    if any(instance.objectives for instance in outcome.comparison.suite):
        meaning = "The percentage of the best known front's hypervolume that is missing."
    elif outcome.yardsticks:
        meaning += " Only those within the limit count, which a fifth of the space meets."
    return _mean_regret(
        outcome,
        outcome.regrets,
        f"Mean {outcome.measure} after so many {outcome.unit}",
        f"{meaning} The interval, the worst instance and the rank are of the final regret. The "
        "time is CPU time per suggestion.",
    )


def _test_regret(outcome: Outcome, regrets: Floats) -> Table:
    return _mean_regret(
        outcome,
        regrets,
        f"Mean test regret after so many {outcome.unit}",
        "Of the configuration with the best validation loss so far. No method sees a test loss.",
    )


def _mean_regret(outcome: Outcome, curves: Floats, title: str, note: str) -> Table:
    finals = curves[..., -1].mean(axis=2).T
    last, ranks = len(outcome.steps), mean_ranks(finals)
    checkpoints = _PERCENTS if outcome.comparison.seconds else _CHECKPOINTS
    steps = [step for step in checkpoints if step < last] + [last]
    rows = []
    for index in np.argsort(ranks, kind="stable"):
        name, regrets = outcome.names[index], curves[index]
        low, high = bootstrap_interval(regrets[..., -1:])[:, 0]
        rows.append(
            [
                name + (" (failed jobs)" if outcome.failed[index].any() else ""),
                *(f"{regrets[..., step - 1].mean():z.1f}" for step in steps),
                f"{low:z.1f} to {high:z.1f}" if outcome.comparison.seeds > 1 else "one seed",
                f"{finals[:, index].max():z.1f}",
                f"{ranks[index]:.3f}",
                f"{1000 * outcome.seconds_per_suggestion(name):.2f}",
            ]
        )
    spent = [f"{outcome.steps[step - 1]:g}" for step in steps]
    header = ["method", *spent, "95% interval", "worst", "mean rank", "ms"]
    return Table(title, note, header, rows)


def _duels(outcome: Outcome, smaller: Mapping[int, float]) -> Table:
    ours, budget = outcome.finals[:, 0], outcome.steps[-1]
    rivals = outcome.finals.T[1:]
    p_values = np.array([wilcoxon(ours, theirs) for theirs in rivals])
    curve = dict(zip(outcome.steps, outcome.regrets[0].mean(axis=(0, 1)), strict=True))
    reached = {**smaller, budget: curve[budget]} if smaller else curve
    rows = []
    for name, theirs, p, corrected, failed in zip(
        outcome.names[1:], rivals, p_values, holm(p_values), outcome.failed[1:], strict=True
    ):
        needed = min((b for b, regret in reached.items() if regret <= theirs.mean()), default=None)
        saved = f"{budget / needed:z.1f}x (at {needed:g})" if needed else "not reached"
        duels = [(ours < theirs).sum(), (ours == theirs).sum(), (ours > theirs).sum()]
        tests = [f"{p:.2g}", f"{corrected:.2g}", saved]
        rows.append([name, *map(str, duels), *(["failed jobs"] * 3 if failed.any() else tests)])
    source = "in runs with smaller budgets" if smaller else "along its curve"
    return Table(
        f"{outcome.names[0]} against each other method",
        "Wins count instances. p is from Wilcoxon's signed-rank test. The saving is the budget, "
        f"divided by the {outcome.unit} at which the first method is as good {source}.",
        ["against", "wins", "ties", "losses", "p", "p after Holm", f"{outcome.unit} saved"],
        rows,
    )


def _instances(outcome: Outcome) -> Table:
    rows = [
        [
            instance.label,
            *(
                "failed" if failed else f"{regret:z.1f}" + "*" * int(regret == finals.min())
                for regret, failed in zip(finals, failures, strict=True)
            ),
        ]
        for instance, finals, failures in zip(
            outcome.comparison.suite, outcome.finals, outcome.failed.sum(axis=2).T, strict=True
        )
    ]
    return Table(
        "Final regret by instance", "* marks the best.", ["instance", *outcome.names], rows
    )


def _failures(outcome: Outcome) -> Table:
    return Table(
        "Failed jobs",
        "Each counts as the worst evaluation seen on its instance, and is run again next time.",
        ["method", "instance", "seed", "error"],
        [
            [job.method.name, job.instance.label, str(job.seed), error.strip().splitlines()[-1]]
            for job, result in outcome.runs
            if (error := result["error"])
        ],
    )
