"""Ray's population-based training (Jaderberg et al., 2017), on the real MLP."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from cgrl.baselines.problem import Problem

ROUNDS = 4
"""Of a full training. After each but the last, the worst networks copy the best and mutate."""


def pbt(problem: Problem) -> None:
    """The population has a network for each evaluation of the budget.

    Only the networks' training counts as its CPU time. Ray's own is spread over many processes.
    """
    for report in _reports(problem):
        done, point = problem.evaluations, problem.space.encode(report["values"])
        metrics = {"loss": report["loss"], "seconds": report["seconds"]}
        fidelity, trained = report["round"] / ROUNDS, (report["round"] - 1) / ROUNDS
        problem.record(point, metrics, fidelity, trained, time.process_time())
        done.test_losses[len(done.losses) - 1] = report["test_loss"]


def _reports(problem: Problem) -> list[dict[str, Any]]:
    """Ray gets a process of its own, since it reads these settings as it is imported."""
    with tempfile.TemporaryDirectory() as folder:
        # Without this file Ray asks the cloud providers' metadata services where it is running.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        private = {
            "HOME": folder,
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on the loopback address
        }
        output = Path(folder, "reports.json")
        arguments = problem.task.variant, problem.instance, problem.budget, problem.seed, output
        ended = subprocess.run(
            [sys.executable, "-m", "cgrl.baselines.ray_population", *map(str, arguments)],
            env=os.environ | private,
            capture_output=True,
            text=True,
            check=False,
        )
        if ended.returncode:
            raise RuntimeError(ended.stderr)
        return json.loads(output.read_bytes())
