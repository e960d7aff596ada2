"""Compare tuners on the LoRA task, and retrain each one's winners on fresh seeds.

It resumes: finished trials, searches and retrainings are kept under --output.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from cgrl.baselines.registry import find_method
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.suites import split_suite
from cgrl.lora.result import read_result
from cgrl_env.files import as_path, replacing

TRIALS = 20
FRESH_SEEDS = (1, 2, 3)  # the searches train with seed 0
METHODS = ("cold", "tpe", "smac", "ppo-basic", "random")
SPLITS = ("validation", "test")
# CGRL's published lead in macro-F1 over each peer, in percent, on validation and on test.
PUBLISHED = {
    "tpe": (3.10, 2.03),
    "smac": (3.18, 3.11),
    "ppo-basic": (5.13, 9.59),
    "random": (8.66, 11.15),
}


def retrained(task: Any, folder: Path, seed: int) -> list[float]:
    """The macro-F1 on each split of the search's winner, trained anew."""
    path = folder / f"retrained-{seed}.json"
    if not path.is_file():
        tuner = task.fine_tuner
        classifier = tuner.fit(read_result(folder)["config"], seed)
        with replacing(path) as file:
            scores = {split: tuner.scores(classifier, split)._asdict() for split in SPLITS}
            file.write(json.dumps(scores).encode())
    return [json.loads(path.read_bytes())[split]["macro_f1"] for split in SPLITS]


def spread(values: np.ndarray) -> str:
    return f"{100 * values.mean():.1f} ± {100 * values.std(ddof=1):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("-j", "--workers", type=int, default=2)
    parser.add_argument("-o", "--output", type=as_path, default="results")
    options = parser.parse_args()
    suite = split_suite("lora-chisiec", "test")
    comparison = Comparison([find_method(name) for name in METHODS], suite, TRIALS, options.runs)
    outcome = comparison.run(options.output, options.workers)
    folders = [job.own_folder(options.output) for job, _ in outcome.runs]
    fresh = np.reshape(
        [[retrained(suite[0].task, folder, seed) for seed in FRESH_SEEDS] for folder in folders],
        (options.runs, len(METHODS), len(FRESH_SEEDS), len(SPLITS)),
    )
    runs = fresh.mean(axis=2)
    print("| method | composite F1 after 5 | 10 | 20 | retrained: validation macro-F1 | test |")
    print("|---" * 6 + "|")
    for index, name in enumerate(METHODS):
        found = 1 - outcome.regrets[index, 0][:, [4, 9, 19]] / 100
        print(f"| {name} |", " | ".join(map(spread, [*found.T, *runs[:, index].T])), "|")
    print("\n| CGRL's lead over | validation | p | published | test | p | published |")
    print("|---" * 7 + "|")
    for index, name in enumerate(METHODS[1:], 1):
        cells = [
            f"{100 * (ours.mean() / theirs.mean() - 1):+.1f}% | "
            f"{stats.ttest_ind(ours, theirs, equal_var=False).pvalue:.2f} | +{published:.2f}%"
            for ours, theirs, published in zip(
                runs[:, 0].T, runs[:, index].T, PUBLISHED[name], strict=True
            )
        ]
        print(f"| {name} |", " | ".join(cells), "|")
    noise = 100 * np.sqrt(fresh.var(axis=2, ddof=1).mean(axis=(0, 1)))
    print(f"\nTraining seeds alone give a deviation of {noise[0]:.1f} and {noise[1]:.1f} points.")
    seconds = [t.seconds for f in folders for t in suite[0].task.keeping_trials_in(f).trials.all()]
    print(f"A trial takes {np.mean(seconds):.0f} s on one core, and at most {max(seconds):.0f} s.")


if __name__ == "__main__":
    main()
