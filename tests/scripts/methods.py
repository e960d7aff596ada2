"""A user's own methods and suite, for the benchmark's tests."""

import os
import time
from pathlib import Path

import numpy as np

from cgrl import Choice, Float, Space
from cgrl.benchmark.suites import Instance
from cgrl_env.tasks import Scale, Task


class Line(Task):
    space = Space({"x": Float(0, 1), "=name": Choice(["=1+1", "<b>bold</b>"])})
    splits = {"test": ["<script>alert(1)</script>", "=cmd()", "[red]$x^{$"]}  # noqa: RUF012

    def loss(self, instance, config):
        return config["x"]

    def scale(self, instance):
        return Scale(best=0.0, median=0.5)


SUITE = [Instance(f"{__file__}:Line", name) for name in Line.splits["test"]]


def descend(problem):
    for x in np.linspace(0.5, 0.1, problem.budget):
        problem.evaluate({"x": x, "=name": "=1+1"})


def early(problem):
    problem.evaluate({"x": 0.3, "=name": "<b>bold</b>"})


def raises(problem):
    problem.evaluate({"x": 0.0, "=name": "=1+1"})
    raise RuntimeError("<i>broken</i>")


def dies(problem):
    os._exit(3)


def endless(problem):
    Path(f"{os.getpid()}.started").touch()
    time.sleep(600)


def slow(problem):
    with Path("started.log").open("a") as log:
        log.write(f"{os.getpid()}\n")
    time.sleep(0.3)
    early(problem)
