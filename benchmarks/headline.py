"""Our goals against the peers, on test instances: 10 seeds for us and 5 for each peer.

    python benchmarks/headline.py

It resumes, and shares its jobs with evaluate.py. SMAC3 and the GP sampler take most of the time.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from cgrl.baselines.registry import find_method
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.statistics import bootstrap_interval, holm, mean_ranks, wilcoxon
from cgrl.benchmark.suites import LOCAL20, Instance, split_suite
from cgrl_env.files import as_path
from cgrl_env.jit import Floats
from policies import ENVS, trained

PEERS = ("tpe", "tpe-group", "gp", "smac")
# These aren't told their budget, so a short run is the start of a long one.
RUN_LENGTHS = {"tpe": 300, "tpe-group": 300, "gp": 100}
TRAINING_SEEDS = (0, 1, 2)


class Goals:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def regrets(
        self, name: str, suite: list[Instance], budget: int, policy: Path | None = None
    ) -> Floats:
        """The final regret by instance and seed."""
        length = RUN_LENGTHS.get(name, budget)
        comparison = Comparison(
            [find_method(name, policy)], suite, length, 5 if name in PEERS else 10
        )
        outcome = comparison.run(self._options.output, self._options.workers, resume=True)
        if outcome.failed.any():
            raise SystemExit(f"Some jobs of {name} failed. evaluate.py shows why.")
        return outcome.regrets[0, ..., budget - 1]

    def best_peer(self, budget: int) -> tuple[str, Floats]:
        runs = {
            n: self.regrets(n, LOCAL20, budget)
            for n in PEERS
            if budget <= RUN_LENGTHS.get(n, budget)
        }
        return min(runs.items(), key=lambda item: item[1].mean())

    def cold(self) -> None:
        for ours, theirs, factor in [(25, 100, 1), (75, 300, 1), (300, 300, 0.5)]:
            name, peer = self.best_peer(theirs)
            row(
                f"cold, local20, {ours}",
                self.regrets("cold", LOCAL20, ours),
                f"{name} at {theirs}",
                peer,
                factor,
            )
        lcbench = split_suite("yahpo-lcbench", "test")
        for budget in (50, 100):
            ours = self.regrets("cold", lcbench, budget)
            row(
                f"cold, lcbench, {budget}",
                ours,
                f"gp at {budget}",
                self.regrets("gp", lcbench, budget),
            )
        sequential = self.regrets("cold", LOCAL20, 100)
        for name, factor in [("sampler", 1.2), ("cold-8-pending", 1.25)]:
            row(
                f"{name}, local20, 100",
                self.regrets(name, LOCAL20, 100),
                "cold",
                sequential,
                factor,
            )

    def significance(self) -> None:
        names = ["cold", "tpe", "tpe-group", "smac"]
        finals = np.array([self.regrets(name, LOCAL20, 300).mean(axis=1) for name in names])
        p_values = holm(np.array([wilcoxon(finals[0], theirs) for theirs in finals[1:]]))
        print(f"\nMean ranks of {names} on local20 at 300: {mean_ranks(finals.T)}.")
        print(f"p after Holm's correction against each peer: {p_values}.")

    def trained(self, env: str) -> None:
        suite, name = split_suite(env, "test"), env.removeprefix("yahpo-")
        policies = [trained(env, seed, self._options.log_folder) for seed in TRAINING_SEEDS]
        tpe = self.regrets("tpe", suite, 300)
        row(f"policy, {name}, 15", self.regrets("cgrl", suite, 15, policies[0]), "tpe at 300", tpe)
        rivals = [(15, "portfolio", 15), (50, "portfolio", 50)]
        for budget, rival, its_budget in rivals + [(10, "cold", 25)] * (name == "lcbench"):
            theirs = self.regrets(rival, suite, its_budget)
            for seed, policy in zip(TRAINING_SEEDS, policies, strict=True):
                ours = self.regrets("cgrl", suite, budget, policy)
                row(
                    f"policy (seed {seed}), {name}, {budget}",
                    ours,
                    f"{rival} at {its_budget}",
                    theirs,
                )
        family = f"{Path(__file__).with_name('mirrored.py')}:Mirrored"
        mirrored = split_suite(family, "test", {"env": env})
        ours, cold = (
            self.regrets("cgrl", mirrored, 100, policies[0]),
            self.regrets("cold", mirrored, 100),
        )
        row(f"policy, mirrored {name}, 100", ours, "cold", cold, 1.25)


def row(what: str, ours: Floats, rival: str, theirs: Floats, factor: float = 1) -> None:
    def shown(regrets: Floats) -> str:
        low, high = bootstrap_interval(regrets[..., None])[:, 0]
        return f"{regrets.mean():.2f} ({low:.1f} to {high:.1f})"

    goal = rival if factor == 1 else f"{factor} x {rival}"
    verdict = "met" if ours.mean() <= factor * theirs.mean() else "**missed**"
    worst = ours.mean(axis=1).max()
    print(
        f"| {what} | {shown(ours)} | {worst:.0f} | {goal} | {shown(theirs)} | {verdict} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cold", *ENVS], help="cold, or environments")
    parser.add_argument("-f", "--log-folder", type=as_path, default="logs")
    parser.add_argument("-o", "--output", type=as_path, default="results")
    parser.add_argument("-j", "--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    goals = Goals(options)
    print("| start, suite, budget | our regret | worst instance | goal: at most | its regret | |")
    print("|---|---|---|---|---|---|")
    for part in options.parts:
        goals.cold() if part == "cold" else goals.trained(part)
    if "cold" in options.parts:
        goals.significance()


if __name__ == "__main__":
    main()
