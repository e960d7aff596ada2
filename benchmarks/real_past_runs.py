"""Tune an SVM with TPE on four data sets, learn from that storage, and tune it on the fifth.

Each cell is the winner's validation / test accuracy in percent, as a mean over seeds.
"""

import contextlib
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import optuna

from cgrl import CGRLSampler, cli
from real_models import SAMPLERS, tune

DATA = ("iris", "wine", "breast_cancer", "digits", "diabetes")
RECORDED_TRIALS, SEEDS = 50, 8


def main() -> None:
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for data in DATA:
        where = {"storage": "sqlite:///old.db", "study_name": data}
        tune("svm", data, SAMPLERS["tpe"](SEEDS), RECORDED_TRIALS, SEEDS, **where)
    print("| new data | policy at 5 | at 25 | cold at 5 | at 25 | at 50 | TPE at 50 |")
    print("|---" * 7 + "|")
    table = []
    for number, data in enumerate(DATA, 1):
        with contextlib.redirect_stdout(sys.stderr):
            cli.main(["train", "--runs", "old.db", "--studies", *(d for d in DATA if d != data)])
        learned = partial(CGRLSampler, policy=f"logs/ppo/recorded_{number}")
        columns = [(learned, 5), (learned, 25), *((CGRLSampler, n) for n in (5, 25, 50))]
        table.append(
            [
                np.mean([tune("svm", data, make(s), budget, s) for s in range(SEEDS)], axis=0)
                for make, budget in [*columns, (SAMPLERS["tpe"], 50)]
            ]
        )
    for name, row in zip([*DATA, "mean"], [*table, np.mean(table, axis=0)], strict=True):
        print(f"| {name} |", " | ".join("{:.1f} / {:.1f}".format(*100 * c) for c in row), "|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
