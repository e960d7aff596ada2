"""CPU time for one suggestion, and start-up time, against Optuna's TPE.

    python benchmarks/suggestion_speed.py

Each search is given a history of random trials. It then runs 3 trials to warm up and 30 that are
timed, from asking to telling. The sampler's time and TPE's both include Optuna's own work.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import optuna

import cgrl
from cgrl.integrations.optuna.distributions import suggest_config, to_distribution

WARM_UP, TIMED = 3, 30
STARTUP = {
    "cgrl": "import cgrl, optuna; sampler = cgrl.CGRLSampler(seed=0)",
    "tpe": "import optuna; sampler = optuna.samplers.TPESampler(seed=0)",
}
TWENTY_TRIALS = """
optuna.create_study(sampler=sampler).optimize(
    lambda trial: sum(trial.suggest_float(name, -1, 2) ** 2 for name in "abcde"), 20
)"""


def mixed_space(size: int) -> cgrl.Space:
    kinds = [
        cgrl.Float(0, 1),
        cgrl.Float(1e-4, 1, log=True),
        cgrl.Int(1, 50),
        cgrl.Float(-1, 1),
        cgrl.Choice(["a", "b", "c"]),
    ]
    return cgrl.Space({f"p{index}": kinds[index % 5] for index in range(size)})


def loss(config: dict[str, object]) -> float:
    return sum((v - 0.3) ** 2 if isinstance(v, float) else v in ("a", 7) for v in config.values())


def prepared(kind: str, space: cgrl.Space, trials: int) -> Callable[[], object]:
    """A function that runs one more trial of a search with this much history."""
    configs = map(space.decode, space.sample(trials, np.random.default_rng(0)))
    if kind == "optimizer":
        optimizer = cgrl.Optimizer(space, trials + 100, seed=0)
        for config in configs:
            optimizer.tell(config, loss(config))
        return lambda: optimizer.tell(trial := optimizer.ask(), loss(trial.config))
    sampler = cgrl.CGRLSampler(seed=0) if kind == "sampler" else optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(sampler=sampler)
    distributions = {name: to_distribution(p) for name, p in space.parameters.items()}
    for config in configs:
        study.add_trial(
            optuna.create_trial(params=config, distributions=distributions, value=loss(config))
        )
    return lambda: study.tell(trial := study.ask(), loss(suggest_config(trial, space)))


def measure(kind: str, size: int, trials: int) -> tuple[float, float]:
    """Milliseconds a trial, and the process's peak memory in MB."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    step = prepared(kind, mixed_space(size), trials)
    for _ in range(WARM_UP):
        step()
    started = time.process_time()
    for _ in range(TIMED):
        step()
    milliseconds = 1e3 * (time.process_time() - started) / TIMED
    return milliseconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def startup(kind: str, cache: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-c", STARTUP[kind] + TWENTY_TRIALS]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        first = startup("cgrl", cache)
        ours, tpe = np.min([[startup(kind, cache) for kind in STARTUP] for _ in range(7)], axis=0)
    print(f"Import and 20 trials: {first:.1f} s the first time, then {ours:.2f} s.")
    print(f"TPE takes {tpe:.2f} s, so the ratio is {ours / tpe:.2f}.\n")
    print("| parameters | trials | TPE, ms | `Optimizer` / TPE | sampler / TPE | peak MB of each |")
    print("|---|---|---|---|---|---|")
    for size in (5, 30, 100):
        for trials in (100, 1_000, 10_000):
            jobs = [(kind, size, trials) for kind in ("tpe", "optimizer", "sampler")]
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                times, peaks = np.transpose(pool.starmap(measure, jobs, chunksize=1))
            ratios = " | ".join(f"{ratio:.2f}" for ratio in times[1:] / times[0])
            memory = ", ".join(f"{peak:.0f}" for peak in peaks)
            print(f"| {size} | {trials:,} | {times[0]:.1f} | {ratios} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
