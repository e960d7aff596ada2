"""A box within the unit cube."""

from typing import NamedTuple

from cgrl_env.jit import Floats, Mask

_ROUNDING = 1e-12


class Region(NamedTuple):
    low: Floats
    high: Floats

    def clip(self, points: Floats) -> Floats:
        return points.clip(self.low, self.high)

    def contains(self, points: Floats) -> Mask:
        return abs(points - self.clip(points)).max(axis=1) < _ROUNDING
