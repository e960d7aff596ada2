"""The search as a Ray Tune searcher."""

import inspect
import math
import pickle
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cgrl.advice.policy import Policy
from cgrl.advice.sources import AUTO, PolicySource, as_advice
from cgrl.integrations.ray.history import History, goal_of
from cgrl.optimizer import Optimizer
from cgrl.spaces import as_space
from cgrl_env.errors import InputError, require_extra
from cgrl_env.files import Migrations, as_path, format_header, replacing, require_format
from cgrl_env.space import Choice, Float, Int, Parameter, Space

require_extra("ray", "CGRLSearcher", "ray")

import cloudpickle  # noqa: E402
from ray import tune  # noqa: E402
from ray.tune.schedulers import FIFOScheduler  # noqa: E402
from ray.tune.search import Searcher, sample  # noqa: E402
from ray.tune.search.variant_generator import assign_value, parse_spec_vars  # noqa: E402

FORMAT_VERSION = 2


class CGRLSearcher(Searcher):
    """For `tune.TuneConfig(search_alg=...)`. Tune's `num_samples` is the budget.

    Args:
        space: any space that `cgrl.Optimizer` takes. By default, the domains in `param_space`.
        metric, mode: by default, those of the `TuneConfig`. For several objectives, give the
            searcher a list of each.
        seed, policy, limits, settings: as for `cgrl.Optimizer`.
    """

    def __init__(
        self,
        space: Any = None,
        metric: str | Sequence[str] | None = None,
        mode: str | Sequence[str] | None = None,
        *,
        seed: int | None = None,
        policy: PolicySource | None = AUTO,
        limits: Iterable[str] = (),
        **settings: Any,
    ) -> None:
        super().__init__()  # `goal_of` checks the metric and the mode, and names what is wrong
        self._metric: Any = list(metric) if isinstance(metric, tuple) else metric
        self._mode: Any = list(mode) if isinstance(mode, tuple) else mode
        self._limits = [limits] if isinstance(limits, str) else list(limits)
        self._space = None if space is None else as_space(space)
        self._options = {"seed": seed, "policy": as_advice(policy), **settings}
        self._budget: int | None = None
        self._begin()
        self._paths: dict[str, tuple[Any, ...]] = {}
        self._template: dict[str, Any] = {}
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
        self._begin()
        return True

    def suggest(self, trial_id: str) -> Any:
        if not (self._started or self._paths) and (run := _run_arguments()):
            # With no `param_space`, Tune doesn't call this.
            self.set_search_properties(
                run["metric"], run["mode"], {}, num_samples=run["num_samples"]
            )
        if self._optimizer is None:
            raise InputError("Give the searcher a space, or put Tune's domains in param_space.")
        if self._history is None:
            raise InputError("Give the TuneConfig, or the searcher, a metric and a mode.")
        self._started = True
        trial = self._optimizer.ask()
        if trial.is_repeat:
            return Searcher.FINISHED
        self._history.running[trial_id] = self._history.start(trial.number, trial.config)
        if not self._paths:
            return dict(trial.config)
        config = {path[0]: _copy(self._template[path[0]]) for path in self._paths.values()}
        for name, path in self._paths.items():
            assign_value(config, path, trial.config[name])
        return config

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if self._history and (running := self._history.running.get(trial_id)):
            self._history.report(running, result)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if self._history and (running := self._history.running.pop(trial_id, None)):
            is_scheduled = type(_run_arguments().get("scheduler")) is not FIFOScheduler
            self._history.complete(running, result, error, is_scheduled)

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        super().save_to_dir(str(as_path(checkpoint_dir)), session_str)

    def restore_from_dir(self, checkpoint_dir: str) -> None:
        super().restore_from_dir(str(as_path(checkpoint_dir)))

    def save(self, checkpoint_path: str) -> None:
        """Only public objects and plain values, so that a later release can restore it."""
        history = self._history
        running = history.running if history else {}
        state = {
            "metric": self._metric,
            "mode": self._mode,
            "limits": self._limits,
            "budget": self._budget,
            "space": self._space,
            "options": self._options,
            "paths": self._paths,
            "template": self._template,
            "ended": history.ended if history else [],
            "running": {key: (own.config, own.curve) for key, own in running.items()},
            "longest": history.longest if history else 0,
        }
        with replacing(as_path(checkpoint_path)) as file:
            cloudpickle.dump(format_header("searcher", FORMAT_VERSION) | state, file)

    def restore(self, checkpoint_path: str) -> None:
        """Like Tune's own state, the checkpoint is a pickle: restore only experiments you trust."""
        with as_path(checkpoint_path).open("rb") as file:
            state = require_format(
                _Unpickler(file).load(), "searcher", FORMAT_VERSION, checkpoint_path, _MIGRATIONS
            )
        self._require_same_goal(state)
        self._metric, self._mode, self._budget = state["metric"], state["mode"], state["budget"]
        self._space, self._options, self._limits = state["space"], state["options"], state["limits"]
        self._paths, self._template = state["paths"], state["template"]
        self._begin()
        self._started = bool(state["ended"] or state["running"])
        if history := self._history:
            for ended in state["ended"]:
                history.replay(ended)
            history.running = {key: history.resume(*own) for key, own in state["running"].items()}
            history.longest = state["longest"]

    def _require_same_goal(self, state: dict[str, Any]) -> None:
        now, then = (self._metric, self._mode), (state["metric"], state["mode"])
        if all(now + then) and goal_of(*now) != goal_of(*then):
            raise InputError(f"The checkpoint has the metric and mode {then}, not {now}.")
        if self._limits and set(self._limits) != set(state["limits"]):
            raise InputError(
                f"The checkpoint has the limits {state['limits']}, not {self._limits}."
            )

    def _begin(self) -> None:
        """Tune may yet give the space, the metric or the mode."""
        is_known = self._metric and self._mode
        goal = goal_of(self._metric, self._mode, self._limits) if is_known else None
        self._optimizer: Optimizer | None = None
        self._history: History | None = None
        if self._space:
            named: dict[str, Any] = (
                {"objectives": goal.names, "limits": self._limits} if goal else {}
            )
            self._optimizer = Optimizer(self._space, self._budget, **named, **self._options)
            self._history = History(self._optimizer, goal) if goal else None


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """It kept the curves of finished trials apart, and didn't say which trials were stopped."""

    def losses(curve: dict[int, float]) -> dict[int, tuple[float]]:
        return {step: (loss,) for step, loss in sorted(curve.items())}

    curves, ended = deque(entry for entry in state["curves"] if math.isfinite(entry[1])), []
    for config, loss in state["history"]:
        curve = curves.popleft()[0] if curves and curves[0][1] == loss else {}
        outcome = {"losses": (loss,), "constraints": {}, "was_stopped": False}
        ended.append({"config": config, "curve": losses(curve)} | outcome)
    return state | {
        "options": {name: v for name, v in state["options"].items() if name != "cold_check"},
        "limits": [],
        "ended": ended,
        "running": {key: (own[0], losses(own[1])) for key, own in state["running"].items()},
    }


_MIGRATIONS: Migrations = {1: _from_version_1}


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
