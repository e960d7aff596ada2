"""Learn from ten recorded TPE studies of train instances, and score the result on the test split.

It resumes: policies and jobs are kept under --output.
"""

import argparse
import json
import zlib
from pathlib import Path

import numpy as np
import optuna

import cgrl
from cgrl.baselines.registry import find_method
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.suites import Instance, split_suite
from cgrl.running.study.distributions import suggest_config
from cgrl.training.recorded import RecordedTrainer
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TrainingSettings
from cgrl_env.files import as_path
from cgrl_env.tasks import make_task
from cgrl_env.tasks.recorded.records import Records

SCENARIOS = ("lcbench", "rbv2_xgboost", "rbv2_rpart")
STUDIES, TRIALS, SETS, SEEDS = 10, 100, 3, 5
MIRRORED = f"{Path(__file__).with_name('mirrored.py')}:Mirrored"


def record(env: str, number: int) -> Records:
    task, studies = make_task(env), []
    for name in np.random.default_rng(number).choice(task.instances("train"), STUDIES, False):
        sampler = optuna.samplers.TPESampler(seed=zlib.crc32(f"{name}/{number}".encode()))
        study = optuna.create_study(study_name=str(name), sampler=sampler)
        for _ in range(TRIALS):
            trial = study.ask()
            study.tell(trial, task.loss(str(name), suggest_config(trial, task.space)))
        studies.append(study)
    return cgrl.read_runs(*studies)


def learn(env: str, number: int, shuffled: bool, output: Path) -> RunFolder:
    folder = RunFolder(output / "recorded" / f"{env}-{number}{'-shuffled' * shuffled}")
    if not folder.verdict.is_file():
        records, rng = record(env, number), np.random.default_rng(number)
        if shuffled:
            studies = [s._replace(losses=rng.permutation(s.losses)) for s in records.studies]
            records = Records(records.space, studies)
        folder.path.mkdir(parents=True, exist_ok=True)
        RecordedTrainer(TrainingSettings(env="recorded"), records).train(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-j", "--workers", type=int, default=2)
    parser.add_argument("-o", "--output", type=as_path, default="results")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def regret(suite: list[Instance], budget: int, run: RunFolder | None = None) -> float:
        method = find_method("cgrl", run.policy) if run else find_method("cold")
        comparison = Comparison([method], suite, budget, SEEDS if run else SETS * SEEDS)
        return float(comparison.run(options.output, options.workers, resume=True).finals.mean())

    rows = []
    for kind, budget, cold_budget, allowance in [
        ("true", 25, 50, 1.0),
        ("mirrored", 100, 100, 1.25),
        ("shuffled", 100, 100, 1.25),
    ]:
        for scenario in SCENARIOS:
            env = f"yahpo-{scenario}"
            runs = [learn(env, n, kind == "shuffled", options.output) for n in range(SETS)]
            # Mirroring the new task misleads just as mirroring the records would.
            source = (MIRRORED, "test", {"env": env}) if kind == "mirrored" else (env, "test")
            suite = split_suite(*source)
            ours, cold = [regret(suite, budget, run) for run in runs], regret(suite, cold_budget)
            saved = [json.loads(run.verdict.read_bytes())["best"].split()[-1] for run in runs]
            cells = [
                f"{kind}, {scenario}",
                ", ".join(saved),
                f"{np.mean(ours):.2f} ({', '.join(f'{value:.2f}' for value in ours)}) at {budget}",
                f"{cold:.2f} at {cold_budget}",
                f"{np.mean(ours) / cold:.2f}",
                "met" if np.mean(ours) <= allowance * cold else "**missed**",
            ]
            if kind == "true":
                cells[3] += f" ({regret(suite, budget):.2f} at {budget})"
            rows.append(f"| {' | '.join(cells)} |")
            print(rows[-1], flush=True)
    print(
        "| records | saved | regret (by set) | cold start | ratio | goal |",
        "|---" * 6 + "|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
