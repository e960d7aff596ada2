"""The figures of a report."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from cgrl.benchmark.comparison import Outcome
from cgrl.benchmark.statistics import bootstrap_interval, critical_difference, mean_ranks


def regret_curves(outcome: Outcome) -> Figure:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    colours = matplotlib.color_sequences["tab10"]
    steps = np.arange(1, outcome.comparison.budget + 1)
    lines = []
    for index, regrets in enumerate(outcome.regrets):
        colour, style = colours[index % 10], ("-", "--", ":", "-.")[index // 10 % 4]
        lines += axes.plot(steps, regrets.mean(axis=(0, 1)), style, color=colour)
        axes.fill_between(steps, *bootstrap_interval(regrets), color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="evaluations", ylabel="mean regret, with its 95% interval")
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    lowest, highest = axes.get_ylim()
    ticks = [tick for tick in (0, 1, 2, 5, 10, 20, 50, 100, 200) if lowest <= tick <= highest]
    axes.set_yticks(ticks, list(map(str, ticks)))
    axes.grid(alpha=0.3)
    for text in figure.legend(lines, outcome.names, loc="outside right upper").get_texts():
        text.set_parse_math(False)
    return figure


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
