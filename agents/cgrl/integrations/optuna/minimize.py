"""Tuning a function in one call, with an Optuna study to keep the trials."""

import logging
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import optuna
from tqdm import tqdm

from cgrl.integrations.optuna.distributions import stored_config
from cgrl.integrations.optuna.sampler import CGRLSampler
from cgrl.integrations.optuna.storage import open_study
from cgrl.integrations.optuna.trial_queue import TrialQueue
from cgrl.losses import as_number
from cgrl.policy import PolicySource
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_count, require_known, require_weight
from cgrl_env.search.settings import SETTING_NAMES
from cgrl_env.space import Config, Space

Objective = Callable[[Config], Any]
Catch = type[Exception] | tuple[type[Exception], ...]

_logger = logging.getLogger("cgrl")


@dataclass(frozen=True)
class Result:
    best_config: Config
    best_value: float
    study: optuna.Study
    stop_reason: str
    """Why the search ended: "budget", "timeout" or "exhausted"."""


class AllTrialsFailed(InputError):
    """No trial has a finite value. `study` has the trials."""

    def __init__(self, study: optuna.Study) -> None:
        super().__init__(
            f"None of the {len(study.get_trials(deepcopy=False))} trials gave a finite value. "
            "They are kept in this error's `study`."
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
        study_name: the study to create or resume there.
        n_jobs: threads that evaluate at once; -1 for one on each core.
        timeout: seconds after which no further trial starts.
        catch: exceptions that fail one trial, where others end the search.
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
    policy: PolicySource | None = None,
    storage: Any = None,
    study_name: str = "cgrl",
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
    sampler = CGRLSampler(seed, policy, budget=budget, space=space, **settings)
    study = open_study(storage, study_name, direction, sampler, space)
    if stored := len(study.get_trials(deepcopy=False)):
        _logger.warning(
            "Resuming the study %r from %d trials. Another objective needs another study_name.",
            study_name,
            stored,
        )
    with tqdm(total=budget, unit="trial", disable=not progress) as bar:
        queue = TrialQueue(study, sampler, space, budget, timeout, bar)

        def work() -> None:
            while started := queue.start():
                _evaluate(queue, *started, objective, catch)

        _in_threads(work, n_jobs, queue.stop)
    if queue.best is None:
        raise AllTrialsFailed(study)
    if queue.stop_reason == "exhausted":
        _logger.warning("Stopped early: every configuration of the space has been tried.")
    return Result(
        stored_config(queue.best.params, space), queue.best.values[0], study, queue.stop_reason
    )


def _evaluate(
    queue: TrialQueue, trial: optuna.Trial, config: Config, objective: Objective, catch: Catch
) -> None:
    try:
        returned = objective(config)
    except Exception as error:
        queue.finish(trial, math.nan)
        if not isinstance(error, catch):
            raise
        _logger.warning("Trial %d failed: %r", trial.number, error)
    except BaseException:  # Ctrl-C says nothing about the configuration
        queue.abandon(trial)
        raise
    else:
        value = math.nan
        try:
            value = as_number(returned)
        finally:
            queue.finish(trial, value)


def _in_threads(work: Callable[[], None], count: int, stop: threading.Event) -> None:
    if count == 1:
        return work()
    with ThreadPoolExecutor(count) as threads:
        futures = [threads.submit(work) for _ in range(count)]
        try:
            wait(futures, return_when=FIRST_EXCEPTION)
        finally:
            stop.set()  # trials that are running still end and are stored
    for future in futures:
        future.result()
    return None
