"""One trial with several objectives, limits, a cost budget or noise, through each interface."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import optuna

import cgrl
from cgrl.running.study.distributions import suggest_config
from cgrl_env.tasks import make_task
from timings.row import Row, cpu_seconds
from timings.tuning import mixed_space

_TIMED = 20
_NAMES = ["a", "b", "c", "d"]


def metrics(config: dict[str, Any]) -> dict[str, float]:
    """Four bowls with different optima."""
    numbers = np.array(
        [np.tanh(v) if isinstance(v, float | int) else v == "a" for v in config.values()]
    )
    optima = np.random.default_rng(0).random((len(_NAMES), len(numbers)))
    return dict(zip(_NAMES, ((numbers - optima) ** 2).sum(axis=1).tolist(), strict=True))


def _optimizer(
    space: cgrl.Space, objectives: int, is_limited: bool, **options: Any
) -> Callable[[Any], None]:
    limits = ["d <= 2"] * is_limited
    optimizer = cgrl.Optimizer(
        space, None, 0, objectives=_NAMES[:objectives], limits=limits, **options
    )

    def run(given: Any = None) -> None:
        trial = optimizer.reserve(given) if given else optimizer.ask()
        measured = metrics(trial.config)
        optimizer.tell(trial, measured, cost=measured["c"])

    return run


def _study(
    space: cgrl.Space, objectives: int, is_limited: bool, sampler: Any
) -> Callable[[Any], None]:
    study = optuna.create_study(directions=["minimize"] * objectives, sampler=sampler)

    def run(given: Any = None) -> None:
        if given:
            study.enqueue_trial(given)
        measured = metrics(suggest_config(trial := study.ask(), space))
        if is_limited:
            trial.set_constraint("d", measured["d"] - 2)
        study.tell(trial, list(measured.values())[:objectives])

    return run


def next_trial(
    kind: str,
    trials: int,
    objectives: int = 1,
    is_limited: bool = False,
    is_known: bool = False,
    **options: Any,
) -> float:
    """After random trials, and then a few of its own. A known space is LightGBM's."""
    space = make_task("lightgbm", space="lightgbm-native").space if is_known else mixed_space(10)
    if kind == "Optimizer":
        run = _optimizer(space, objectives, is_limited, **options)
    else:
        ours = kind == "CGRLSampler"
        sampler = cgrl.CGRLSampler(0, **options) if ours else optuna.samplers.TPESampler(seed=0)
        run = _study(space, objectives, is_limited, sampler)
    for point in space.sample(trials - _TIMED, np.random.default_rng(0)):
        run(space.decode(point))
    cpu_seconds(partial(run, None), _TIMED // 2)
    return cpu_seconds(partial(run, None), _TIMED)


def minimize(ours: bool, trials: int) -> float:
    """With two objectives and a limit."""
    space = mixed_space(10)

    def search(trials: int) -> None:
        if ours:
            goal: dict[str, Any] = {"objectives": _NAMES[:2], "limits": ["d <= 9"]}
            cgrl.minimize(metrics, space, trials, seed=0, progress=False, **goal)
        else:
            run = _study(space, 2, True, optuna.samplers.TPESampler(seed=0))
            cpu_seconds(partial(run, None), trials)

    search(12)  # loads the kernels
    return cpu_seconds(partial(search, trials)) / trials


def rows() -> Iterator[Row]:
    goals: dict[str, dict[str, Any]] = {
        "2 objectives": {"objectives": 2},
        "4 objectives": {"objectives": 4},
        "4 objectives and a prior": {"objectives": 4, "is_known": True},
        "a limit": {"is_limited": True},
        "a cost budget and a prior": {"cost_budget": 1e4, "is_known": True},
        "`noisy`": {"noisy": True},
    }
    for what, goal in goals.items():
        for trials in (100, 1_000):
            for kind in ("Optimizer", "CGRLSampler") if what == "2 objectives" else ["CGRLSampler"]:
                ours, tpe = (partial(next_trial, side, trials, **goal) for side in (kind, "TPE"))
                yield Row(f"`{kind}` with {what}, trial {trials:,}", ours, "TPE", tpe)
    for trials in (100, 1_000):
        ours, tpe = (partial(minimize, side, trials) for side in (True, False))
        yield Row(
            f"`minimize` with 2 objectives and a limit, a trial of {trials:,}", ours, "TPE", tpe
        )
