"""The report's charts. Each is small enough to read on a phone."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, NullFormatter

from cgrl.running.report.wording import shown
from cgrl_env.jit import Floats, Mask
from cgrl_env.search.importance import Effect
from cgrl_env.space import Choice, Int, Parameter

_DOTS, _LINE, _FAINT = "#4c78a8", "#d9480f", "#b4bac2"
_MAX_VECTOR_DOTS = 500  # more become one picture, whose size doesn't grow with them
_MAX_TICKS = 12
_LOG_RATIO = 200
# Text stays text, for the browser to draw in any script, and a $ starts no formula.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "cgrl"}


def progress(numbers: Floats, values: Floats, feasible: Mask, sign: int, name: str) -> str:
    axes = _new_axes("trial", name)
    _dots(axes, numbers[~feasible], values[~feasible], _FAINT)
    _dots(axes, numbers[feasible], values[feasible])
    best = sign * np.fmin.accumulate(np.where(feasible, sign * values, np.nan))
    axes.step(numbers, best, where="post", color=_LINE)
    axes.locator_params("x", integer=True, nbins=6)
    _scale_values(axes, values, sign)
    return _image(axes)


def effect(
    names: tuple[str, str],
    parameter: Parameter,
    numbers: Floats,
    values: Floats,
    modelled: Effect,
    sign: int,
) -> str:
    """`names` are the parameter's and the objective's."""
    axes = _new_axes(*names)
    if isinstance(parameter, Choice):
        _dots(axes, numbers + np.random.default_rng(0).uniform(-0.15, 0.15, len(numbers)), values)
        tried = np.isin(modelled.numbers, numbers)
        axes.plot(modelled.numbers[tried], sign * modelled.losses[tried], "_", color=_LINE, ms=22)
        places = range(0, len(parameter.labels), -(-len(parameter.labels) // _MAX_TICKS))
        labels = [shown(parameter.labels[place], 16) for place in places]
        slant: Any = {"rotation": 35, "ha": "right"} if len("".join(labels)) > 30 else {}
        axes.set_xticks(places, labels, parse_math=False, **slant)
        axes.set_xlim(-0.5, len(parameter.labels) - 0.5)
    else:
        _dots(axes, numbers, values)
        axes.plot(modelled.numbers, sign * modelled.losses, color=_LINE)
        if parameter.log:
            axes.set_xscale("log")
            _plain_ticks(axes.xaxis, parameter.high / parameter.low)
        else:
            axes.locator_params("x", integer=isinstance(parameter, Int), nbins=6)
    _scale_values(axes, values, sign)
    return _image(axes)


def front(names: Sequence[str], values: Floats, feasible: Mask, best: Floats) -> str:
    """Of two objectives, which are the columns of `values` and of `best`."""
    axes = _new_axes(*names)
    for dots, colour in [(values[~feasible], _FAINT), (values[feasible], _DOTS), (best, _LINE)]:
        _dots(axes, dots[:, 0], dots[:, 1], colour)
    return _image(axes)


def _new_axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(4.2, 2.9), layout="constrained").subplots()
    axes.set_xlabel(shown(across, 40), parse_math=False)
    axes.set_ylabel(shown(up, 28), parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _dots(axes: Axes, across: Floats, up: Floats, colour: str = _DOTS) -> None:
    are_many = len(across) > _MAX_VECTOR_DOTS
    style: Any = {"ms": 2, "alpha": 0.4} if are_many else {"ms": 4.5, "alpha": 0.7}
    axes.plot(across, up, "o", color=colour, mew=0, rasterized=are_many, **style)


def _scale_values(axes: Axes, values: Floats, sign: int) -> None:
    """A few diverged trials mustn't flatten all the others."""
    if not len(values):
        return
    best, usual = np.quantile(sign * values, [0, 0.9], method="lower")
    if values.min() > 0 and (ratio := values.max() / values.min()) > _LOG_RATIO and sign > 0:
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis, ratio)
    elif 0 < 10 * (spread := usual - best) < np.ptp(values):
        bottom, top = sorted([sign * (best - spread / 10), sign * (usual + spread)])
        axes.set_ylim(bottom, top)
        hidden = (sign * values > usual + spread).sum()
        axes.set_title(f"{hidden:,} far worse, off the chart", loc="right", size=8, color="#565d66")


def _plain_ticks(axis: Any, ratio: float) -> None:
    """Matplotlib's own are formulas, which take most of a chart's time."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter() if ratio > 20 else LogFormatter(labelOnlyBase=False))


def _image(axes: Axes) -> str:
    """As a URL. In an image, nothing can run."""
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure: Any = axes.figure
        figure.savefig(content, format="svg", dpi=130, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
