"""A picture of a search."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cgrl_env.search import Search


def draw_search(search: Search, title: str) -> NDArray[np.uint8]:
    """The losses so far, beside every evaluated point with the incumbent and the last center."""
    figure = Figure(figsize=(9.6, 4), dpi=100)
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.27, top=0.9, wspace=0.25)
    progress, cube = figure.subplots(1, 2, width_ratios=(2, 3))
    trials, ranking, space = search.trials, search.ranking, search.space
    progress.set(
        xlabel="evaluation", ylabel="loss", xlim=(0, (search.goal.budget or len(trials)) + 1)
    )
    progress.set_title(title, parse_math=False)
    columns = np.arange(len(space))
    cube.set(ylabel="encoded value", ylim=(-0.05, 1.05), xlim=(-0.5, len(space) - 0.5))
    names = [name[-16:] for name in space.names]
    cube.set_xticks(columns, names, rotation=45, ha="right", fontsize=8, parse_math=False)
    if trials.ended:
        losses = np.array([search.goal.loss(trial.value) for trial in trials.ended])
        steps = np.arange(1, len(losses) + 1)
        progress.plot(steps, losses, ".", color="0.6")
        progress.step(steps, np.minimum.accumulate(losses), where="post")
        points = np.where(space.legalise(ranking.points).active, ranking.points, np.nan)
        shades = np.repeat(ranking.ranks, len(space))
        cube.scatter(np.tile(columns, len(points)), points, c=shades, cmap="gray", vmax=1.3, s=14)
        cube.plot(points[ranking.ranks.argmin()], "o-", label="incumbent")
        cube.plot(search.last_center, "x--", label="center")
        cube.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
