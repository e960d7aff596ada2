"""Our goals against the peers, on test instances, as the rows of a table.

    python benchmarks/headline.py [real published local20 grid functions known ...]

It resumes, and shares its jobs with evaluate.py. SMAC3 and the GP sampler take most of the time.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import functions
import published_table
from cgrl.advice.policy import shipped_policies
from cgrl.baselines.method import Method
from cgrl.baselines.registry import METHODS, find_method
from cgrl.benchmark.comparison import Comparison, Outcome
from cgrl.benchmark.statistics import bootstrap_interval, median_interval
from cgrl.benchmark.suites import LOCAL20, REAL, REAL_GRID, SUITES, Instance, split_suite
from cgrl_env.errors import InputError
from cgrl_env.files import as_path
from cgrl_env.jit import Floats
from cgrl_env.tasks.real.spaces import USER_SPACES
from policies import ENVS

PEERS = ("tpe", "tpe-group", "gp", "smac", "flaml")
TRADE_OFF_PEERS = ("tpe", "nsga-ii", "gp")
ALL_PEERS = (*PEERS, "nsga-ii")
# These are read off one long run: a suite's whole length, or at most this many evaluations.
LONGEST_RUN = {"tpe": inf, "tpe-group": inf, "flaml": inf, "gp": 100, "default-sampler": 25}
BOOSTING = ("lightgbm", "xgboost", "histogram-boosting")


class Bench(NamedTuple):
    name: str
    suite: list[Instance]
    length: int
    """Of the peers' long runs."""
    seeds: int = 10
    peer_seeds: int = 5


_REAL = Bench("real", REAL, 100, seeds=3, peer_seeds=2)
_BOOSTING = _REAL._replace(
    name="boosting", suite=[i for model in BOOSTING for i in SUITES[f"real-{model}"]]
)


