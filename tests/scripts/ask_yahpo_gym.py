"""Runs in yahpo-gym's own environment: configurations in, outputs out, both as JSON."""

import json
import sys

from yahpo_gym import BenchmarkSet

benchmark = BenchmarkSet(sys.argv[1], check=False, multithread=False)
answers = [benchmark.objective_function(config)[0] for config in json.load(sys.stdin)]
print(json.dumps([{name: float(value) for name, value in row.items()} for row in answers]))
