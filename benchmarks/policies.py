"""Rebuild the shipped policies: training on -v0 with seed 0, on each scenario's train split.

python benchmarks/policies.py
"""

import contextlib
import shutil
import sys
from pathlib import Path

from cgrl.advice.policy import SHIPPED
from cgrl.cli import main
from cgrl.training.run_folder import RunFolder

ENVS = ("yahpo-lcbench", "yahpo-rbv2_xgboost", "yahpo-rbv2_rpart")


def trained(env: str, seed: int, root: Path, *flags: str) -> Path:
    """The policy of a run under `root`, which is trained or finished first if need be."""
    root = root / f"seed-{seed}"
    run = RunFolder.latest(root, env)
    if run is None or max(run.read_validations()) < (run.read_settings().n_timesteps or 0):
        start = ["--env", env, "--seed", str(seed), "-f", str(root), *flags]
        with contextlib.redirect_stdout(sys.stderr):  # the caller's output stays a clean table
            status = main(["train", *(["--resume", str(run.path)] if run else start)])
        if status:
            raise SystemExit(status)
        return trained(env, seed, root.parent)
    return run.policy


if __name__ == "__main__":
    for name in ENVS:
        policy = trained(name, 0, Path("logs/v0"), "--env-version", "0")
        shutil.copyfile(policy, SHIPPED / f"{name}.npz")
