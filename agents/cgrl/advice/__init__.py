"""All that earlier runs taught, behind one protocol."""

from typing import Any, Protocol

from cgrl_env.jit import Floats
from cgrl_env.search import Search
from cgrl_env.space import Space


class Advice(Protocol):
    def fit(self, space: Space) -> Space:
        """The space to search, for a user's `space`. Raises if the advice is for another one."""

    def default_settings(self, budget: int | None) -> dict[str, Any]:
        """The search's settings that it changes, unless the user sets them."""

    def center(self, search: Search) -> Floats | None:
        """The center of the next step, if it has one to offer."""
