"""What has been evaluated so far."""

import math

import numpy as np

from cgrl_env.errors import InputError
from cgrl_env.jit import Floats, Ints

MAX_TRIALS = 100_000


class History:
    """One row for each distinct point, with the mean of its losses. A failure's loss is +inf."""

    def __init__(self, dimensions: int) -> None:
        self.steps: list[tuple[int, float]] = []
        """The row and the loss of each evaluation, in order."""
        self.stalled = 0
        """Evaluations since the best loss last fell."""
        self._points = np.zeros((64, dimensions))
        self._losses = np.zeros(64)
        self._successes: list[int] = []
        self._rows: dict[bytes, int] = {}
        self.best_loss = math.inf
        self._ranking: Ints | None = None
        self._ranks: Floats | None = None

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def points(self) -> Floats:
        return self._points[: len(self._rows)]

    @property
    def losses(self) -> Floats:
        return self._losses[: len(self._rows)]

    @property
    def ranking(self) -> Ints:
        """The rows that didn't fail, best first. Of equals, the earliest is first."""
        if self._ranking is None:
            order = self.losses.argsort(kind="stable")
            self._ranking = order[: self.losses[order].searchsorted(math.inf)]
        return self._ranking

    @property
    def ranks(self) -> Floats:
        """For each row, the share of successes that are better, ties counting half."""
        if self._ranks is None:
            losses, ordered = self.losses, self.losses[self.ranking]
            places = ordered.searchsorted(losses, "left") + ordered.searchsorted(losses, "right")
            self._ranks = places / (2 * max(len(ordered), 1))
        return self._ranks

    def add(self, point: Floats, loss: float) -> None:
        if len(self) >= MAX_TRIALS:
            raise InputError(f"A search can hold at most {MAX_TRIALS:,} trials.")
        loss = loss if math.isfinite(loss) else math.inf
        row = self._rows.setdefault(point.tobytes(), len(self._rows))
        if row == len(self._successes):
            if row == len(self._losses):
                self._points = np.concatenate([self._points, np.zeros_like(self._points)])
                self._losses = np.concatenate([self._losses, np.zeros_like(self._losses)])
            self._points[row], self._losses[row] = point, math.inf
            self._successes.append(0)
        if loss < math.inf:
            count = self._successes[row] = self._successes[row] + 1
            earlier = self._losses[row] * ((count - 1) / count) if count > 1 else 0.0
            self._losses[row] = earlier + loss / count
        self.steps.append((row, loss))
        best = float(self.losses.min())
        self.stalled = 0 if best < self.best_loss else self.stalled + 1
        self.best_loss = best
        self._ranking = self._ranks = None
