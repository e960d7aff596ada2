"""All that we need of Optuna's private names. A new Optuna can break this file alone."""

import contextlib
from collections.abc import Callable
from typing import Any

import optuna
from optuna import Study, Trial
from optuna.distributions import BaseDistribution, distribution_to_json
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage, _CachedStorage
from optuna.storages._heartbeat import is_heartbeat_enabled
from optuna.trial import FrozenTrial, TrialState


def contains(distribution: BaseDistribution, number: float) -> bool:
    return distribution._contains(number)


def fixed_by_sampler(study: Study) -> dict[str, Any]:
    """The values that the `PartialFixedSampler`s around ours hide from it."""
    sampler: Any = study.sampler
    fixed: dict[str, Any] = {}
    while isinstance(sampler, optuna.samplers.PartialFixedSampler):
        fixed = sampler._fixed_params | fixed  # the outer one is asked first
        sampler = sampler._base_sampler
    return fixed


class StoredStudy:
    """A study as its storage has it. Under Hyperband, a sampler's `Study` shows one bracket."""

    def __init__(self, study: Study) -> None:
        self.storage: Any = study._storage
        self._study, self._id = study, study._study_id

    def holds(self, study: Study) -> bool:
        return self.storage is study._storage and self._id == study._study_id

    def trials(self) -> list[FrozenTrial]:
        return self.storage.get_all_trials(self._id, deepcopy=False)

    def marks(self) -> dict[str, Any]:
        return self.storage.get_study_system_attrs(self._id)

    def mark(self, key: str, value: Any) -> None:
        self.storage.set_study_system_attr(self._id, key, value)

    def mark_trial(self, trial: Trial | FrozenTrial, key: str, value: Any) -> None:
        with contextlib.suppress(UpdateFinishedTrialError):  # another worker has given it up
            self.storage.set_trial_system_attr(trial._trial_id, key, value)

    def trial(self, trial: Trial) -> FrozenTrial:
        return self.storage.get_trial(trial._trial_id)

    def report(self, trial: Trial, step: int, value: float) -> None:
        """As `Trial.report`, but a step that is reported again takes the new value."""
        self.storage.set_trial_intermediate_value(trial._trial_id, step, value)

    def name_objectives(self, names: list[str]) -> None:
        """As `Study.set_metric_names`, which warns that it is experimental."""
        self.mark("study:metric_names", names)

    def asks_to_stop(self, callback: Callable[[Study, FrozenTrial], object], trial: Trial) -> bool:
        """Call it as `Study.optimize` would, so that `Study.stop` works in it."""
        self._study._thread_local.in_optimize_loop = True
        try:
            callback(self._study, self.trial(trial))
        except StopIteration:
            return True
        finally:
            self._study._thread_local.in_optimize_loop = False
        return self._study._stop_flag

    def start_trial(self, key: str, value: Any) -> Trial:
        """As `Study.ask`. A new trial has the mark from its creation, even if we are killed."""
        trial_id = self._study._pop_waiting_trial_id()
        if trial_id is None:
            marked = optuna.create_trial(state=TrialState.RUNNING, system_attrs={key: value})
            trial_id = self.storage.create_new_trial(self._id, marked)
        else:
            self.storage.set_trial_system_attr(trial_id, key, value)
        return Trial(self._study, trial_id)

    def fail_trial(self, trial: Trial | FrozenTrial) -> bool:
        """False if it had ended already."""
        try:
            return self.storage.set_trial_state_values(trial._trial_id, TrialState.FAIL)
        except UpdateFinishedTrialError:
            return False

    def heartbeat(self) -> tuple[float, float] | None:
        """The storage's interval and grace period in seconds, if it has a heartbeat."""
        if not is_heartbeat_enabled(self.storage):
            return None
        interval = self.storage.get_heartbeat_interval()
        backend: BaseStorage = getattr(self.storage, "_backend", self.storage)
        return interval, getattr(backend, "grace_period", None) or 2 * interval

    def send_heartbeat(self, trial: Trial) -> None:
        if is_heartbeat_enabled(self.storage):
            self.storage.record_heartbeat(trial._trial_id)

    def stale(self, trials: list[FrozenTrial]) -> set[int]:
        """The numbers of those whose heartbeat has stopped."""
        if not (trials and is_heartbeat_enabled(self.storage)):
            return set()
        stale = self.storage._get_stale_trial_ids(self._id)
        return {trial.number for trial in trials if trial._trial_id in stale}

    def report_stale(self, trial: FrozenTrial) -> None:
        if callback := self.storage.get_heartbeat_stale_trial_callback():
            callback(self._study, self.storage.get_trial(trial._trial_id))

    def accept_choices(self, name: str, asked: BaseDistribution) -> None:
        """Let a database take tuples again that an earlier process stored.

        It gives them back as lists, and would refuse the tuples as other choices.
        """
        cache: Any = getattr(self.storage, "_studies", {}).get(self._id)
        if not isinstance(self.storage, _CachedStorage) or name in cache.param_distribution:
            return
        stored = next((t.distributions[name] for t in self.trials() if name in t.params), None)
        if stored and distribution_to_json(stored) == distribution_to_json(asked):
            cache.param_distribution[name] = asked
