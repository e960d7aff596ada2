"""Finding the stopping policy that a user asks for."""

import os
from functools import cache
from pathlib import Path

from cgrl_env.errors import InputError
from cgrl_env.stopping.policy import StoppingPolicy

SHIPPED = Path(__file__).with_name("pretrained") / "stopping" / "policy.npz"
StoppingSource = StoppingPolicy | str | os.PathLike[str] | None


def as_stopping_policy(source: StoppingSource) -> StoppingPolicy:
    """None stands for the shipped policy."""
    if source is None:
        return _shipped()
    if isinstance(source, str | os.PathLike):
        return StoppingPolicy.load(source)
    if not isinstance(source, StoppingPolicy):
        raise InputError(f"policy must be the path of a stopping policy's file, not {source!r}.")
    return source


@cache
def _shipped() -> StoppingPolicy:
    return StoppingPolicy.load(SHIPPED)
