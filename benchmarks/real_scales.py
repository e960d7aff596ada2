"""Revise the scales of the really trained tasks from the jobs in a results folder.

    python benchmarks/real_scales.py results

An instance on which the method `random` hasn't run keeps the scale that it has.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from cgrl.benchmark.jobs import Result, read_result
from cgrl_env.files import as_path, replacing
from cgrl_env.tasks.real.trained import SCALES
from cgrl_env.tasks.task import winners_test_losses


def scales(runs: list[Result]) -> dict[str, list[float]] | None:
    """The best and the median loss of one instance, on validation and on test."""
    # With one seed, a shorter random run repeats the start of a longer one.
    ordered = sorted(runs, key=lambda run: run["budget"])
    random = {run["seed"]: run for run in ordered if run["method"] == "random"}
    if not random:
        return None
    curves = [np.array([run["loss"], run["test_loss"]], float) for run in runs]
    best = np.nanmin(np.hstack([[c[0], winners_test_losses(*c)] for c in curves]), axis=1)
    draws = np.hstack([np.array([run["loss"], run["test_loss"]], float) for run in random.values()])
    pairs = np.column_stack([best, np.nanmedian(draws, axis=1)]).tolist()
    return dict(zip(("validation", "test"), pairs, strict=True))


def revise(results: Path, path: Path) -> int:
    runs = defaultdict(list)
    for result in map(read_result, results.glob("jobs/*.json")):
        if result and result["env"] == "real" and not result["error"]:
            space = result["data"].partition(" ")[0]  # the options lack it if it is the default
            runs[f"{space}/{result['instance']}"].append(result)
    revised = {name: found for name in runs if (found := scales(runs[name]))}
    entries = (json.loads(path.read_bytes()) if path.exists() else {}) | revised
    lines = [f"  {json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries)]
    with replacing(path) as file:
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
    return len(revised)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=as_path)
    parser.add_argument("-o", "--output", type=as_path, default=SCALES)
    options = parser.parse_args()
    print(f"Revised {revise(options.results, options.output)} scales in {options.output}")
