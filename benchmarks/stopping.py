"""The figures of docs/stopping.md: regret against cost, for our pruner and for Optuna's.

    python benchmarks/stopping.py [families] [lcbench] [mlp]

It resumes: policies and finished studies are kept under --output. Delete them after a change.
"""

import argparse
import json
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from optuna import pruners, samplers
from scipy import stats

from cgrl.integrations.optuna.pruner import CGRLPruner
from cgrl.integrations.optuna.sampler import CGRLSampler
from cgrl.running.study.distributions import suggest_config
from cgrl.training.stopping import StoppingSettings, StoppingTrainer
from cgrl_env.files import as_path, replacing
from cgrl_env.stopping.curves import Curves
from cgrl_env.stopping.families import FAMILIES, load_family
from cgrl_env.tasks import Scale, make_task

Curve = tuple[Sequence[float], Iterable[float]]
"""A trial's steps, and its losses, which are computed only when they are asked for."""
MLP_SPACE = "mlp-plain"
MEDIAN_DRAWS = 31
STEPS = 20_000_000  # of training, for each policy that leaves a family out
STUDIES = 240  # of each family, spread over its test instances


def peers(steps: Sequence[float]) -> dict[str, Callable[[], pruners.BasePruner]]:
    """With their defaults. Hyperband is told the first and the last step, as Optuna advises."""
    return {
        "no pruner": pruners.NopPruner,
        "median": pruners.MedianPruner,
        "percentile 25": partial(pruners.PercentilePruner, 25),
        "successive halving": pruners.SuccessiveHalvingPruner,
        "Hyperband": partial(pruners.HyperbandPruner, int(steps[0]), int(steps[-1])),
    }


def run_study(
    study: optuna.Study,
    next_curve: Callable[[optuna.Trial], Curve | None],
    budget: float,
    returns_lowest: bool = False,
) -> list[tuple[float, float, bool]]:
    """Each report's cost so far in steps, its loss, and whether it finished its trial."""
    log, cost = [], 0.0
    while curve := next_curve(trial := study.ask()):
        steps, before, lowest = curve[0], 0.0, math.inf
        for step, loss in zip(*curve, strict=True):
            cost, before, lowest = cost + float(step) - before, float(step), min(lowest, loss)
            if cost > budget + 1e-9:
                return log
            trial.report(loss, int(step))
            log.append((cost, float(loss), bool(step == steps[-1])))
            if step == steps[-1]:
                study.tell(trial, lowest if returns_lowest else loss)
            elif trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
    return log


def best_losses(log: list, costs: np.ndarray, finished_only: bool) -> list[float]:
    spent, losses, finished = np.array(log, float).reshape(-1, 3).T
    counts = np.isfinite(losses) & ((finished > 0) | (not finished_only))
    return [losses[counts & (spent <= cost + 1e-9)].min(initial=math.inf) for cost in costs]


def kept(path: Path, compute: Callable[[], list]) -> np.ndarray:
    if not path.is_file():
        content = json.dumps(compute()).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    return np.array(json.loads(path.read_bytes()))


def print_table(
    title: str, costs: Sequence[int], rows: dict[str, np.ndarray], scales: Sequence[Scale]
) -> None:
    """Each row's losses are shaped (instances, seeds, costs). Errors are over the seeds."""
    print(f"\n| {title} |", " | ".join(map(str, costs)), f"| worst at {costs[2]} |")
    print("|---" * (len(costs) + 2) + "|")
    for name, losses in rows.items():
        found = np.minimum([s.regret(own) for s, own in zip(scales, losses, strict=True)], 100)
        by_seed = found.mean(axis=0)
        cells = [f"{mean:.1f}" for mean in by_seed.mean(axis=0)]
        if len(by_seed) > 1:
            cells = list(map("{} ± {:.1f}".format, cells, stats.sem(by_seed), strict=True))
        worst = found[..., 2].mean(axis=1).max()
        print(f"| {name} |", " | ".join(cells), f"| {worst:.1f} |", flush=True)


def policy_without(family: str, output: Path) -> Path:
    folder = output / f"without-{family}"
    if not (folder / "done").is_file():
        folder.mkdir(parents=True, exist_ok=True)
        others = [name for name in FAMILIES if name != family]
        settings = StoppingSettings(n_timesteps=STEPS, eval_freq=STEPS, task={"families": others})
        if not StoppingTrainer(settings).train(folder):
            raise KeyboardInterrupt
        (folder / "done").touch()
    return folder / "policy.npz"


