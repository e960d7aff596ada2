"""The search as a Ray Tune searcher."""

import inspect
import math
import pickle
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher, sample
from ray.tune.search.variant_generator import assign_value, parse_spec_vars

from cgrl.losses import FinishedCurves, as_number
from cgrl.optimizer import Optimizer, Trial
from cgrl.policy import PolicySource, as_policy
from cgrl.spaces import as_space
from cgrl_env.errors import InputError
from cgrl_env.files import format_header, replacing, require_format
from cgrl_env.space import Choice, Float, Int, Parameter, Space

FORMAT_VERSION = 1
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
        policy: PolicySource | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(metric, list | tuple):
            raise InputError(f"CGRL optimises one metric, not {metric}.")
        super().__init__(metric, mode)
        self._space = None if space is None else as_space(space)
        self._options = {"seed": seed, "policy": as_policy(policy), **settings}
        self._budget: int | None = None
        self._optimizer = self._new_optimizer()
        self._paths: dict[str, tuple[Any, ...]] = {}
        self._template: dict[str, Any] = {}
        self._running: dict[str, tuple[Trial, dict[int, float]]] = {}
        self._finished = FinishedCurves()
        self._curves: list[tuple[dict[int, float], float]] = []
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
        self._running[trial_id] = trial, {}
        if not self._paths:
            return dict(trial.config)
        config = {path[0]: _copy(self._template[path[0]]) for path in self._paths.values()}
        for name, path in self._paths.items():
            assign_value(config, path, trial.config[name])
        return config

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if trial_id in self._running:
            self._running[trial_id][1][result.get(_STEP, 0)] = self._loss(result)
            self._longest = max(self._longest, result.get(_STEP, 0))

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if self._optimizer is None or trial_id not in self._running:
            return
        trial, curve = self._running.pop(trial_id)
        if result:
            step = result.get(_STEP, 0)
            is_final = not error and self._has_finished(result, was_reported=step in curve)
            curve[step], self._longest = self._loss(result), max(self._longest, step)
        else:  # Tune gives no result for a trial that is stopped while it is paused
            step, is_final = max(curve, default=0), False
        loss = math.nan if error else curve.get(step, math.nan)
        if is_final:
            self._finished.add(curve, loss)
            self._curves.append((curve, loss))
        elif step < self._longest and math.isfinite(loss):
            loss = max(loss, min(self._finished.estimate(curve), self._finished.worst(step)))
        self._optimizer.tell(trial, loss)

    def _has_finished(self, result: dict[str, Any], was_reported: bool) -> bool:
        """Whether a trial reached its own end, or else a scheduler cut it short."""
        step, done = result.get(_STEP, 0), result.get("done")
        if type(_run_arguments().get("scheduler")) is FIFOScheduler:
            return True
        # Tune withholds from `on_trial_result` the result on which it stops a trial.
        if was_reported:
            return done is not False
        # It sets `done` for a scheduler as a trainable does, but a scheduler stops only laggards.
        return step >= self._longest or bool(
            done and self._finished.leads(step, self._loss(result))
        )

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        super().save_to_dir(str(Path(checkpoint_dir).expanduser()), session_str)

    def restore_from_dir(self, checkpoint_dir: str) -> None:
        super().restore_from_dir(str(Path(checkpoint_dir).expanduser()))

    def save(self, checkpoint_path: str) -> None:
        """Only public objects and plain values, so that a later release can restore it."""
        state = {
            "metric": self._metric,
            "mode": self._mode,
            "budget": self._budget,
            "space": self._space,
            "options": self._options,
            "paths": self._paths,
            "template": self._template,
            "history": self._optimizer.history if self._optimizer else [],
            "running": {
                key: (trial.config, curve) for key, (trial, curve) in self._running.items()
            },
            "curves": self._curves,
            "longest": self._longest,
        }
        with replacing(Path(checkpoint_path).expanduser()) as file:
            cloudpickle.dump(format_header("searcher", FORMAT_VERSION) | state, file)

    def restore(self, checkpoint_path: str) -> None:
        """Like Tune's own state, the checkpoint is a pickle: restore only experiments you trust."""
        state = pickle.loads(Path(checkpoint_path).expanduser().read_bytes())
        require_format(state, "searcher", FORMAT_VERSION, checkpoint_path)
        self._metric, self._mode, self._budget = state["metric"], state["mode"], state["budget"]
        self._space, self._options = state["space"], state["options"]
        self._paths, self._template = state["paths"], state["template"]
        self._curves, self._longest = state["curves"], state["longest"]
        self._finished, self._running = FinishedCurves(), {}
        for curve, loss in self._curves:
            self._finished.add(curve, loss)
        self._optimizer = self._new_optimizer()
        self._started = bool(state["history"] or state["running"])
        if optimizer := self._optimizer:
            for config, loss in state["history"]:
                optimizer.tell(config, loss)
            for key, (config, curve) in state["running"].items():
                self._running[key] = optimizer.reserve(config), curve

    def _new_optimizer(self) -> Optimizer | None:
        return Optimizer(self._space, self._budget, **self._options) if self._space else None

    def _loss(self, result: dict[str, Any]) -> float:
        value = result.get(self.metric)
        number = math.nan if value is None else as_number(value)
        return -number if self._mode == "max" else number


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
