"""A researcher's own agent as a benchmark method. Loading one runs its code."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from cgrl.advice.agent import Agent, is_agent
from cgrl.baselines.ours import search
from cgrl.baselines.problem import Problem
from cgrl_env.errors import InputError
from cgrl_env.files import as_path, reporting_damage
from cgrl_env.loading import load_object, short_name
from cgrl_env.search.observation import WITH_OFFERS
from cgrl_env.tasks import Task
from cgrl_env.tasks.experience import experience_of

# A single letter before a colon is a Windows drive.
_MODEL = re.compile(r"(.+\.py:\w+|[\w.]{2,}:\w{2,}|\w{2,}):(.+\.zip)")
_FUNCTION = re.compile(r"(.+\.py):\w+")


class OwnAgent(NamedTuple):
    """`ALGO:model.zip` or `file.py:name`, as the command line names it."""

    reference: str
    file: Path
    algo: str | None

    @classmethod
    def parse(cls, reference: str) -> OwnAgent | None:
        """None for what names no agent, such as a policy file."""
        if found := _MODEL.fullmatch(reference):
            named = cls(reference, as_path(found[2]), found[1])
        elif found := _FUNCTION.fullmatch(reference):
            named = cls(reference, as_path(found[1]), None)
        else:
            return None
        _load(named)  # what can't be loaded is reported before any job starts
        return named

    def __str__(self) -> str:
        return self.reference

    @property
    def label(self) -> str:
        return "/".join(self.file.parts[-2:]) if self.algo else short_name(self.reference)

    def check(self, task: Task) -> None:
        Agent(_load(self)).fit(task.space)


def own_agent(problem: Problem, reference: str, file: str, algo: str | None) -> None:
    """The search is the environment's that it was trained on: for `-v1`, with its experience."""
    task, model = problem.task, _load(OwnAgent(reference, as_path(file), algo))
    sees_offers = Agent(model).version_in(task.space) == WITH_OFFERS
    search(problem, [model, experience_of(task)] if sees_offers else model)


def _load(named: OwnAgent) -> Any:
    if named.algo is None:
        if not is_agent(found := load_object(named.reference)):
            raise InputError(f"{named} is neither a function of the observation nor a model.")
        return found
    from cgrl.training.algorithms import find_algorithm

    algorithm = find_algorithm(named.algo)
    if not named.file.is_file():
        raise InputError(f"There is no model file at {named.file}.")
    with reporting_damage(f"{named.file} isn't a model of {named.algo}, or"):
        return algorithm.load(named.file, device="cpu")
