"""Rebuild the shipped knowledge of each real model, with no data set of the test split in it.

    python benchmarks/knowledge.py --tables FOLDER

It learns from our recordings, YAHPO's train instances and the three published tables that
docs/knowledge.md lists, as lightgbm.csv.gz, xgboost.csv.gz and random-forest.csv.gz in FOLDER.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cgrl.advice.policy import SHIPPED, Policy
from cgrl_env.files import as_path
from cgrl_env.jit import Floats
from cgrl_env.search.models.prior import Prior
from cgrl_env.space import Choice, Space
from cgrl_env.tasks import REAL_MODELS, make_task
from cgrl_env.tasks.fitting import fit_prior, side_by_side
from cgrl_env.tasks.real.datasets import SOURCES
from cgrl_env.tasks.real.replayed import recorded_runs, with_recorded_costs
from cgrl_env.tasks.real.spaces import DEFAULTS, WIDE_SPACES
from record import SECOND_ROUND

UPDATES = 8_000
BORROWED_TASKS, BORROWED_ROWS = 10, 300  # from each source, so that our whole curves still lead
STOPS_EARLY = "stops_early"
# How users may have set what they don't tune, beside the library's defaults.
HABITS: dict[str, list[dict[str, Any]]] = {
    "lightgbm": [{"n_estimators": 400}, {"n_estimators": 1024, STOPS_EARLY: True}],
    "xgboost": [{"n_estimators": 400}, {"n_estimators": 1024, STOPS_EARLY: True}],
    "histogram-boosting": [{"max_iter": 300, STOPS_EARLY: True}],
    "random-forest": [{"max_features": 1.0}],
    "svm": [{"gamma": 0.02}],
    "mlp": [{"epochs": 50, STOPS_EARLY: True}],
}
TEST_NAMES = {
    name.casefold()
    for own, source in SOURCES.items()
    if source.split == "test"
    for name in (own, *source.aliases)
}
# OpenML's ids of those data sets and of their tasks, by which YAHPO names its instances.
TEST_IDS = {"23", "38", "57", "1000", "1120", "1460", "3021", "3954", "197", "227", "562", "573"}

Borrowed = Iterator[tuple[str, pd.DataFrame, Floats]]
"""Each task's name, its configurations under our names, and their losses."""


def lightgbm_table(folder: Path) -> Borrowed:
    table = pd.read_csv(folder / "lightgbm.csv.gz").query("not extra_trees and rows > 2000")
    names = {"feature_fraction": "colsample_bytree", "min_data_in_leaf": "min_child_samples"}
    table = table.rename(columns=names).assign(n_estimators=1024, **{STOPS_EARLY: 1})
    for name, rows in table.groupby("name"):
        yield name, rows, rows.metric_error.to_numpy()


def xgboost_table(folder: Path) -> Borrowed:
    """It has neither the rounds nor the true depth, so those stay unknown."""
    table = pd.read_csv(folder / "xgboost.csv.gz")
    powers = {"min_child_weight": "min_child_weight", "gamma": "gamma"}
    powers |= {"reg_lambda": "lambda", "reg_alpha": "alpha"}
    table = table.assign(
        **{ours: 2 ** table[f"hp_log2_{theirs}"] for ours, theirs in powers.items()},
        learning_rate=table.hp_eta,
        subsample=table.hp_subsample,
        colsample_bytree=table.hp_colsample_bytree,
        n_estimators=np.nan,
        max_depth=np.nan,
    )
    for name, rows in table.query("hp_max_depth_index >= 3").groupby("task"):
        yield name, rows, rows.metric_error.to_numpy()


def forest_table(folder: Path) -> Borrowed:
    table = pd.read_csv(folder / "random-forest.csv.gz")
    table["bootstrap"] = ~table.bootstrap  # the index of True among our choices is 0
    for name, rows in table.groupby("openml_task"):
        yield str(name), rows, -rows.predictive_accuracy.to_numpy()


