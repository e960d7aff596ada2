"""Learn from ten TPE studies of train instances, on no shipped knowledge, and score on the test.

    python benchmarks/recorded.py [yahpo real]

It resumes: records and jobs are kept under --output.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
import optuna

import cgrl
from cgrl.baselines.registry import find_method
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.suites import SUITES, Instance, split_suite
from cgrl.running.study.distributions import suggest_config
from cgrl_env.files import as_path
from cgrl_env.tasks import REAL_MODELS, Task, make_task
from cgrl_env.tasks.recorded.records import Records

YAHPO_GOALS = {"yahpo-lcbench": 4.5, "yahpo-rbv2_xgboost": 7.1, "yahpo-rbv2_rpart": 1.1}
STUDIES, TRIALS, BUDGET = 10, 100, 25


def record(task: Task, number: int) -> Records:
    studies = []
    for name in np.random.default_rng(number).choice(task.instances("train"), STUDIES, False):
        sampler = optuna.samplers.TPESampler(seed=zlib.crc32(f"{name}/{number}".encode()))
        study = optuna.create_study(study_name=str(name), sampler=sampler)
        for _ in range(TRIALS):
            trial = study.ask()
            study.tell(trial, task.loss(str(name), suggest_config(trial, task.space)))
        studies.append(study)
    return cgrl.read_runs(*studies)


def learn(task: Task, name: str, number: int, output: Path) -> Path:
    folder = output / "recorded" / f"{name}-{number}"
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "records.npz").is_file():
        record(task, number).save(folder / "records.npz")
    if not (folder / "policy.npz").is_file():
        cgrl.learn(Records.load(folder / "records.npz"), base=None).save(folder / "policy.npz")
    return folder / "policy.npz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["yahpo", "real"], help="(default: both)")
    parser.add_argument("-j", "--workers", type=int, default=2)
    parser.add_argument("-o", "--output", type=as_path, default="results")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def regret(
        name: str,
        suite: list[Instance],
        budget: int,
        seeds: int,
        policy: Path | None = None,
        at: int = BUDGET,
    ) -> float:
        comparison = Comparison([find_method(name, policy)], suite, budget, seeds)
        outcome = comparison.run(options.output, options.workers, resume=True)
        return float(outcome.regrets[..., at - 1].mean())

    def show(name: str, found: list[float], goal: str, figure: float) -> None:
        sets = f" ({', '.join(f'{value:.2f}' for value in found)})" * (len(found) > 1)
        verdict = "met" if np.mean(found) <= figure else "**missed**"
        print(
            f"| {name} | {np.mean(found):.2f}{sets} | {goal}{figure:.2f} | {verdict} |", flush=True
        )

    print("| records | regret at 25 (by set) | goal | |", "|---|---|---|---|", sep="\n")
    parts = options.parts or ["yahpo", "real"]
    for env, goal in YAHPO_GOALS.items() if "yahpo" in parts else ():
        policies = [learn(make_task(env), env, number, options.output) for number in range(3)]
        show(
            env,
            [regret("cgrl", split_suite(env, "test"), BUDGET, 5, p) for p in policies],
            "",
            goal,
        )
    for model in REAL_MODELS if "real" in parts else ():
        # The records are of the family's first space, and serve all three.
        suite = SUITES[f"real-{model}"]
        policy = learn(suite[0].task, model, 0, options.output)
        peers = {
            name: regret(name, suite, 100, 2, at=50) for name in ("tpe", "tpe-group", "gp", "flaml")
        }
        best = min(peers, key=lambda name: peers[name])
        show(model, [regret("cgrl", suite, BUDGET, 3, policy)], f"{best} at 50: ", peers[best])


if __name__ == "__main__":
    main()
