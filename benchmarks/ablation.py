"""What each part earns: the prior, the portfolio and PPO. It trains what it lacks, and resumes.

python benchmarks/ablation.py                # on the test instances
python benchmarks/ablation.py --part transfer   # on the validation instances, as is the next
python benchmarks/ablation.py --part ceiling
"""

import argparse
import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cgrl.advice.policy import Policy
from cgrl.baselines.method import Method
from cgrl.baselines.registry import METHODS, find_method
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.statistics import bootstrap_interval
from cgrl.benchmark.suites import split_suite
from cgrl.training.portfolio import greedy_portfolio
from cgrl_env.env import BeliefEnv
from cgrl_env.files import as_path
from cgrl_env.jit import Floats
from cgrl_env.search.offers import OFFERS
from cgrl_env.search.steering import OUTPUTS, steer
from cgrl_env.tasks import make_task
from policies import trained

ENVS = ("yahpo-lcbench", "yahpo-rbv2_xgboost", "lightgbm")
BUDGET, PORTFOLIO, RANDOM_CENTERS = 25, 4, 11


def method(name: str, policy: Policy | Path, folder: Path, **settings: Any) -> Method:
    if isinstance(policy, Policy):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{name.replace(' ', '-')}.npz"
        policy.save(path)
        policy = path
    found = find_method("cgrl", policy)
    return replace(found, name=name, settings={**found.settings, **settings})


def compare(env: str, split: str, methods: list[Method], options: argparse.Namespace) -> None:
    """Each method's gain is over the first."""
    comparison = Comparison(methods, split_suite(env, split), BUDGET, options.seeds)
    outcome = comparison.run(options.output, options.workers)
    if outcome.failed.any():
        raise SystemExit(f"A job on {env} failed. Its error is in {options.output / 'jobs'}.")
    print_rows(env, dict(zip(outcome.names, outcome.regrets, strict=True)))


def print_rows(env: str, rows: dict[str, Floats]) -> None:
    """Regrets are by instance, seed and evaluation."""
    control = next(iter(rows.values())).mean(axis=2, keepdims=True)
    for name, regrets in rows.items():
        means = regrets.mean(axis=2, keepdims=True)
        gains = 100 * (control - means) / control.mean()
        wins = f"{(gains.mean(axis=(1, 2)) > 0).sum()} of {len(gains)}"
        cells = _shown(means), _shown(regrets[..., -1:]), _shown(gains, 0), wins
        print(f"| {' | '.join([env, name, *cells])} |", flush=True)


def _shown(values: Floats, digits: int = 2) -> str:
    low, high = bootstrap_interval(values)[:, 0]
    return f"{values.mean():z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"


def parts(env: str, options: argparse.Namespace) -> None:
    runs = [trained(env, seed, options.log_folder) for seed in range(options.trainings)]
    learned, folder = Policy.load(runs[0]), options.output / env
    portfolio = Policy.from_points(learned.space, greedy_portfolio(make_task(env), PORTFOLIO))
    silent = [
        layer._replace(weight=0 * layer.weight, bias=0 * layer.bias) for layer in learned.layers
    ]
    methods = [
        method("prior", runs[0], folder, center="incumbent"),
        METHODS["cold"],
        method("prior with the portfolio", replace(portfolio, priors=learned.priors), folder),
        method("prior with an untrained network", replace(learned, layers=silent), folder),
        *(method(f"prior with PPO, seed {seed}", run, folder) for seed, run in enumerate(runs)),
    ]
    compare(env, options.split or "test", methods, options)


def transfer(env: str, options: argparse.Namespace) -> None:
    """Networks that were trained on the other families, with this one's experience and without."""
    others, folder = [other for other in options.envs if other != env], options.output / env
    own = Policy.load(trained(env, 0, options.log_folder))
    methods = [method("prior", own, folder, center="incumbent"), method("own network", own, folder)]
    for other in others:
        layers = Policy.load(trained(other, 0, options.log_folder)).layers
        methods.append(method(f"network of {other}", replace(own, layers=layers), folder))
    compare(env, options.split or "validation", methods, options)
    cold = Policy.load(trained("synthetic", 0, options.log_folder / "cold", "--experience", "none"))
    methods = [METHODS["cold"], method("cold network", replace(cold, space=own.space), folder)]
    compare(env, options.split or "validation", methods, options)


def ceiling(env: str, options: argparse.Namespace) -> None:
    """No policy can choose with hindsight, so these rows show how much the centers could matter."""
    game = BeliefEnv(env, split=options.split or "validation", budget=BUDGET)
    opening = game.settings.initial_design
    rows = {
        "the usual offer": (0, 0),
        "the best offer, in the opening": (opening, 0),
        "the best of 16 centers, at every step": (BUDGET, RANDOM_CENTERS),
    }
    seeds, instances = range(options.seeds), game.instances
    curves = {
        name: np.array(
            [[_with_hindsight(game, i, seed, *row) for seed in seeds] for i in instances]
        )
        for name, row in rows.items()
    }
    print_rows(env, curves)


def _with_hindsight(game: BeliefEnv, instance: str, seed: int, steps: int, random: int) -> Floats:
    observation, _ = game.reset(seed=seed, options={"instance": instance})
    search, task, rng = game.search, game.task, np.random.default_rng(seed)
    shared, regrets = [search.space, *search.priors], []
    for step in range(BUDGET):
        observations = np.tile(observation, (len(OFFERS), 1))
        offers = steer(observations, np.eye(OUTPUTS)[: len(OFFERS)], task.space.categorical)
        centers, best = np.vstack([offers, task.space.sample(random, rng)]), 0
        if step < steps:
            copies = (copy.deepcopy(search, {id(part): part for part in shared}) for _ in centers)
            points = [twin.propose(c).point for twin, c in zip(copies, centers, strict=True)]
            best = int(np.nanargmin(task.losses(instance, np.array(points))))
        observation, *_, info = game.step(centers[best])
        regrets.append(min(info["regret"], task.max_regret))
    return np.array(regrets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--part", choices=["parts", "transfer", "ceiling"], default="parts")
    parser.add_argument("--envs", nargs="+", default=ENVS)
    parser.add_argument("--split")
    parser.add_argument("--trainings", type=int, default=3, help="seeds to train PPO with")
    parser.add_argument("--seeds", type=int, default=5, help="runs on each instance")
    parser.add_argument("-j", "--workers", type=int, default=1)
    parser.add_argument("-f", "--log-folder", type=as_path, default="logs")
    parser.add_argument("-o", "--output", type=as_path, default="results")
    options = parser.parse_args()
    part = {"parts": parts, "transfer": transfer, "ceiling": ceiling}[options.part]
    print("| family | search | mean regret | final regret | gain, % | instances won |")
    print("|---|---|---|---|---|---|")
    for env in options.envs:
        part(env, options)


if __name__ == "__main__":
    main()
