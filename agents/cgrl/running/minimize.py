"""Tuning a function in one call, with an Optuna study to keep the trials."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import FrozenTrial
from tqdm import tqdm

from cgrl.advice.sources import AUTO, PolicySource
from cgrl.optimizer import as_number
from cgrl.running.standings import Standings
from cgrl.running.studies import open_study
from cgrl.running.study.distributions import stored_config
from cgrl.running.study.sampler import StudySampler
from cgrl.running.trial_queue import TrialQueue
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_count, require_known, require_weight
from cgrl_env.search.settings import SETTING_NAMES
from cgrl_env.space import Config, Space
from cgrl_env.urls import hide_passwords

Objective = Callable[[Config], Any]
Catch = type[Exception] | tuple[type[Exception], ...]

_MAX_ERRORS = 10
_WIND_DOWN_SECONDS = 1.0

_logger = logging.getLogger("cgrl")


@dataclass(frozen=True)
class Result:
    best_config: Config
    """The best of the configurations that the space allows."""
    best_value: float
    """The mean of its values."""
    study: optuna.Study
    stop_reason: str
    """Why the search ended: "budget", "timeout" or "exhausted"."""
    knowledge: str = ""
    """The priors that were used, and the parameters that each knew. Empty for a cold start."""


class AllTrialsFailed(InputError):
    """No trial within the space has a finite value. `study` has the trials."""

    def __init__(self, study: optuna.Study) -> None:
        trials = study.get_trials(deepcopy=False)
        problem = "gave a finite value"
        if any(trial.value is not None and math.isfinite(trial.value) for trial in trials):
            problem += " within this space, so raise the budget"
        super().__init__(
            f"None of the {len(trials)} trials {problem}. They are kept in this error's `study`."
        )
        self.study = study


def minimize(objective: Objective, space: Any, budget: int = 100, **options: Any) -> Result:
    """Find the configuration at which `objective(config)` is lowest.

    Args:
        objective: returns a number. NaN or an infinity fails the trial.
        space: a dict of parameters, or a ConfigSpace object or file.
        budget: how many trials the study should end with, counting those of earlier runs.

    Keyword Args:
        seed, policy, preset: as for `Optimizer`, and any field of `SearchSettings` too.
        storage: a SQLite file, a database URL or an Optuna storage. By default, memory.
        study_name: the study to resume or share there. Without it, a new study starts.
        n_jobs: threads that evaluate at once; -1 for one on each core.
        timeout: seconds after which no further trial starts.
        catch: exceptions that fail one trial, where others end the search. If the first ten
            trials all raise, it ends too.
        progress: whether to show a progress bar.
    """
    return _tune("minimize", objective, as_space(space), budget, **options)


def maximize(objective: Objective, space: Any, budget: int = 100, **options: Any) -> Result:
    """As `minimize`, for the highest value."""
    return _tune("maximize", objective, as_space(space), budget, **options)


def _tune(
    direction: str,
    objective: Objective,
    space: Space,
    budget: int,
    *,
    seed: int | None = None,
    policy: PolicySource | None = AUTO,
    storage: Any = None,
    study_name: str | None = None,
    n_jobs: int = 1,
    timeout: float | None = None,
    catch: Catch = (),
    progress: bool = True,
    **settings: Any,
) -> Result:
    for name in settings:
        require_known("argument", name, [*(_tune.__kwdefaults__ or ()), "preset", *SETTING_NAMES])
    n_jobs = (os.cpu_count() or 1) if n_jobs == -1 else n_jobs
    require_count("n_jobs", n_jobs)
    require_count("budget", budget)
    if timeout is not None:
        require_weight("timeout", timeout)
    if not callable(objective):
        raise InputError(f"The objective must be a function, not {objective!r}.")
    catch = (catch,) if isinstance(catch, type) else tuple(catch)
    sampler = StudySampler(seed, policy, budget=budget, space=space, **settings)
    standings = Standings(space, direction)
    with (
        open_study(storage, study_name, direction, sampler, space) as study,
        ExitStack() as stack,
    ):
        sampler.announce_knowledge(study)  # before the bar takes the line
        bar = stack.enter_context(tqdm(total=budget, unit="trial", disable=not progress))

        def show(finished: list[FrozenTrial]) -> None:
            standings.update(finished)
            if best := standings.best:
                bar.set_postfix(best=f"{best[1]:.6g}", refresh=False)
            bar.update(min(len(finished), budget) - bar.n)

        def work() -> None:
            while started := queue.start():
                _evaluate(queue, *started, objective, catch)

        queue = TrialQueue(study, sampler, space, budget, timeout, _MAX_ERRORS, show)
        with queue.running():
            _in_threads(work, n_jobs, queue.stop)
    if (best := standings.best) is None:
        raise AllTrialsFailed(study)
    if queue.stop_reason == "exhausted":
        _logger.warning("Stopped early: every configuration of the space has been tried.")
    return Result(
        stored_config(best[0], space), best[1], study, queue.stop_reason, sampler.knowledge
    )


def _evaluate(
    queue: TrialQueue, trial: optuna.Trial, config: Config, objective: Objective, catch: Catch
) -> None:
    try:
        returned = objective(config)
    except Exception as error:  # never Ctrl-C, whatever `catch` says
        if not isinstance(error, catch):
            raise
        _logger.warning("Trial %d failed: %s", trial.number, hide_passwords(repr(error)))
        queue.fail(trial, error)
    else:
        queue.finish(trial, as_number(returned))


def _in_threads(work: Callable[[], None], count: int, stop: threading.Event) -> None:
    """After an error, the running trials still end and are stored. Ctrl-C waits for none."""
    if count == 1:
        return work()
    errors: list[BaseException] = []

    def run() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)
            stop.set()

    # An executor would wait for its threads, even at the interpreter's exit.
    threads = [threading.Thread(target=run, daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        while alive := [thread for thread in threads if thread.is_alive()]:
            if any(isinstance(error, KeyboardInterrupt) for error in errors):
                raise KeyboardInterrupt
            alive[0].join(0.1)  # on Windows, Ctrl-C doesn't break a wait
    finally:
        stop.set()
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))
    if errors:
        raise errors[0]
    return None
