"""Handing out the candidates that an earlier round has chosen."""

from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from cgrl.running.starts import read_starts
from cgrl.running.study.log import is_lost
from cgrl.running.study.sampler import StudySampler
from cgrl_env.space import Config, Space


class Shortlist(StudySampler):
    """It is exhausted once the study has each of them. One whose trial was lost is given again."""

    def __init__(self, configs: list[Config], space: Space) -> None:
        super().__init__(policy=None)
        self._listed = read_starts(configs, space)
        self._picked: dict[int, Config] = {}
        self._too_late: set[int] = set()

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        if trial.number not in self._picked:
            if not (left := self._left(study)):
                self._too_late.add(trial.number)
            # By its number, so that workers that ask at the same moment get different ones.
            among = left or self._listed
            self._picked[trial.number] = among[trial.number % len(among)]
        return self._picked[trial.number][param_name]

    def is_exhausted(self, study: Study, trial_number: int | None = None) -> bool:
        return not self._left(study) if trial_number is None else trial_number in self._too_late

    def _left(self, study: Study) -> list[Config]:
        taken = [trial.params for trial in study.get_trials(deepcopy=False) if not is_lost(trial)]
        return [params for params in self._listed if params not in taken]