class Goals:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def real(self) -> None:
        for ours, theirs in [(17, 25), (50, 100)]:
            self._against_peers("cold", _REAL, ours, theirs)
        for budget in (17, 50):
            self._against_peers("cold", _REAL, budget, budget, test=True)

    def published(self) -> None:
        tasks = list(zip(published_table.SUITE, published_table.TABLE.values(), strict=True))
        for budget, goal in published_table.MLR3MBO.items():
            regrets = [
                self._regrets(METHODS["cold"], Bench("", [task], 0), budget or entry.budget)
                for task, entry in tasks
            ]
            scores, at = 1 - np.vstack(regrets) / 100, budget or "the end"
            _print_row(
                f"cold, published table (score), {at}",
                _mean(scores),
                _worst(published_table.SUITE, scores.mean(axis=1), np.argmin),
                f"mlr3mbo at {at}",
                str(goal),
                met=scores.mean() >= goal,
            )

    def local20(self) -> None:
        for ours, theirs, factor in [(25, 100, 1), (75, 300, 1), (300, 300, 0.5)]:
            self._against_peers("cold", Bench("local20", LOCAL20, 300), ours, theirs, factor)

    def grid(self) -> None:
        bench = _REAL._replace(name="real-grid", suite=REAL_GRID, length=300)
        for ours, theirs in [(25, 50), (50, 100), (100, 300)]:
            self._against_peers("cold", bench, ours, theirs)

    def functions(self) -> None:
        for form, suite in functions.BY_FORM.items():
            self._against_tpes_median(Bench(f"{form} functions", suite, 100), 0.5)
        self._against_tpes_median(Bench("a few parameters of 50", functions.FEW_OF_50, 100), 1)
        self._against_tpes_median(Bench("a bowl", functions.LONG, 400), 0.02)

    def known(self) -> None:
        families: dict[str, list[Instance]] = {}
        for instance in REAL:
            model = USER_SPACES[instance.options["space"]].model
            families.setdefault("boosting" if model in BOOSTING else model, []).append(instance)
        for family, suite in families.items():
            budgets = (20, 100) if family == "boosting" else (25, 50)
            bench = _REAL._replace(name=family, suite=suite)
            for test in (False, True):
                self._against_peers("default-sampler", bench, *budgets, test=test)

    def picture(self) -> None:
        """The README's: the default sampler on boosting, beside the peers."""
        figure = Figure(figsize=(8, 4.2), layout="constrained")
        axes = figure.subplots()
        labels = {"default-sampler": "CGRL", "tpe": "TPE", "gp": "GP sampler", "flaml": "FLAML"}
        for name, label in labels.items():
            curves = self._curves(METHODS[name], _BOOSTING, _BOOSTING.length)
            steps = np.arange(1, curves.shape[-1] + 1)
            axes.plot(steps, curves.mean(axis=(0, 1)), label=label)
            axes.fill_between(steps, *bootstrap_interval(curves), alpha=0.15, lw=0)
        axes.set(xlabel="trials", ylabel="mean regret, with its 95% interval", yscale="log")
        axes.set_yticks(ticks := [5, 10, 20, 50, 100], list(map(str, ticks)))
        axes.grid(alpha=0.3)
        axes.legend()
        figure.savefig(self._options.output / "regret.png", dpi=110)

    def yahpo(self) -> None:
        for env in ENVS:
            bench = Bench(env, split_suite(env, "test"), 300)
            ours = self._regrets(find_method("cgrl", shipped_policies()[env]), bench, 15)
            tpe = self._regrets(METHODS["tpe"], bench, 300)
            _compare(f"shipped policy, {env}, 15", bench, ours, "tpe at 300", tpe)

    def misleading(self) -> None:
        """Shipped knowledge on models of the real test instances, and YAHPO's own policies."""
        for kind in ("Mirrored", "Shuffled"):
            family = f"{Path(__file__).with_name('mirrored.py')}:{kind}"
            modelled = [
                Instance(
                    family, i.name, {"env": USER_SPACES[i.options["space"]].model, **i.options}
                )
                for i in REAL
            ]
            cases = [("real, modelled", METHODS["cgrl"], modelled)]
            for env in ENVS:
                method = find_method("cgrl", shipped_policies()[env])
                cases.append((env, method, split_suite(family, "test", {"env": env})))
            for (name, method, suite), (budget, factor) in product(cases, [(25, 1.5), (100, 1.25)]):
                bench = Bench(name, suite, budget)
                ours, cold = (self._regrets(m, bench, budget) for m in (method, METHODS["cold"]))
                _compare(f"{kind.lower()} {name}, {budget}", bench, ours, "cold", cold, factor)

    def fronts(self) -> None:
        self._trade_off(Bench("yahpo-fronts", SUITES["yahpo-fronts"], 100))
        self._trade_off(_REAL._replace(name="real-fronts", suite=SUITES["real-fronts"]))

    def limits(self) -> None:
        self._trade_off(Bench("yahpo-limited", SUITES["yahpo-limited"], 100))
        self._trade_off(_REAL._replace(name="real-limited", suite=SUITES["real-limited"]))

    def time(self) -> None:
        """FLAML's time for 100 trials on each instance is TPE's budget, and five times ours."""
        bench = self._chosen(_BOOSTING)
        if not bench.suite:
            return
        flaml = self._run(self._comparison(METHODS["flaml"], bench, 100))
        ends = np.reshape(
            [result["seconds"][-1] for _, result in flaml.runs], (-1, len(bench.suite))
        )

        def timed(name: str, share: float) -> Outcome:
            comparison = self._comparison(METHODS[name], bench, 5_000)
            return self._run(replace(comparison, seconds=(share * ends.mean(axis=0)).tolist()))

        peers = {"flaml": flaml, "tpe": timed("tpe", 1)}
        ours = timed("cgrl", 0.2)
        for test in (False, True):
            finals = {name: _of(outcome, test)[..., -1] for name, outcome in peers.items()}
            best = min(finals, key=lambda name: finals[name].mean())
            what = f"cgrl, boosting{' (test regret)' * test}, {ends.mean() / 5:.2g} s"
            rival = f"{best} at {ends.mean():.2g} s"
            _compare(what, bench, _of(ours, test)[..., -1], rival, finals[best])

    def _trade_off(self, bench: Bench) -> None:
        bench, named = self._chosen(bench), self._options.peers
        budgets = {"cgrl": 50} | {peer: 100 for peer in TRADE_OFF_PEERS if peer in named}
        if not bench.suite or len(budgets) == 1:
            return
        comparisons = {n: self._comparison(METHODS[n], bench, b) for n, b in budgets.items()}
        for comparison in comparisons.values():  # each run may improve the best known front
            self._run(comparison)
        finals = {name: self._run(c).regrets[0, ..., -1] for name, c in comparisons.items()}
        ours = finals.pop("cgrl")
        best = min(finals, key=lambda peer: finals[peer].mean())
        _compare(f"cgrl, {bench.name}, 50", bench, ours, f"{best} at 100", finals[best])

    def _chosen(self, bench: Bench) -> Bench:
        only = self._options.only
        return bench._replace(suite=[i for i in bench.suite if not only or i.label in only])

    def _against_peers(
        self,
        name: str,
        bench: Bench,
        budget: int,
        peer_budget: int,
        factor: float = 1,
        test: bool = False,
    ) -> None:
        peers = {
            peer: self._regrets(METHODS[peer], bench, peer_budget, test)
            for peer in self._options.peers
            if peer in PEERS and peer_budget <= LONGEST_RUN.get(peer, peer_budget)
        }
        what = f"{name}, {bench.name}{' (test regret)' * test}, {budget}"
        if not peers:
            print(f"| {what} | | | none of these peers runs to {peer_budget} | | |")
            return
        best = min(peers, key=lambda peer: peers[peer].mean())
        ours = self._regrets(METHODS[name], bench, budget, test)
        _compare(what, bench, ours, f"{best} at {peer_budget}", peers[best], factor)

    def _against_tpes_median(self, bench: Bench, factor: float) -> None:
        """True losses are divided by TPE's median on their function, so that each counts alike."""
        ours, tpe = (
            self._regrets(METHODS[name], bench, bench.length, test=True) for name in ("cold", "tpe")
        )
        unit = np.median(tpe, axis=1, keepdims=True)
        ratios = np.median(ours / unit, axis=1)
        _print_row(
            f"cold, {bench.name} (true loss / TPE's), {bench.length}",
            _shown(ratios.mean(), median_interval(ours / unit)),
            _worst(bench.suite, ratios),
            f"{factor} x tpe at {bench.length}",
            _shown(1, median_interval(tpe / unit)),
            met=ratios.mean() <= factor,
        )

    def _regrets(self, method: Method, bench: Bench, budget: int, test: bool = False) -> Floats:
        """By instance and seed, after `budget` evaluations."""
        return self._curves(method, bench, budget, test)[..., budget - 1]

    def _curves(self, method: Method, bench: Bench, budget: int, test: bool = False) -> Floats:
        name = method.name
        length = int(min(bench.length, LONGEST_RUN[name])) if name in LONGEST_RUN else budget
        return _of(self._run(self._comparison(method, bench, length)), test)

    def _comparison(self, method: Method, bench: Bench, budget: int) -> Comparison:
        if method.name in ALL_PEERS:
            seeds = self._options.peer_seeds or bench.peer_seeds
        else:
            seeds = self._options.seeds or bench.seeds
        return Comparison([method], bench.suite, budget, seeds)

    def _run(self, comparison: Comparison) -> Outcome:
        outcome = comparison.run(self._options.output, self._options.workers, resume=True)
        for job, result in outcome.runs:
            if error := result["error"]:
                raise SystemExit(f"{job.method.name} failed on {job.instance.label}:\n{error}")
        return outcome


