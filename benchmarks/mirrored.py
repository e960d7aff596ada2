"""A task family with each coordinate u turned into 1 - u, so that what a policy knows misleads."""

from cgrl_env.jit import Floats
from cgrl_env.space import Config
from cgrl_env.tasks import Scale, Task, make_task


class Mirrored(Task):
    options = ("env",)

    def __init__(self, env: str) -> None:
        self._task = task = make_task(env)
        self.space, self.splits = task.space, task.splits
        self.fingerprint = f"mirrored {task.fingerprint}"

    def loss(self, instance: str, config: Config) -> float:
        return float(self.losses(instance, self.space.encode(config)[None])[0])

    def losses(self, instance: str, points: Floats) -> Floats:
        return self._task.losses(instance, 1 - points)

    def scale(self, instance: str) -> Scale:
        return self._task.scale(instance)
