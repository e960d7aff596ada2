"""Every method that the benchmark can run. A method is a function of a `Problem`."""

from cgrl.baselines.problem import Problem

__all__ = ["Problem"]
