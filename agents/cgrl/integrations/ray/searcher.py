"""The search as a Ray Tune searcher."""

import inspect
import math
import pickle
from collections import deque
from typing import Any

import numpy as np

from cgrl.advice.policy import Policy
from cgrl.advice.sources import AUTO, PolicySource, as_advice
from cgrl.optimizer import Optimizer
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_extra
from cgrl_env.files import Migrations, as_path, format_header, replacing, require_format
from cgrl_env.search.metrics import as_number
from cgrl_env.search.stopping import FinishedCurves
from cgrl_env.search.trials import Measurement, State, Trial
from cgrl_env.space import Choice, Float, Int, Parameter, Space

require_extra("ray", "CGRLSearcher", "ray")

import cloudpickle  # noqa: E402
from ray import tune  # noqa: E402
from ray.tune.schedulers import FIFOScheduler  # noqa: E402
from ray.tune.search import Searcher, sample  # noqa: E402
from ray.tune.search.variant_generator import assign_value, parse_spec_vars  # noqa: E402

FORMAT_VERSION = 2
_MIGRATIONS: Migrations = {
    1: lambda state: (
        state | {"options": {n: v for n, v in state["options"].items() if n != "cold_check"}}
    )
}
_STEP = "training_iteration"


class CGRLSearcher(Searcher):
    """For `tune.TuneConfig(search_alg=...)`. Tune's `num_samples` is the budget.

    Args:
        space: any space that `cgrl.Optimizer` takes. By default, the domains in `param_space`.
        metric, mode: by default, those of the `TuneConfig`.
        seed, policy, settings: as for `cgrl.Optimizer`.
    """

    def __init__(
        self,
        space: Any = None,
        metric: str | None = None,
        mode: str | None = None,
        *,
        seed: int | None = None,
        policy: PolicySource | None = AUTO,
        **settings: Any,
    ) -> None:
        if isinstance(metric, list | tuple):
            raise InputError(f"CGRL optimises one metric, not {metric}.")
        super().__init__(metric, mode)
        self._space = None if space is None else as_space(space)
        self._options = {"seed": seed, "policy": as_advice(policy), **settings}
        self._budget: int | None = None
        self._optimizer = self._new_optimizer()
        self._paths: dict[str, tuple[Any, ...]] = {}
        self._template: dict[str, Any] = {}
        self._running: dict[str, Trial] = {}
        self._longest = 0
        self._started = False

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        if self._started:
            return True
        self._metric, self._mode = self._metric or metric, self._mode or mode
        _, domains, grids = parse_spec_vars(config)
        if grids or (domains and self._space and not self._paths):
            name = "/".join(map(str, (grids or domains)[0][0]))
            cause = (
                "grid_search: use tune.choice" if grids else "sampled, but the searcher has a space"
            )
            raise InputError(f"In param_space, {name!r} is {cause}.")
        if domains:
            self._paths = {"/".join(map(str, path)): path for path, _ in domains}
            named = zip(self._paths, domains, strict=True)
            self._space = Space({name: _parameter(name, domain) for name, (_, domain) in named})
            self._template = config
        budget = spec.get("num_samples", -1)
        # Tune writes "no limit" as -1, or as the largest integer.
        self._budget = budget if 0 < budget < 2**31 else None
        self._optimizer = self._new_optimizer()
        return True

    def suggest(self, trial_id: str) -> Any:
        if not (self._started or self._paths) and (run := _run_arguments()):
            # With no `param_space`, Tune doesn't call this.
            self.set_search_properties(
                run["metric"], run["mode"], {}, num_samples=run["num_samples"]
            )
        if self._optimizer is None:
            raise InputError("Give the searcher a space, or put Tune's domains in param_space.")
        if not self._metric or not self._mode:
            raise InputError("Give the TuneConfig, or the searcher, a metric and a mode.")
        self._started = True
        trial = self._optimizer.ask()
        if trial.is_repeat:
            return Searcher.FINISHED
        self._running[trial_id] = self._optimizer.search.trials.pending[trial.number]
        if not self._paths:
            return dict(trial.config)
        config = {path[0]: _copy(self._template[path[0]]) for path in self._paths.values()}
        for name, path in self._paths.items():
            assign_value(config, path, trial.config[name])
        return config

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if trial_id in self._running:
            self._measure(self._running[trial_id], result)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if self._optimizer is None or trial_id not in self._running:
            return
        trial, search = self._running.pop(trial_id), self._optimizer.search
        is_final = False  # Tune gives no result for a trial that is stopped while it is paused
        if result:
            is_final = self._has_finished(trial, result, search.curves)
            self._measure(trial, result)
        step, loss = trial.measurements[-1] if trial.measurements else (0, math.nan)
        if error or is_final or not math.isfinite(loss):
            search.finish(trial, math.nan if error else loss)
        elif step < self._longest:
            search.stop(trial, was_pruned=False)
        else:
            trial.measurements.clear()  # it got furthest, but its curve has no end to judge by
            search.finish(trial, loss)

    def _measure(self, trial: Trial, result: dict[str, Any]) -> None:
        step = result.get(_STEP, 0)
        while trial.measurements and trial.measurements[-1].fidelity >= step:
            trial.measurements.pop()  # reported again, or restored from a checkpoint
        trial.measurements.append(Measurement(step, self._loss(result)))
        self._longest = max(self._longest, step)

    def _has_finished(self, trial: Trial, result: dict[str, Any], curves: FinishedCurves) -> bool:
        """Whether a trial reached its own end, or else a scheduler cut it short."""
        step, done = result.get(_STEP, 0), result.get("done")
        if type(_run_arguments().get("scheduler")) is FIFOScheduler:
            return True
        # Tune withholds from `on_trial_result` the result on which it stops a trial.
        if step in dict(trial.measurements):
            return done is not False
        # It sets `done` for a scheduler as a trainable does, but a scheduler stops only laggards.
        return step >= self._longest or bool(
            done and curves.leads(Measurement(step, self._loss(result)))
        )

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        super().save_to_dir(str(as_path(checkpoint_dir)), session_str)

    def restore_from_dir(self, checkpoint_dir: str) -> None:
        super().restore_from_dir(str(as_path(checkpoint_dir)))

    def save(self, checkpoint_path: str) -> None:
        """Only public objects and plain values, so that a later release can restore it."""
        optimizer = self._optimizer
        ended = optimizer.search.trials.ended if optimizer else []
        state = {
            "metric": self._metric,
            "mode": self._mode,
            "budget": self._budget,
            "space": self._space,
            "options": self._options,
            "paths": self._paths,
            "template": self._template,
            "history": optimizer.history if optimizer else [],
            "running": {
                key: (optimizer.space.decode(trial.point), dict(trial.measurements))
                for key, trial in self._running.items()
                if optimizer
            },
            "curves": [
                (dict(trial.measurements), trial.value)
                for trial in ended
                if trial.state is State.FINISHED and trial.measurements
            ],
            "longest": self._longest,
        }
        with replacing(as_path(checkpoint_path)) as file:
            cloudpickle.dump(format_header("searcher", FORMAT_VERSION) | state, file)

    def restore(self, checkpoint_path: str) -> None:
        """Like Tune's own state, the checkpoint is a pickle: restore only experiments you trust."""
        with as_path(checkpoint_path).open("rb") as file:
            state = require_format(
                _Unpickler(file).load(), "searcher", FORMAT_VERSION, checkpoint_path, _MIGRATIONS
            )
        self._metric, self._mode, self._budget = state["metric"], state["mode"], state["budget"]
        self._space, self._options = state["space"], state["options"]
        self._paths, self._template = state["paths"], state["template"]
        self._running, self._longest = {}, state["longest"]
        self._optimizer = self._new_optimizer()
        self._started = bool(state["history"] or state["running"])
        if optimizer := self._optimizer:

            def resume(config: dict[str, Any], curve: dict[int, float]) -> Trial:
                trial = optimizer.search.trials.pending[optimizer.reserve(config).number]
                trial.measurements += map(Measurement._make, sorted(curve.items()))
                return trial

            curves = deque(entry for entry in state["curves"] if math.isfinite(entry[1]))
            for config, loss in state["history"]:
                curve = curves.popleft()[0] if curves and curves[0][1] == loss else {}
                optimizer.search.finish(resume(config, curve), loss)
            self._running = {key: resume(*entry) for key, entry in state["running"].items()}

    def _new_optimizer(self) -> Optimizer | None:
        return Optimizer(self._space, self._budget, **self._options) if self._space else None

    def _loss(self, result: dict[str, Any]) -> float:
        value = result.get(self.metric)
        number = math.nan if value is None else as_number(value)
        return -number if self._mode == "max" else number


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """The first release's checkpoints name a policy's classes by the module that had them."""
        return super().find_class(Policy.__module__ if module == "cgrl.policy" else module, name)


