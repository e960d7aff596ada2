"""One worker of a shared study. It prints each configuration as it starts on it."""

import sys
import time

import cgrl


def objective(config):
    print("evaluating", config["a"], config["b"], flush=True)
    time.sleep(float(sys.argv[4]))
    return (config["a"] - 3) ** 2 + config["b"]


storage, name, budget = sys.argv[1], sys.argv[2], int(sys.argv[3])
space = {"a": cgrl.Int(1, 12), "b": cgrl.Int(1, 12)}
cgrl.minimize(objective, space, budget, seed=0, storage=storage, study_name=name, progress=False)
