"""What `policy=` may be: "auto", one policy, several, an agent, or None."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

from cgrl.advice import Advice
from cgrl.advice.agent import Agent, is_agent
from cgrl.advice.policy import Policy
from cgrl.advice.recognition import family_view
from cgrl.advice.vocabulary import FAMILIES
from cgrl_env.errors import InputError
from cgrl_env.search import Search
from cgrl_env.search.models.prior import Prior
from cgrl_env.search.models.prior_view import PriorView
from cgrl_env.space import Space
from cgrl_env.tasks.experience import Experience

AUTO = "auto"
_MAX_COMBINED = 32


class _Model(Protocol):
    def predict(self, *arguments: Any, **options: Any) -> Any: ...


_OneSource = Advice | Experience | _Model | Callable[[Any], Any] | str | os.PathLike[str]
PolicySource = _OneSource | Sequence[_OneSource]


class _PriorsOnly:
    def opening_in(self, space: Space) -> int:
        return 0

    def center(self, search: Search) -> None:
        return None


class Shipped(_PriorsOnly):
    """The shipped knowledge that fits a space's names, if any."""

    def fit(self, space: Space) -> Space:
        return space

    def views(self, space: Space) -> list[PriorView]:
        view = family_view(space, FAMILIES, shipped_prior)
        return [view] if view else []


class Combined(_PriorsOnly):
    """The priors of several policies, for the surrogate to weigh by their evidence."""

    def __init__(self, members: Sequence[Advice]) -> None:
        if len(members) > _MAX_COMBINED:
            raise InputError(f"At most {_MAX_COMBINED} policies combine, not {len(members)}.")
        for place, member in enumerate(members, 1):
            if isinstance(member, Policy) and not member.priors:
                raise InputError(
                    f"Policy {place} of the list has no prior, so it can't be combined. Train it "
                    "again, or pass it alone."
                )
        self._members = members

    def fit(self, space: Space) -> Space:
        """One that knows nothing of `space` is left out, unless none does."""
        return space if self.views(space) else self._members[0].fit(space)

    def views(self, space: Space) -> list[PriorView]:
        views = [view for member in self._members for view in member.views(space)]
        # Policies that were built on the same shipped knowledge each have a copy of it.
        sources = [
            tuple(
                match.prior.family or id(match.prior) for b in view.branches for match in b.matches
            )
            for view in views
        ]
        return list(dict(zip(sources, views, strict=True)).values())


@cache
def shipped_prior(family: str) -> Prior:
    return Policy.load(family).priors[0]


def as_advice(source: PolicySource | None) -> Advice | None:
    if isinstance(source, list | tuple):
        members = [advice for advice in map(as_advice, source) if advice]
        agents = [member for member in members if isinstance(member, Agent)]
        if agents[1:]:
            raise InputError(f"A search follows one agent, and the list has {len(agents)}.")
        others = [member for member in members if member not in agents]
        knowledge = Combined(others) if others[1:] else next(iter(others), None)
        return Agent(agents[0].model, knowledge or agents[0].knowledge) if agents else knowledge
    if source is None or isinstance(source, Advice):
        return source
    if isinstance(source, Experience):
        return replace(Policy.from_priors(source.space, source.priors), winners=source.winners)
    if isinstance(source, str | os.PathLike):
        return Shipped() if source == AUTO else Policy.load(source)
    if not is_agent(source):
        raise InputError(
            "A policy is a name, a path, a Policy, an SB3 model, a function of the observation, "
            f"or a list of them, not {source!r}."
        )
    return Agent(source)
