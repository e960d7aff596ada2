"""The learned stopping policy as a Ray Tune scheduler."""

import math
from typing import Any

import numpy as np

from cgrl.advice.stopping import StoppingSource, as_stopping_policy
from cgrl.optimizer import as_number
from cgrl_env.errors import InputError, require_extra, require_known
from cgrl_env.files import as_path, reading_arrays, write_arrays
from cgrl_env.stopping.judge import Judge

require_extra("ray", "CGRLScheduler", "ray")

from ray.tune.schedulers import FIFOScheduler  # noqa: E402

_SIGNS = {"min": 1, "max": -1}
_FORMAT = "scheduler", 1
_MAX_BYTES = 2**30


class CGRLScheduler(FIFOScheduler):
    """For `tune.TuneConfig(scheduler=...)`, with any searcher. It stops trials, and pauses none.

    Args:
        metric, mode: by default, those of the `TuneConfig`.
        time_attr: the entry of a result that counts its steps.
        policy: as for `cgrl.CGRLPruner`.
    """

    def __init__(
        self,
        metric: str | None = None,
        mode: str | None = None,
        *,
        time_attr: str = "training_iteration",
        policy: StoppingSource = None,
    ) -> None:
        super().__init__()
        if mode is not None:
            require_known("mode", mode, _SIGNS)
        self._metric: Any = metric
        self._mode, self._time_attr = mode, time_attr
        self._policy = as_stopping_policy(policy)
        self._judge: Judge | None = None
        self._curves: dict[str, dict[float, float]] = {}
        self._results: dict[str, float | None] = {}  # of the trials that have ended, in order

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        if (self._metric and metric) or (self._mode and mode):
            return False  # Tune then says that they were given twice
        self._metric, self._mode = self._metric or metric, self._mode or mode
        return True

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._follow()

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if self._report(trial.trial_id, result) and self._follow().stops(trial.trial_id):
            self._end(trial.trial_id, None)
            return self.STOP
        return self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> None:
        self._report(trial.trial_id, result)
        if curve := self._curves.get(trial.trial_id):
            self._end(trial.trial_id, curve[max(curve)])

    def on_trial_remove(self, tune_controller: Any, trial: Any) -> None:
        self._end(trial.trial_id, None)

    # A trial that had an error stays on the board as running, since Tune may retry it.

    def debug_string(self) -> str:
        stopped = sum(result is None for result in self._results.values())
        return f"Using CGRL's stopping policy: {stopped} trials stopped."

    def save(self, checkpoint_path: str) -> None:
        curves = {key: self._curves.get(key, {}) for key in self._results} | self._curves
        header = {"metric": self._metric, "mode": self._mode, "results": self._results}
        header["lengths"] = {key: len(curve) for key, curve in curves.items()}
        reports = np.array([report for curve in curves.values() for report in curve.items()])
        write_arrays(as_path(checkpoint_path), *_FORMAT, header, {"reports": reports})

    def restore(self, checkpoint_path: str) -> None:
        with reading_arrays(as_path(checkpoint_path), *_FORMAT, _MAX_BYTES) as (header, arrays):
            self._metric, self._mode = header["metric"], header["mode"]
            self._results, reports = header["results"], iter(arrays["reports"].tolist())
            self._curves = {
                key: dict(next(reports) for _ in range(length))
                for key, length in header["lengths"].items()
            }
            self._judge = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_judge": None}

    def _follow(self) -> Judge:
        if self._judge is None:
            if not self._metric or not self._mode:
                raise InputError("Give the TuneConfig, or the scheduler, a metric and a mode.")
            self._judge = Judge(self._policy, _SIGNS[self._mode])
            for key in [*self._results, *(k for k in self._curves if k not in self._results)]:
                self._judge.report(key, self._curves.get(key, {}))
                if key in self._results:
                    self._judge.end(key, self._results[key])
        return self._judge

    def _report(self, key: str, result: dict[str, Any]) -> bool:
        if key in self._results or self._metric not in result or self._time_attr not in result:
            return False
        value, curve = result[self._metric], self._curves.setdefault(key, {})
        # As in Optuna, a step that is run again from a checkpoint keeps its first value.
        curve.setdefault(
            float(result[self._time_attr]), math.nan if value is None else as_number(value)
        )
        self._follow().report(key, curve)
        return True

    def _end(self, key: str, result: float | None) -> None:
        if key not in self._results:
            self._follow().end(key, result)
            self._results[key] = result
