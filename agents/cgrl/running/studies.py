"""Starting a new study, or resuming a named one if it is the same search."""

import contextlib
import logging
import secrets
import time
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import optuna
from optuna.trial import TrialState

from cgrl.running.fingerprints import fingerprint, is_plain
from cgrl.running.owners import is_alive, this_process
from cgrl.running.storage import as_storage, quiet_optuna
from cgrl.running.study.distributions import to_distribution
from cgrl.running.study.log import is_lost
from cgrl.running.study.private import StoredStudy
from cgrl.running.study.sampler import StudySampler, directions_of
from cgrl_env.errors import InputError
from cgrl_env.search.goal import Goal, Limit
from cgrl_env.space import Choice, Space
from cgrl_env.space.stored import dump_space

_CHOICES = "cgrl:1:choices"
"""A study's system attribute: a fingerprint for each choice that its label doesn't describe."""
_GOAL = "cgrl:1:goal"
"""A study's system attribute: its limits, and whether it is noisy."""
_UNNAMED = "cgrl:1:unnamed"
"""A study's system attribute: its space and process, while a run that gave no name is in it."""

_logger = logging.getLogger("cgrl")


@contextlib.contextmanager
def open_study(
    storage: Any, name: str | None, sampler: StudySampler, space: Space
) -> Iterator[optuna.Study]:
    """Only a name resumes: nothing else can tell that the objective is still the same."""
    if not (name is None or (isinstance(name, str) and name)):
        raise InputError(f"study_name must be a name or None, not {name!r}.")
    goal = sampler.goal
    with quiet_optuna():
        study = optuna.create_study(
            storage=as_storage(storage),
            study_name=name or f"cgrl-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}",
            directions=[optuna.study.StudyDirection[d.upper()] for d in goal.directions],
            sampler=sampler,
            load_if_exists=name is not None,
        )
    if storage is None:
        _keep_goal(study, goal)
        yield study
        return
    if (
        problem := _other_goal(study, goal)
        or _other_space(study, space)
        or _match_objects(study, space)
    ):
        raise other_search(study, problem)
    _keep_goal(study, goal)
    with contextlib.nullcontext() if name else _unnamed_run(study, space):
        if count := len(study.get_trials(deepcopy=False)):
            _logger.warning("Resuming the study %r from %d trials.", name, count)
        yield study


def other_search(study: optuna.Study, difference: str) -> InputError:
    return InputError(
        f"The stored study {study.study_name!r} {difference}. "
        "Pass another study_name, or none, to start a new one."
    )


def stored_goal(study: optuna.Study) -> Goal:
    """All but the budget."""
    kept = StoredStudy(study).marks().get(_GOAL, {})
    return Goal(
        directions=directions_of(study),
        names=tuple(study.metric_names or ()),
        limits=tuple(map(Limit.parse, kept.get("limits", ()))),
        noisy=kept.get("noisy", False),
    )


def _keep_goal(study: optuna.Study, goal: Goal) -> None:
    if goal.names:
        StoredStudy(study).name_objectives(list(goal.names))
    StoredStudy(study).mark(_GOAL, {"limits": list(map(str, goal.limits)), "noisy": goal.noisy})


def _other_goal(study: optuna.Study, goal: Goal) -> str | None:
    stored = stored_goal(study)
    is_renamed = stored.names and goal.names and stored.names != goal.names
    if stored.directions != goal.directions or is_renamed:
        then, now = (
            " and ".join(
                f"{d} {n}".strip() for d, n in zip_longest(g.directions, g.names, fillvalue="")
            )
            for g in (stored, goal)
        )
        return f"was made to {then}, not to {now}"
    was_judged = any(trial.state == TrialState.COMPLETE for trial in StoredStudy(study).trials())
    if was_judged and set(stored.limits) != set(goal.limits):
        then, now = (", ".join(map(str, g.limits)) or "no limit" for g in (stored, goal))
        return f"was judged under {then}, not under {now}"
    return None


def _other_space(study: optuna.Study, space: Space) -> str | None:
    trials = study.get_trials(deepcopy=False)
    for name, distribution in {n: d for t in trials for n, d in t.distributions.items()}.items():
        parameter = space.parameters.get(name)
        if parameter is None:
            return f"has the parameter {name!r}, which this space lacks"
        try:
            optuna.distributions.check_distribution_compatibility(
                distribution, to_distribution(parameter)
            )
        except ValueError:
            return f"has {name!r} as {distribution}, and only a numeric range can change"
    return None


def _match_objects(study: optuna.Study, space: Space) -> str | None:
    """Compare object choices with those that the trials had, and store their fingerprints."""
    stored = StoredStudy(study)
    known = stored.marks().get(_CHOICES, {})
    tried = {name for trial in stored.trials() if not is_lost(trial) for name in trial.params}
    new = {}
    for name, parameter in space.parameters.items():
        if not isinstance(parameter, Choice) or is_plain(parameter.options):
            continue
        options = parameter.options
        if name not in tried or name not in known:
            new[name] = list(map(fingerprint, options))
        if name not in tried:
            continue
        # An older study has only labels, which don't tell two objects of one class apart.
        earlier = known.get(name) or [repr(Choice([option]).labels) for option in options]
        if len(set(earlier)) < len(earlier):
            return f"has choices for {name!r} that only their position tells apart"
        for index, (option, mark) in enumerate(zip(options, known.get(name, ()), strict=False)):
            if mark != fingerprint(option) and mark != fingerprint(option, unused=True):
                return f"had another object as choice {index} of {name!r}: it has changed or moved"
    if new:
        stored.mark(_CHOICES, known | new)
    return None


@contextlib.contextmanager
def _unnamed_run(study: optuna.Study, space: Space) -> Iterator[None]:
    name, stored, shape = study.study_name, StoredStudy(study), fingerprint(dump_space(space))
    _logger.warning("Started the new study %r. To resume it, pass study_name=%r.", name, name)
    # Marked first, so that of two workers that start together at least one sees the other.
    stored.mark(_UNNAMED, {"space": shape, "owner": this_process()})
    try:
        for other in stored.storage.get_all_studies():
            run = other.system_attrs.get(_UNNAMED)
            is_twin = run and run["space"] == shape and other.study_name != name
            if is_twin and _is_live(stored.storage, other.study_name, run["owner"]):
                _logger.warning(
                    "The study %r is running on the same space, and this one shares nothing with "
                    "it. For workers to share a study, give them the same study_name.",
                    other.study_name,
                )
        yield
    finally:
        stored.mark(_UNNAMED, None)


def _is_live(storage: Any, name: str, owner: dict[str, Any]) -> bool:
    if (alive := is_alive(owner)) is not None:
        return alive
    stored = StoredStudy(optuna.load_study(study_name=name, storage=storage))
    running = [trial for trial in stored.trials() if trial.state == TrialState.RUNNING]
    return len(stored.stale(running)) < len(running)