def yahpo(
    scenario: str, names: Mapping[str, str], fixed: Mapping[str, Any], **more: Any
) -> Borrowed:
    task = make_task(f"yahpo-{scenario}")
    points = np.random.default_rng(0).random((BORROWED_ROWS, len(task.space)))
    given = task.space.config_numbers(fixed)
    points = np.where(np.isnan(given), points, task.space.points(given))
    table = pd.DataFrame(task.space.numbers(points), columns=task.space.names)
    for instance in task.instances("train"):
        yield instance, table.rename(columns=names).assign(**more), task.losses(instance, points)


def sources(model: str, folder: Path, forests: bool) -> list[Borrowed]:
    if model == "lightgbm":
        return [lightgbm_table(folder)]
    if model == "xgboost":
        names = {"nrounds": "n_estimators", "eta": "learning_rate"}
        names |= {"alpha": "reg_alpha", "lambda": "reg_lambda"}
        fixed = {"booster": "gbtree", "colsample_bylevel": 1.0}
        return [xgboost_table(folder), yahpo("rbv2_xgboost", names, fixed)]
    if model == "mlp":
        names = {"max_dropout": "dropout", "max_units": "width", "num_layers": "depth"}
        return [yahpo("lcbench", names, {"momentum": 0.9}, epochs=50)]
    return [forest_table(folder)] if model == "random-forest" and forests else []


def build(model: str, borrowed: list[Borrowed], splits: tuple[str, ...]) -> Prior:
    can_stop = any(STOPS_EARLY in habit for habit in HABITS[model])
    stopping = {STOPS_EARLY: Choice([False, True])} if can_stop else {}
    space = Space(WIDE_SPACES[model].parameters | stopping)
    usual = DEFAULTS[model] | {STOPS_EARLY: False}
    defaults = np.vstack([space.config_numbers(usual | habit) for habit in ({}, *HABITS[model])])

    def recorded(name: str) -> tuple[Floats, Floats]:
        ways = [recorded_runs(model, name, bool(stops)) for stops in range(1 + can_stop)]
        blocks = [
            np.pad(runs.numbers, [(0, 0), (0, 1)], constant_values=i) for i, runs in enumerate(ways)
        ]
        return np.vstack(blocks)[:, : len(space)], np.concatenate([runs.regrets for runs in ways])

    names = [name for name, source in SOURCES.items() if source.split in splits]
    tasks = list(map(recorded, names))
    narrow = [recorded(f"{name}.small") for name in names if model in SECOND_ROUND]
    rng, usual = np.random.default_rng(0), dict(zip(space.names, defaults[0], strict=True))
    for source in borrowed:
        allowed = [task for task in source if task[0].casefold() not in TEST_NAMES | TEST_IDS]
        for index in rng.permutation(len(allowed))[:BORROWED_TASKS]:
            _, table, losses = allowed[index]
            table = table.assign(**{name: x for name, x in usual.items() if name not in table})
            narrow.append(
                (table[space.names].to_numpy(float)[:BORROWED_ROWS], losses[:BORROWED_ROWS])
            )
    # These cover only a part of the space, so the wide recordings say what their losses amount to.
    wide = fit_prior(space, *side_by_side(tasks), defaults)
    for numbers, losses in narrow:
        gaps, expected = losses - losses.min(), wide.regrets(numbers)
        low, typical = np.median(np.quantile(expected, [0, 0.5], axis=0), axis=1).clip(0)
        if np.median(gaps) > 0:
            tasks.append((numbers, low + gaps * (typical - low) / np.median(gaps)))
    prior = fit_prior(space, *side_by_side(tasks), defaults, UPDATES)
    return replace(with_recorded_costs(prior, model, names), family=model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=as_path, required=True)
    parser.add_argument("--models", nargs="+", choices=REAL_MODELS, default=REAL_MODELS)
    parser.add_argument(
        "--no-forest-table",
        action="store_true",
        help="leave out the table whose data sets have no names, and so may include a test one",
    )
    parser.add_argument("-o", "--output", type=as_path, default=SHIPPED)
    options = parser.parse_args()
    for model in options.models:
        borrowed = sources(model, options.tables, not options.no_forest_table)
        prior = build(model, borrowed, ("train", "validation"))
        Policy.from_priors(prior.space, [prior]).save(options.output / f"{model}.npz")
        print(f"{model}: {len(prior.layers[-1].bias)} tasks", flush=True)


if __name__ == "__main__":
    main()
