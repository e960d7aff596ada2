"""What the page and the terminal both say of a result."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from cgrl_env.search.outlook import OPTIMISM
from cgrl_env.space import Choice
from cgrl_env.urls import hide_passwords

if TYPE_CHECKING:
    from cgrl.running.result import Result

_MAX_TEXT = 400


def shown(value: Any, limit: int = _MAX_TEXT) -> str:
    """Any value of a user's as one short, printable line with no password."""
    text = f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
    text = hide_passwords(text[: 10 * _MAX_TEXT])
    text = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return "".join(character if character.isprintable() else " " for character in text)


def headline(result: Result) -> str:
    if problem := result.standings.shortfall():
        return shown(problem)
    if result.goal.has_several:
        return f"The front has {len(result.front):,} of the configurations."
    error = f" ± {result.best_error:.2g}" if math.isfinite(result.best_error) else ""
    return f"The best {shown(result.standings.names[0])} is {shown(result.best_value)}{error}."


def advice(result: Result) -> list[str]:
    """Whether to go on."""
    sentences = []
    if result.stop_reason == "exhausted":
        sentences.append("Every configuration of the space has been tried.")
    elif not math.isnan(gain := result.expected_gain):
        sentences.append(
            f"Another {len(result.trials):,} trials would improve it by about {gain:.2g} on "
            f"average, and seldom by more than {OPTIMISM * gain:.2g}."
        )
    for name, end in result.edges.items():
        parameter = result.space.parameters[name]
        assert not isinstance(parameter, Choice)
        sentences.append(
            f"The best {shown(name)} lies at the {end} end of its range, "
            f"{shown(getattr(parameter, end))}. Widen the range if you can."
        )
    return sentences
