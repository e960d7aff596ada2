"""Compare tuners on the LoRA task at equal CPU time, with and without a pruner.

It resumes: each finished search is kept under --output.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import optuna
from optuna import pruners, samplers
from scipy import stats

import cgrl
from cgrl.cli.assignments import parse_assignments
from cgrl.lora import LoraTask, optuna_objective
from cgrl.running.study.distributions import suggest_config
from cgrl_env.files import as_path, replacing

Tuner = tuple[samplers.BaseSampler, pruners.BasePruner]
SHARES = (1 / 3, 2 / 3, 1)  # of the time, at which the searches are compared


def tuners(seed: int, seconds: float) -> dict[str, Callable[[], Tuner]]:
    return {
        "CGRL with its pruner": lambda: (
            cgrl.CGRLSampler(seed, cost_budget=seconds),
            cgrl.CGRLPruner(),
        ),
        "TPE with successive halving": lambda: (
            samplers.TPESampler(seed=seed),
            pruners.SuccessiveHalvingPruner(),
        ),
        "TPE": lambda: (samplers.TPESampler(seed=seed), pruners.NopPruner()),
    }


def warm_up(task: LoraTask, tuner: Tuner) -> None:
    """Run the lower layers and load the tuner's kernels, which no search should pay for."""
    task.evaluate(task.space.decode(np.full(len(task.space), 0.5)), share=0.02)
    study = optuna.create_study(sampler=tuner[0], pruner=tuner[1])
    for _ in range(20):
        trial = study.ask()
        rate = suggest_config(trial, task.space)["learning_rate"]
        trial.report(rate, 1)
        trial.should_prune()
        study.tell(trial, rate)


def search(task: LoraTask, tuner: Tuner, seconds: float) -> list[tuple[float, float | None]]:
    """When each trial ended, and its composite F1 if it finished. Run it on an idle core."""
    study = optuna.create_study(direction="maximize", sampler=tuner[0], pruner=tuner[1])
    ended, started = [], time.process_time()

    def note(study: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
        is_finished = trial.state == optuna.trial.TrialState.COMPLETE
        ended.append((time.process_time() - started, trial.value if is_finished else None))
        if ended[-1][0] >= seconds:
            study.stop()

    with tempfile.TemporaryDirectory() as folder:  # no search reuses another's trials
        study.optimize(optuna_objective(task.keeping_trials_in(Path(folder))), callbacks=[note])
    return ended


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--task", nargs="+", metavar="NAME=VALUE", help="options of `LoraTask`")
    parser.add_argument("-o", "--output", type=as_path, default="results/lora-equal-time")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    task, runs = LoraTask(**parse_assignments(options.task)), {}
    folder = options.output / task.fingerprint
    folder.mkdir(parents=True, exist_ok=True)
    for seed in options.seeds:
        for name, tuner in tuners(seed, options.seconds).items():
            path = folder / f"{name} {options.seconds:g} {seed}.json"
            if not path.is_file():
                warm_up(task, tuner())
                content = json.dumps(search(task, tuner(), options.seconds)).encode()
                with replacing(path) as file:
                    file.write(content)
            runs.setdefault(name, []).append(json.loads(path.read_bytes()))
    limits = [share * options.seconds for share in SHARES]
    print("| method |", " | ".join(f"{limit:.0f} s" for limit in limits), "| trials |")
    print("|---" * (len(limits) + 2) + "|")
    for name, searches in runs.items():
        best = [
            [100 * max((f for t, f in ended if f and t <= limit), default=0) for limit in limits]
            for ended in searches
        ]
        cells = map("{:.1f} ± {:.1f}".format, np.mean(best, 0), stats.sem(best), strict=True)
        trials = np.mean([sum(t <= options.seconds for t, _ in ended) for ended in searches])
        print(f"| {name} |", " | ".join(cells), f"| {trials:.0f} |")


if __name__ == "__main__":
    main()
