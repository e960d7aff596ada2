"""The figures of a report."""

import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cgrl.benchmark.comparison import Outcome
from cgrl.benchmark.statistics import bootstrap_interval, critical_difference, mean_ranks
from cgrl.benchmark.yardstick import Yardstick
from cgrl_env.jit import Floats
from cgrl_env.tasks.fronts import nondominated

_COLOURS = matplotlib.color_sequences["tab10"]
_MOST_FRONTS = 24


def regret_curves(outcome: Outcome) -> Figure:
    return _curves(outcome, outcome.steps, outcome.regrets, outcome.unit)


def regret_by_seconds(outcome: Outcome, seconds: Floats, regrets: Floats) -> Figure:
    figure = _curves(outcome, seconds, regrets, "CPU seconds, with the method's own")
    figure.axes[0].set_xscale("log")
    return figure


def _curves(outcome: Outcome, steps: Floats, curves: Floats, unit: str) -> Figure:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = []
    for index, regrets in enumerate(curves):
        colour, style = _COLOURS[index % 10], ("-", "--", ":", "-.")[index // 10 % 4]
        lines += axes.plot(steps, regrets.mean(axis=(0, 1)), style, color=colour)
        axes.fill_between(steps, *bootstrap_interval(regrets), color=colour, alpha=0.15, lw=0)
    axes.set(xlabel=unit, ylabel=f"mean {outcome.measure}, with its 95% interval")
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    lowest, highest = axes.get_ylim()
    ticks = [tick for tick in (0, 1, 2, 5, 10, 20, 50, 100, 200) if lowest <= tick <= highest]
    axes.set_yticks(ticks, list(map(str, ticks)))
    axes.grid(alpha=0.3)
    _add_legend(figure, lines, outcome.names)
    return figure


def _add_legend(figure: Figure, lines: list[Line2D], names: list[str]) -> None:
    for text in figure.legend(lines, names, loc="outside right upper").get_texts():
        text.set_parse_math(False)


def fronts(outcome: Outcome) -> Figure:
    """For each instance, each method's front with the first seed, in the first two metrics."""
    shown = list(outcome.yardsticks.items())[:_MOST_FRONTS]
    columns = min(len(shown), 3)
    rows, count = math.ceil(len(shown) / columns), len(outcome.names)
    figure = Figure(figsize=(1.5 + 3.2 * columns, 0.3 + 2.7 * rows), layout="constrained")
    for cell, (place, yardstick) in enumerate(shown, 1):
        results = [result for _, result in outcome.runs[place * count : (place + 1) * count]]
        found = [np.empty((0, 2)) if r["error"] else yardstick.losses(r)[:, :2] for r in results]
        lines = _draw_fronts(figure.add_subplot(rows, columns, cell), yardstick, found)
    _add_legend(figure, lines, ["best known", *outcome.names])
    return figure


def _draw_fronts(axes: Axes, yardstick: Yardstick, found: list[Floats]) -> list[Line2D]:
    known, goal = yardstick.known, yardstick.trade_off
    signs, lines = np.array(goal.signs[:2]), []
    for index, losses in enumerate([known.front[:, :2], *found], -1):
        front = nondominated(losses)
        y, x = (front[front[:, 1].argsort()] * signs).T
        if index < 0:
            lines += axes.step(x, y, ".-", where="post", color="0.75", lw=3, ms=7)
        else:
            lines += axes.step(x, y, ".-", where="post", color=_COLOURS[index % 10], lw=1, ms=4)
    # Only the part up to the median configuration counts, and a long tail would flatten it.
    ideal, corner = known.front.min(axis=0)[:2], known.reference[:2]
    margin = 0.05 * np.where(corner > ideal, corner - ideal, 1.0)
    y_range, x_range = np.sort(np.array([ideal - margin, corner + margin]) * signs, axis=0).T
    if yardstick.instance.limited:
        axes.axvline(signs[1] * known.bound, color="black", ls=":", lw=1)
    axes.set(xlim=x_range, ylim=y_range)
    axes.set_xlabel(goal.names[1], parse_math=False)
    axes.set_ylabel(goal.names[0], parse_math=False)
    axes.set_title(yardstick.instance.label, fontsize=9, parse_math=False)
    return lines


def rank_diagram(outcome: Outcome) -> Figure:
    """Each method's mean rank. A bar joins those that Nemenyi's test doesn't tell apart."""
    ranks, count = mean_ranks(outcome.finals), len(outcome.names)
    order = np.argsort(ranks, kind="stable")
    ranks = ranks[order]
    difference = critical_difference(count, len(outcome.finals))
    ends = ranks.searchsorted(ranks + difference, "right") - 1
    groups = [(i, end) for i, end in enumerate(ends) if end > i and (i == 0 or end > ends[i - 1])]
    rows = (count + 1) // 2
    depth = 0.5 * len(groups) + rows + 1
    figure = Figure(figsize=(8, 1.1 + 0.28 * depth), layout="constrained")
    axes = figure.subplots()
    for position, (index, rank) in enumerate(zip(order, ranks, strict=True)):
        left = position < rows
        edge = 0.9 if left else count + 0.1
        y = -(0.5 * len(groups) + 1 + (position if left else count - 1 - position))
        axes.plot([rank, rank, edge], [0, y, y], color="0.45", lw=1, clip_on=False)
        label = f" {outcome.names[index]} ({rank:.2f}) "
        axes.text(edge, y, label, ha="right" if left else "left", va="center", parse_math=False)
    for level, (start, end) in enumerate(groups, 1):
        axes.plot(ranks[[start, end]], [-0.5 * level] * 2, color="black", lw=3.5, clip_on=False)
    axes.set(xlim=(1, count), ylim=(-depth, 0), yticks=[], xticks=range(1, count + 1))
    axes.set_title(f"mean rank (critical difference {difference:.2f})", fontsize=10)
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    return figure
