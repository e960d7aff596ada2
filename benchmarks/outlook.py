"""Check `Result.expected_gain` against what as many trials again really gain.

    python benchmarks/outlook.py [--fit] [--seeds N]

Each search is resumed with twice its budget, twice or three times, with and without the shipped
knowledge. Gains are in points of regret. It runs on test instances. With --fit it runs on the
others, and prints the two constants of cgrl_env/search/outlook.py.
"""

import argparse
import logging
import zlib
from collections.abc import Iterator
from itertools import pairwise

import pandas as pd

import cgrl
from cgrl_env.search import outlook
from cgrl_env.tasks import Task, make_task

FAMILIES = (
    *("yahpo-lcbench", "yahpo-rbv2_rpart", "yahpo-rbv2_xgboost"),
    *("lightgbm", "svm", "mlp", "random-forest"),
)
BUDGETS = (20, 40, 80), (13, 26, 52, 104)
MOST_INSTANCES = 20


def gains(
    task: Task, instance: str, budgets: tuple[int, ...], policy: str | None, seed: int
) -> Iterator[tuple[int, float, float]]:
    """At each budget but the last: the budget, the expected gain and the real one."""
    history, stands, scale = [], [], task.scale(instance)
    for budget in budgets:
        optimizer = cgrl.Optimizer(task.space, budget, seed + budget, policy)
        for config, loss in history:
            optimizer.tell(config, loss)
        for _ in range(budget - len(history)):
            trial = optimizer.ask()
            optimizer.tell(trial, scale.regret(task.loss(instance, trial.config)))
        history = optimizer.history
        expected = outlook.expected_gain(optimizer.space, optimizer.search.ranking, budget)
        stands.append((budget, expected, optimizer.best_value))
    for (budget, expected, best), (_, _, later) in pairwise(stands):
        yield budget, expected, best - later


def measure(splits: list[str], seeds: int) -> pd.DataFrame:
    rows = []
    for family in FAMILIES:
        task = make_task(family)
        instances = [name for split in splits for name in task.splits.get(split, ())]
        for index, instance in enumerate(instances[:MOST_INSTANCES] * seeds):
            policies = (None, "auto") if index % 2 else ("auto", None)
            for budgets, policy in zip(BUDGETS, policies, strict=True):
                seed = zlib.crc32(f"{instance}/{index}/{policy}".encode())
                rows += [(family, *row) for row in gains(task, instance, budgets, policy, seed)]
    return pd.DataFrame(rows, columns=["family", "trials", "expected", "real"]).dropna()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    logging.getLogger("cgrl").setLevel(logging.ERROR)
    table = measure(["train", "validation"] if options.fit else ["test"], options.seeds)
    table["below"] = table.real <= outlook.OPTIMISM * table.expected
    quarters = pd.qcut(table.expected, 4, labels=["lowest", "second", "third", "highest"])
    for groups in (lambda _: "all", quarters, table.family, table.trials):
        means = table.groupby(groups)[["expected", "real", "below"]].mean()
        print(means.assign(count=table.groupby(groups).size()).round(2), end="\n\n")
    print(f"Rank correlation: {table.expected.corr(table.real, method='spearman'):.2f}")
    if options.fit:
        ratio = table.real.sum() / table.expected.sum()
        print(f"GAIN_FACTOR = {ratio * outlook.GAIN_FACTOR:.2f}")
        print(f"OPTIMISM = {(table.real / table.expected / ratio).quantile(0.9):.1f}")


if __name__ == "__main__":
    main()
