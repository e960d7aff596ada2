"""Tuning a function in one call, with an Optuna study to keep the trials."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any, Literal

from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial
from tqdm import tqdm

from cgrl.advice.sources import AUTO, PolicySource
from cgrl.running.evaluation import Evaluator, Objective
from cgrl.running.evaluation import running_trial as running_trial
from cgrl.running.result import AllTrialsFailed, NoResult, Result
from cgrl.running.standings import StudyStandings
from cgrl.running.starts import enqueue_starts, read_starts
from cgrl.running.studies import open_study
from cgrl.running.study.pruner import StudyPruner
from cgrl.running.study.sampler import StudySampler
from cgrl.running.trial_queue import Callback, TrialQueue
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_count, require_known, require_weight
from cgrl_env.search.goal import Goal, Objectives
from cgrl_env.search.settings import SETTING_NAMES
from cgrl_env.search.trials import MAX_TRIALS
from cgrl_env.space import Space

Catch = type[Exception] | tuple[type[Exception], ...]

_DEFAULT_BUDGET = 100
_MAX_ERRORS = 10
_WIND_DOWN_SECONDS = 1.0

_logger = logging.getLogger("cgrl")


def minimize(objective: Objective, space: Any, budget: int | None = None, **options: Any) -> Result:
    """Find the configuration at which `objective(config)` is lowest.

    Args:
        objective: returns a number, or with `objectives` a dict of metrics. NaN or an infinity
            fails the trial. If it yields its value at each step instead, it may be stopped early.
        space: a dict of parameters, or a ConfigSpace object or file.
        budget: how many trials the study should end with, counting those of earlier runs. By
            default 100, or with `timeout` as many as fit.

    Keyword Args:
        seed, policy, objectives, limits, noisy, preset: as for `Optimizer`, and any field of
            `SearchSettings` too.
        start: configurations to try first. Each may leave out any parameters.
        storage: a SQLite file, a database URL or an Optuna storage. By default, memory.
        study_name: the study to resume or share there. Without it, a new study starts.
        n_jobs: threads that evaluate at once; -1 for one on each core.
        timeout: seconds after which no further trial starts. Cheap trials then come first.
        pruner: an Optuna pruner for an objective that yields, in place of ours. None stops none.
        callbacks: each is called with the study and a trial that has ended. It ends the search by
            raising `StopIteration`, or with `study.stop()`.
        catch: exceptions that fail one trial, where others end the search. If the first ten
            trials all raise, it ends too.
        progress: whether to show a progress bar.
    """
    return _tune("minimize", objective, as_space(space), budget, **options)


def maximize(objective: Objective, space: Any, budget: int | None = None, **options: Any) -> Result:
    """As `minimize`, for the highest value."""
    return _tune("maximize", objective, as_space(space), budget, **options)


def _tune(
    direction: str,
    objective: Objective,
    space: Space,
    budget: int | None,
    *,
    seed: int | None = None,
    policy: PolicySource | None = AUTO,
    objectives: Objectives | None = None,
    limits: Iterable[str] = (),
    noisy: bool = False,
    start: Iterable[Mapping[str, Any]] = (),
    storage: Any = None,
    study_name: str | None = None,
    n_jobs: int = 1,
    timeout: float | None = None,
    pruner: BasePruner | Literal["auto"] | None = "auto",
    callbacks: Iterable[Callback] | None = None,
    catch: Catch = (),
    progress: bool = True,
    **settings: Any,
) -> Result:
    started = time.monotonic()
    for name in settings:
        require_known("argument", name, [*(_tune.__kwdefaults__ or ()), "preset", *SETTING_NAMES])
    n_jobs = (os.cpu_count() or 1) if n_jobs == -1 else n_jobs
    require_count("n_jobs", n_jobs)
    if timeout is not None:
        require_weight("timeout", timeout)
    elif budget is None:
        budget = _DEFAULT_BUDGET
    callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
    for role, function in [("The objective", objective), *(("A callback", c) for c in callbacks)]:
        if not callable(function):
            raise InputError(f"{role} must be a function, not {function!r}.")
    catch = (catch,) if isinstance(catch, type) else tuple(catch)
    spending = {"budget": budget, "cost_budget": timeout, "started": started}
    goal = Goal.named(objectives, limits, direction, noisy=noisy, **spending)
    stopper, starts = _pruner(pruner, goal), read_starts(start, space)
    sampler = StudySampler(seed, policy, space=space, **settings)
    sampler.goal, standings = goal, StudyStandings(space, goal)
    with open_study(storage, study_name, sampler, space) as study, ExitStack() as stack:
        enqueue_starts(study, starts)
        sampler.announce_knowledge(study)  # before the bar takes the line
        bar = stack.enter_context(tqdm(total=budget, unit="trial", disable=not progress))

        def show(finished: list[FrozenTrial]) -> None:
            if standings.update(finished) and progress:
                bar.set_postfix_str(standings.headline(), refresh=False)
                bar.update(min(len(finished), budget or MAX_TRIALS) - bar.n)

        def work() -> None:
            while taken := queue.start():
                evaluator.evaluate(*taken)

        most = budget or MAX_TRIALS - n_jobs
        queue = TrialQueue(study, sampler, space, most, timeout, _MAX_ERRORS, show, callbacks)
        evaluator = Evaluator(objective, goal, study, queue, stopper, catch)
        with queue.running():
            _in_threads(work, n_jobs, queue.stop)
        queue.log.refresh()
        show(queue.log.finished)
    if not len(standings.trials):
        raise AllTrialsFailed(study)
    if problem := standings.shortfall():
        raise NoResult(study, problem)
    if queue.stop_reason == "exhausted":
        _logger.warning("Stopped early: every configuration of the space has been tried.")
    return Result(study, space, goal, queue.stop_reason, sampler.knowledge, standings)


def _pruner(given: BasePruner | str | None, goal: Goal) -> BasePruner | None:
    if given == "auto":
        return StudyPruner()
    if not (given is None or isinstance(given, BasePruner)):
        raise InputError(f"pruner must be an Optuna pruner or None, not {given!r}.")
    if given and (goal.has_several or goal.limits):
        raise InputError("An Optuna pruner knows neither limits nor several objectives. Omit it.")
    return given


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
