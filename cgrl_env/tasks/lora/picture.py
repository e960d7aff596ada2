"""A LoRA search's trajectory, beside the settings that mattered."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from cgrl_env.tasks.lora.trials import LoraTrial


def draw_search(trials: Sequence[LoraTrial], importance: Mapping[str, float]) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    trajectory, shares = figure.subplots(1, 2, width_ratios=(3, 2))
    scores = np.array([trial.composite_f1 if trial.share == 1 else np.nan for trial in trials])
    numbers = np.arange(1, len(trials) + 1)
    trajectory.plot(numbers, scores, "o", alpha=0.6, label="trial")
    trajectory.step(numbers, np.fmax.accumulate(scores), where="post", label="best so far")
    trajectory.set(xlabel="trial", ylabel="composite F1 on validation")
    trajectory.locator_params("x", integer=True)
    trajectory.legend()
    shares.barh(list(importance)[::-1], list(importance.values())[::-1])
    shares.set_xlabel("importance" if importance else "too few trials to tell what mattered")
    return figure