def _of(outcome: Outcome, test: bool) -> Floats:
    return (outcome.test_regrets if test else outcome.regrets)[0]


def _compare(
    what: str, bench: Bench, ours: Floats, rival: str, theirs: Floats, factor: float = 1
) -> None:
    goal = rival if factor == 1 else f"{factor} x {rival}"
    worst = _worst(bench.suite, ours.mean(axis=1))
    met = ours.mean() <= factor * theirs.mean()
    _print_row(what, _mean(ours), worst, goal, _mean(theirs), met=met)


def _mean(values: Floats) -> str:
    return _shown(values.mean(), bootstrap_interval(values[..., None])[:, 0])


def _shown(value: float, interval: Floats) -> str:
    return f"{value:.3g} ({interval[0]:.3g} to {interval[1]:.3g})"


def _worst(suite: list[Instance], values: Floats, pick: Callable[..., int] = np.argmax) -> str:
    index = pick(values)
    return f"{values[index]:.3g} ({suite[index].label})"


def _print_row(*cells: str, met: bool) -> None:
    print(f"| {' | '.join(cells)} | {'met' if met else '**missed**'} |", flush=True)


def main() -> None:
    parts = [
        "real",
        "published",
        "local20",
        "grid",
        "functions",
        "known",
        "picture",
        "yahpo",
        "misleading",
        "fronts",
        "limits",
        "time",
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", choices=parts, help="(default: all)")
    add("--seeds", type=int, help="ours (default: 10, or 3 where models are really trained)")
    add("--peer-seeds", type=int, help="(default: 5, or 2 where models are really trained)")
    add(
        "--peers",
        nargs="+",
        choices=ALL_PEERS,
        default=ALL_PEERS,
        help="among which the best is sought",
    )
    add("--only", nargs="+", metavar="INSTANCE", help="for fronts, limits and time: their labels")
    add("-o", "--output", type=as_path, default="results")
    add("-j", "--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    print("| method, suite, budget | ours | worst instance | goal: as good as | its figure | |")
    print("|---|---|---|---|---|---|", flush=True)
    try:
        for part in options.parts or parts:
            getattr(Goals(options), part)()
    except InputError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
