"""Record runs of every real model on every data set. Files that exist are kept, so it resumes.

python benchmarks/record.py [--effort 2] [--models lightgbm svm]
"""

import argparse
import zlib
from itertools import product
from pathlib import Path

import joblib

from cgrl_env.tasks.real.datasets import SOURCES
from cgrl_env.tasks.real.models import MODELS
from cgrl_env.tasks.real.recordings import SHIPPED, record

SECONDS = {
    "lightgbm": 16,
    "xgboost": 16,
    "histogram-boosting": 14,
    "mlp": 16,
    "random-forest": 12,
    "svm": 6,
}


def record_one(model: str, data: str, effort: float, path: Path) -> str:
    recording = record(model, data, effort * SECONDS[model], zlib.crc32(f"{model}/{data}".encode()))
    recording.save(path)
    return f"{model} on {data}: {len(recording.numbers)} runs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--effort", type=float, default=1, help="multiplies the CPU time")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED)
    parser.add_argument("-j", "--workers", type=int, default=-1)
    options = parser.parse_args()
    jobs = [
        joblib.delayed(record_one)(model, data, options.effort, path)
        for model, data in product(options.models, SOURCES)
        if not (path := options.output / model / f"{data}.npz").exists()
    ]
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        for line in joblib.Parallel(options.workers, return_as="generator_unordered")(jobs):
            print(line, flush=True)


if __name__ == "__main__":
    main()
