"""A family on which choosing the right offer pays."""

import numpy as np

from cgrl import Float, Space
from cgrl_env.tasks import VectorTask


class Pit(VectorTask):
    """A funnel that all instances share, with a tip that is too sharp for a prior."""

    space = Space({f"x{index}": Float(0, 1) for index in range(3)})
    splits = {"train": list("012345"), "validation": list("67"), "test": ["8"]}  # noqa: RUF012
    fingerprint = "pit"

    def losses(self, instance, points):
        return int(instance) + np.linalg.norm(points - [0.2, 0.7, 0.4], axis=1) ** 0.25
