"""Smooth functions, shown to a tuner through a rising function and judged by their true loss.

    python evaluate.py --suite benchmarks/functions.py:SHAPES --methods cold tpe --budget 100

The true loss stands as the test loss, so the test regret is its percentage of a random point's.
"""

import zlib
from collections.abc import Callable

import numpy as np
from scipy import optimize, stats

from cgrl.benchmark.suites import Instance
from cgrl_env.errors import require_known
from cgrl_env.jit import Floats
from cgrl_env.space import Float, Space
from cgrl_env.tasks import Scale, VectorTask


def _bowl(offsets: Floats) -> Floats:
    return (offsets**2).sum(axis=1)


def _rotated_bowl(offsets: Floats) -> Floats:
    size = offsets.shape[1]
    rotation = stats.ortho_group.rvs(size, random_state=0)
    return (offsets @ rotation) ** 2 @ np.geomspace(1, 30, size)


def _rosenbrock(offsets: Floats) -> Floats:
    return optimize.rosen(1 + offsets.T)


# Each has its minimum, 0, where the offsets are 0. Then how many parameters matter, of how many.
FUNCTIONS = {
    "bowl-6": (_bowl, 6, 6),
    "rotated-bowl-8": (_rotated_bowl, 8, 8),
    "rosenbrock-4": (_rosenbrock, 4, 4),
    "bowl-3-of-50": (_bowl, 3, 50),
    "rotated-bowl-5-of-50": (_rotated_bowl, 5, 50),
    "rosenbrock-4-of-50": (_rosenbrock, 4, 50),
}
# Of the true loss, which is 1 at the median of random points.
FORMS: dict[str, Callable[[Floats], Floats]] = {
    "plain": lambda loss: loss,
    "perplexity": lambda loss: np.exp(2 + 8 * loss),
    "exploding": lambda loss: 10 ** np.minimum(100 * loss, 300),
    "saturating": lambda loss: np.tanh(5 * loss),
}


class Smooth(VectorTask):
    """One function, with its forms as the instances."""

    options = ("function",)
    max_regret = 100.0
    has_test_loss = True

    def __init__(self, function: str) -> None:
        require_known("function", function, FUNCTIONS)
        self._function, used, size = FUNCTIONS[function]
        self.variant, self.splits = function, {"test": list(FORMS)}
        self.space = Space({f"x{index}": Float(-2, 2) for index in range(size)})
        rng = np.random.default_rng(zlib.crc32(function.encode()))
        self._used = rng.permutation(size)[:used]
        # Off the center, so that trying the center first gains nothing.
        self._optimum = rng.choice([-1, 1], used) * rng.uniform(0.4, 1.4, used)
        self._median = np.median(self._unscaled(self.space.sample(4000, rng)))

    def losses(self, instance: str, points: Floats) -> Floats:
        return FORMS[instance](self.test_losses(instance, points))

    def test_losses(self, instance: str, points: Floats) -> Floats:
        return self._unscaled(points) / self._median

    def scale(self, instance: str) -> Scale:
        return Scale(*FORMS[instance](np.array(self.test_scale(instance))).tolist())

    def test_scale(self, instance: str) -> Scale:
        return Scale(0.0, 1.0)

    def _unscaled(self, points: Floats) -> Floats:
        return self._function(self.space.numbers(points)[:, self._used] - self._optimum)


def _suite(functions: str, form: str = "plain") -> list[Instance]:
    return [Instance(f"{__file__}:Smooth", form, {"function": name}) for name in functions.split()]


BY_FORM = {form: _suite("bowl-6 rotated-bowl-8 rosenbrock-4", form) for form in FORMS}
SHAPES = [instance for suite in BY_FORM.values() for instance in suite]
FEW_OF_50 = _suite("bowl-3-of-50 rotated-bowl-5-of-50 rosenbrock-4-of-50")
LONG = _suite("bowl-6")
