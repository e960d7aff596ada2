"""A user's task that states its own time, and methods with known results on it."""

from cgrl import Float, Space
from cgrl_env.tasks import Scale, VectorTask
from cgrl_env.tasks.task import LOSS_AND_SECONDS


class Timed(VectorTask):
    """Its seconds are so many that no method's own matter."""

    space = Space({"loss": Float(0, 2), "seconds": Float(1, 10_000)})
    splits = {"test": ["0"]}  # noqa: RUF012
    metrics, time_metric, is_timed = LOSS_AND_SECONDS, "seconds", True

    def losses(self, instance, points):
        return self.measure(instance, points)["loss"]

    def measure(self, instance, points):
        return dict(zip(self.metrics, self.space.numbers(points).T, strict=True))

    def scale(self, instance):
        return Scale(best=0.0, median=1.0)


def rising(problem):
    for loss, seconds in [(2, 1_000), (0.5, 1_500), (0.25, 10_000)]:
        problem.measure({"loss": loss, "seconds": seconds})


def beyond_the_draws(problem):
    problem.measure({"loss": 0, "seconds": 1})


def broken(problem):
    raise RuntimeError
