"""All that earlier runs taught, behind one protocol."""

from typing import Protocol, runtime_checkable

from cgrl_env.jit import Floats
from cgrl_env.search import Search
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.space import Space


@runtime_checkable
class Advice(Protocol):
    def fit(self, space: Space) -> Space:
        """The space to search, for a user's `space`. Raises if the advice is for another one."""

    def views(self, space: Space) -> list[PriorView]:
        """Its priors, placed in that space. Each becomes a hypothesis of the surrogate."""

    def opening_in(self, space: Space) -> int:
        """How many of its first centers there are to be evaluated as they are."""

    def center(self, search: Search) -> Floats | None:
        """The center of the next step, if it has one to offer."""