def _run_arguments() -> dict[str, Any]:
    """What the `tune.run` that is calling us was given. Tune has no other way to ask for it."""
    frame, code = inspect.currentframe(), inspect.unwrap(tune.run).__code__
    while frame and frame.f_code is not code:
        frame = frame.f_back
    names = "metric", "mode", "num_samples", "scheduler"
    return {name: frame.f_locals[name] for name in names} if frame else {}


def _copy(value: Any) -> Any:
    """Copy the dicts and lists of a nested configuration, but not the objects in them."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return type(value)(map(_copy, value)) if type(value) in (list, tuple) else value


def _parameter(name: str, domain: Any) -> Parameter:
    if isinstance(domain, sample.Categorical):
        if parse_spec_vars({name: list(domain.categories)})[1]:
            raise InputError(f"{name!r} has domains among its choices. Use a space with `when`.")
        return Choice(domain.categories)
    sampler: Any = domain.get_sampler()
    step = None
    if isinstance(sampler, sample.Quantized):
        step, sampler = sampler.q, sampler.sampler
    if not isinstance(sampler, sample.Uniform | sample.LogUniform):
        raise InputError(f"{name!r} must be a uniform, log-uniform or choice domain.")
    log, low, high = isinstance(sampler, sample.LogUniform), domain.lower, domain.upper
    whole = isinstance(domain, sample.Integer)
    if whole and step in (None, 1):
        return Int(low, high - 1, log=log)
    if step is None:
        return Float(low, high, log=log)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    if log:  # multiples of the step, spaced evenly in the log
        multiples = np.unique(np.geomspace(max(first, 1), last, 256).round()) * step
        return Choice([domain.cast(value) for value in multiples], ordered=True)
    start, end = (float(f"{index * step:.15g}") for index in (first, last))
    return Int(start, end, step=int(step)) if whole else Float(start, end, step=step)