def replay(
    curves: Curves, seed: int, costs: Sequence[int], pruner: pruners.BasePruner, lowest: bool
) -> list[float]:
    """One study, with each curve at most once, in random order."""
    order = np.random.default_rng([seed, len(curves)]).permutation(len(curves))

    def next_curve(trial: optuna.Trial) -> Curve | None:
        if trial.number == len(order):
            return None
        length = curves.lengths[order[trial.number]]
        return curves.steps[:length].tolist(), curves.losses[order[trial.number], :length].tolist()

    # The name decides each trial's bracket in Hyperband.
    sampler = samplers.RandomSampler(seed)
    study = optuna.create_study(study_name=str(seed), sampler=sampler, pruner=pruner)
    log = run_study(study, next_curve, max(costs) * curves.training, lowest)
    return best_losses(log, np.array(costs) * curves.training, finished_only=False)


def family_table(family: str, options: argparse.Namespace) -> None:
    costs, instances = (3, 6, 10, 20), list(load_family(family, options.split).values())
    seeds = STUDIES // len(instances)
    ours = partial(CGRLPruner, policy_without(family, options.output))

    def studies(name: str) -> list:
        return [
            [
                replay(curves, seed, costs, peers(curves.steps).get(name, ours)(), "lowest" in name)
                for seed in range(index * seeds, (index + 1) * seeds)
            ]
            for index, curves in enumerate(instances)
        ]

    names = ["CGRL", "CGRL, objective returns its lowest", *peers([1])]
    folder = options.output / options.split / f"family-{family}"
    rows = {name: kept(folder / f"{name}.json", partial(studies, name)) for name in names}
    print_table(family, costs, rows, [curves.scale for curves in instances])


def together_table(name: str, options: argparse.Namespace) -> None:
    task = make_task("yahpo-lcbench") if name == "lcbench" else make_task("real", space=MLP_SPACE)
    last = task.curve_steps
    steps = range(1, last + 1)
    instances = task.instances(options.split)
    costs, stock = (5, 10, 20, 40), peers(steps)
    methods = {
        "CGRL with its pruner": (CGRLSampler, CGRLPruner, 1),
        "CGRL, no pruner": (CGRLSampler, pruners.NopPruner, 1),
        "cold CGRL with its pruner": (partial(CGRLSampler, policy=None), CGRLPruner, 1),
        "cold CGRL, no pruner": (partial(CGRLSampler, policy=None), pruners.NopPruner, 1),
        "TPE, median, at twice the cost": (samplers.TPESampler, stock["median"], 2),
        "TPE, halving, at twice the cost": (samplers.TPESampler, stock["successive halving"], 2),
        "BOHB, at twice the cost": (samplers.TPESampler, stock["Hyperband"], 2),
    }

    def studies(method: str, seed: int) -> list:
        sampler, pruner, factor = methods[method]
        limits, found = np.array(costs) * last * factor, []
        for index, instance in enumerate(instances):
            own = seed * len(instances) + index
            study = optuna.create_study(
                study_name=str(own), sampler=sampler(seed=own), pruner=pruner()
            )

            def next_curve(trial: optuna.Trial, instance: str = instance) -> Curve:
                config = suggest_config(trial, task.space)
                return steps, task.curve(instance, config, [step / last for step in steps])

            log = run_study(study, next_curve, limits[-1])
            found.append(best_losses(log, limits, finished_only=True))
        return found

    folder, seeds = options.output / options.split / name, range(options.seeds)
    rows = {
        method: np.stack(
            [kept(folder / f"{method} {s}.json", partial(studies, method, s)) for s in seeds], 1
        )
        for method in methods
        if options.only in method and (name == "lcbench" or "cold" not in method)
    }
    if task.has_moving_scale:  # the best of these studies, and the median of a few random trials
        points = task.space.sample(MEDIAN_DRAWS, np.random.default_rng(0))
        draws = kept(
            folder / "random.json", lambda: [task.losses(i, points).tolist() for i in instances]
        )
        best = np.min([losses.min(axis=(1, 2)) for losses in rows.values()], axis=0)
        scales = list(map(Scale, best, np.nanmedian(draws, axis=1), strict=True))
    else:
        scales = [task.scale(instance) for instance in instances]
    print_table(name, costs, rows, scales)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["families", "lcbench", "mlp"])
    parser.add_argument("--split", choices=["train", "validation", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=3, help="for lcbench and mlp")
    parser.add_argument("--only", default="", help="the methods with this in their names")
    parser.add_argument("-o", "--output", type=as_path, default="results/stopping")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("cgrl").setLevel(logging.ERROR)
    for part in options.parts or ["families", "lcbench", "mlp"]:
        if part == "families":
            for family in [name for name in FAMILIES if name != "synthetic"]:
                family_table(family, options)
        else:
            together_table(part, options)


if __name__ == "__main__":
    main()
