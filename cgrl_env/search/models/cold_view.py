"""The view of a space of which nothing is known but its ranges.

Each parameter is a coordinate, for what it does together with others, and has a curve of its own,
which few trials suffice to learn. A positive linear range is also seen on a logarithmic scale,
since rates and counts mostly act by ratios.
"""

import math

import numpy as np

from cgrl_env.jit import Floats, Mask, kernel
from cgrl_env.search.models.terms import Group, Term, closing_terms
from cgrl_env.space import Choice, Parameter, Space

# These are shared out among the active parameters.
_NUMBER_WEIGHT, _CATEGORY_WEIGHT = 11.0, 2.0
_CURVE_VARIANCES = (3.5, 2.0, 0.7)  # of a slope, a bowl and a wave
_OPTION_VARIANCE = 1.5

_BOWL_LEAN = 0.3  # people choose ranges with the optimum inside
_LINEAR_SHARE = 0.2
_AMPLITUDE, _LOG_NOISE, _OFFSET_VARIANCE = 0.8, -7.0, 0.1
_LEAST_RATIO, _MOST_RATIO = 2.5, 50.0  # of a range that is also seen on a logarithmic scale
_MAX_OPTIONS = 12  # with more, a category is only a coordinate

_COORDINATE, _SLOPE, _BOWL, _WAVE, _OPTION, _OFFSET = range(6)


class ColdView:
    """`shares` scales each parameter's weights, for a view that has other rows to explain it."""

    def __init__(
        self, space: Space, shares: Floats | None = None, offset: float | None = None
    ) -> None:
        self._space = space
        draws = np.random.default_rng(0).random((64, len(space)))
        active = space.legalise(draws).active.sum() / len(draws)
        self.terms = [Term(offset or _OFFSET_VARIANCE)]
        recipes = [(_OFFSET, 0, 0.0, 0.0)]
        for column, parameter in enumerate(space.parameters.values()):
            share = (1.0 if shares is None else shares[column]) / (active + 2)
            levels = space.levels[column]
            if levels == 1:
                continue
            if space.categorical[column]:
                scale = space.distance_scales[column]
                self.terms += [Term(share * _CATEGORY_WEIGHT, Group.COORDINATES, scale, 0, column)]
                options = range(levels if levels <= _MAX_OPTIONS else 0)
                option = Term(share * _OPTION_VARIANCE, Group.CURVES, column=column)
                self.terms += [option] * len(options)
                recipes += [(_COORDINATE, column, 0, 0)]
                recipes += [(_OPTION, column, index, levels) for index in options]
                continue
            bend = _bend(parameter)
            axes = [(1 - _LINEAR_SHARE, bend, Group.FIXED), (_LINEAR_SHARE, 0, Group.LINEAR)]
            for part, own_bend, subgroup in axes if bend else [(1.0, 0.0, Group.FIXED)]:
                weight = share * part
                self.terms += [
                    Term(weight * _NUMBER_WEIGHT, Group.COORDINATES, 1, 0, column, subgroup)
                ]
                leans = 0, _BOWL_LEAN * part, 0
                self.terms += [
                    Term(weight * variance, Group.CURVES, 0, lean, column, subgroup)
                    for variance, lean in zip(_CURVE_VARIANCES, leans, strict=True)
                ]
                recipes += [(shape, column, own_bend, 0) for shape in range(_OPTION)]
        self.terms += closing_terms(_AMPLITUDE, _LOG_NOISE)
        self._recipes = np.array(recipes, float)

    def __call__(self, points: Floats) -> Floats:
        return _inputs(points, self._space.legalise(points).active, self._recipes)


def _bend(parameter: Parameter) -> float:
    """The `b` for which `log(1 + b * u)` follows the logarithm of the value, or 0 for none."""
    low, high, step, log = parameter.axis
    if isinstance(parameter, Choice) or log or low < 0 or (low == 0 and high <= 1):
        return 0.0
    ratio = (high + step / 2) / max(low - step / 2, high / _MOST_RATIO)
    return ratio - 1 if ratio >= _LEAST_RATIO else 0.0


@kernel
def _inputs(points: Floats, active: Mask, recipes: Floats) -> Floats:
    inputs = np.zeros((len(recipes), len(points)))
    centered = np.zeros(len(points))
    for row in range(len(recipes)):
        shape, column = int(recipes[row, 0]), int(recipes[row, 1])
        setting, levels = recipes[row, 2], recipes[row, 3]
        for index in range(len(points)):
            unit, x = points[index, column], centered[index]
            if shape == _COORDINATE:  # the rows of its curve follow it
                if setting:
                    unit = math.log(max(1 + setting * unit, 0.1)) / math.log(1 + setting)
                inputs[row, index], centered[index] = unit, min(max(2 * unit - 1, -1.5), 1.5)
            elif shape == _OFFSET:
                inputs[row, index] = 1.0
            elif not active[index, column]:
                continue
            elif shape == _OPTION:
                inputs[row, index] = (int(unit * levels) == setting) - 1 / levels
            elif shape == _SLOPE:
                inputs[row, index] = x
            elif shape == _BOWL:
                inputs[row, index] = 1.5 * x * x - 0.5
            else:
                inputs[row, index] = x * (2.5 * x * x - 1.5)
    return inputs
