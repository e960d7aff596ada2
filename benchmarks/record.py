"""Record runs of every real model on every data set. Files that exist are kept, so it resumes.

python benchmarks/record.py [--effort 2] [--models lightgbm svm]

Boosting has the most parameters, so it gets a second round: small samples of the data, run near
the winners of the train split. No test data set has one.
"""

import argparse
import zlib
from itertools import product
from pathlib import Path

import joblib
import numpy as np

from cgrl_env.tasks.real.datasets import SOURCES, SPLITS
from cgrl_env.tasks.real.models import MODELS
from cgrl_env.tasks.real.recordings import SHIPPED, best_points, record

SECONDS = {
    "lightgbm": 16,
    "xgboost": 16,
    "histogram-boosting": 14,
    "mlp": 16,
    "random-forest": 12,
    "svm": 6,
}


SECOND_ROUND = ("lightgbm", "xgboost", "histogram-boosting")


def record_one(model: str, data: str, effort: float, path: Path) -> str:
    favourites, seed = None, zlib.crc32(f"{model}/{path.stem}".encode())
    if path.stem != data:
        favourites = np.vstack([best_points(model, name) for name in SPLITS["train"]])
    recording = record(model, data, effort * SECONDS[model], seed, favourites)
    recording.save(path)
    return f"{model} on {path.stem}: {len(recording.numbers)} runs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--effort", type=float, default=1, help="multiplies the CPU time")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED)
    parser.add_argument("-j", "--workers", type=int, default=-1)
    options = parser.parse_args()
    first = [(model, data, data) for model, data in product(options.models, SOURCES)]
    second = [
        (model, data, f"{data}.small")
        for model, data, _ in first
        if model in SECOND_ROUND and data not in SPLITS["test"]
    ]
    for files in (first, second):
        jobs = [
            joblib.delayed(record_one)(model, data, options.effort, path)
            for model, data, name in files
            if not (path := options.output / model / f"{name}.npz").exists()
        ]
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            for line in joblib.Parallel(options.workers, return_as="generator_unordered")(jobs):
                print(line, flush=True)


if __name__ == "__main__":
    main()
