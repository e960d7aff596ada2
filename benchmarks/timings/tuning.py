"""One trial through each tuning interface, with an objective that costs next to nothing."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import optuna

import cgrl
from cgrl.running.study.distributions import suggest_config, to_distribution
from cgrl_env.tasks import make_task
from timings.row import Row, cpu_seconds

_WARM_UP, _TIMED = 3, 20


def mixed_space(size: int) -> cgrl.Space:
    kinds = [
        cgrl.Float(0, 1),
        cgrl.Float(1e-4, 1, log=True),
        cgrl.Int(1, 50),
        cgrl.Float(-1, 1),
        cgrl.Choice(["a", "b", "c"]),
    ]
    return cgrl.Space({f"p{index}": kinds[index % 5] for index in range(size)})


def loss(config: dict[str, Any]) -> float:
    return sum((v - 0.3) ** 2 if isinstance(v, float) else v in ("a", 7) for v in config.values())


def _with_history(kind: str, space: cgrl.Space, trials: int) -> Callable[[], object]:
    """A function that runs one more trial of a search with so many random ones."""
    configs = map(space.decode, space.sample(trials, np.random.default_rng(0)))
    if kind == "Optimizer":
        optimizer = cgrl.Optimizer(space, trials + 100, seed=0)
        for config in configs:
            optimizer.tell(config, loss(config))
        return lambda: optimizer.tell(trial := optimizer.ask(), loss(trial.config))
    sampler = optuna.samplers.TPESampler if kind == "TPE" else cgrl.CGRLSampler
    study = optuna.create_study(sampler=sampler(seed=0))
    distributions = {name: to_distribution(p) for name, p in space.parameters.items()}
    for config in configs:
        study.add_trial(
            optuna.create_trial(params=config, distributions=distributions, value=loss(config))
        )
    return lambda: study.tell(trial := study.ask(), loss(suggest_config(trial, space)))


def next_trial(kind: str, size: int, trials: int) -> float:
    trial = _with_history(kind, mixed_space(size), trials)
    cpu_seconds(trial, _WARM_UP)
    return cpu_seconds(trial, _TIMED)


def _mean_trial(search: Callable[[int], object], trials: int) -> float:
    search(12)  # loads the kernels
    return cpu_seconds(lambda: search(trials)) / trials


def minimize(ours: bool, storage: str | None) -> float:
    space = mixed_space(10)

    def search(trials: int) -> None:
        where: dict[str, Any] = {"storage": storage, "study_name": str(trials)}
        if ours:
            cgrl.minimize(loss, space, trials, seed=0, progress=False, **where)
        else:
            study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), **where)
            study.optimize(lambda trial: loss(suggest_config(trial, space)), trials)

    return _mean_trial(search, 150)


def search_cv(ours: bool) -> float:
    from scipy.stats import loguniform
    from sklearn.datasets import load_wine
    from sklearn.model_selection import RandomizedSearchCV
    from sklearn.svm import SVC

    kind, data = cgrl.CGRLSearchCV if ours else RandomizedSearchCV, load_wine(return_X_y=True)
    space = {"C": loguniform(0.01, 100), "gamma": loguniform(1e-6, 1)}
    return _mean_trial(lambda n: kind(SVC(), space, n_iter=n, random_state=0).fit(*data), 100)


def searcher(ours: bool) -> float:
    """Called as Tune calls it. No cluster is started."""
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    from cgrl.integrations.ray import CGRLSearcher

    search, names = (CGRLSearcher if ours else OptunaSearch)(seed=0), map(str, itertools.count())
    search.set_search_properties("loss", "min", {f"p{i}": tune.uniform(0, 1) for i in range(10)})

    def run(trials: int) -> None:
        for name in itertools.islice(names, trials):
            search.on_trial_complete(name, {"loss": loss(search.suggest(name))})

    return _mean_trial(run, 150)


def boosting_trial(ours: bool, trials: int) -> float:
    """In a space that shipped knowledge recognises."""
    task = make_task("lightgbm", space="lightgbm-native")

    def search(trials: int) -> None:
        sampler = cgrl.CGRLSampler(0) if ours else optuna.samplers.TPESampler(seed=0)
        study = optuna.create_study(sampler=sampler)
        study.optimize(lambda trial: task.loss("wdbc", suggest_config(trial, task.space)), trials)

    return _mean_trial(search, trials)


def rows() -> Iterator[Row]:
    for size, trials in [(5, 100), (30, 1_000), (100, 10_000)]:
        for kind in ("Optimizer", "CGRLSampler"):
            ours, tpe = (partial(next_trial, side, size, trials) for side in (kind, "TPE"))
            what = f"`{kind}`, trial {trials:,} with {size} parameters"
            yield Row(what, ours, "TPE", tpe, is_large=trials > 1_000)
    for trials in (25, 200):
        ours, tpe = (partial(boosting_trial, side, trials) for side in (True, False))
        yield Row(f"`CGRLSampler` with a prior, a trial of {trials}", ours, "TPE", tpe)
    for what, peer, run in [
        ("`minimize`, a trial in memory", "TPE", partial(minimize, storage=None)),
        ("`minimize`, a trial in SQLite", "TPE", partial(minimize, storage="sqlite:///runs.db")),
        ("`CGRLSearchCV`, an SVM on 5 folds", "`RandomizedSearchCV`", search_cv),
        ("`CGRLSearcher`, a trial", "Ray's `OptunaSearch`", searcher),
    ]:
        yield Row(what, partial(run, True), peer, partial(run, False))
