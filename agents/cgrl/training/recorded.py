"""Learning from past runs, and judging the result on studies that it hasn't seen."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cgrl.advice.learning import base_views, learn_from_models
from cgrl.advice.policy import Policy
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TrainingSettings
from cgrl.training.validation import regret_curves
from cgrl.training.verdict import COLD, LEARNED, Verdict
from cgrl_env.tasks.recorded.records import Records
from cgrl_env.tasks.recorded.task import RecordedTask

_FOLDS = 3
_MAX_JUDGED = 20  # studies in a fold


class Interrupted(Exception):
    """A signal stopped the training, which can be resumed."""


class RecordedTrainer:
    """It learns a prior, and a center policy too if the settings give that some steps.

    Building one checks the settings, before any folder is made.
    """

    def __init__(self, settings: TrainingSettings, records: Records) -> None:
        self.settings, self._records = settings.resolved(), records
        base = None if settings.base == "none" else settings.base
        self._base = base_views(base, records.space)
        self._whole = RecordedTask(records, base=self._base)
        if self.settings.n_timesteps:
            from cgrl.training.trainer import Trainer

            Trainer(self.settings, self._whole)

    def train(self, folder: RunFolder) -> Verdict:
        """Cross-validate over whole studies, and save the policy that is built on all."""
        names = np.random.default_rng(self.settings.seed).permutation(self._records.names).tolist()
        folds = min(_FOLDS, len(names)) if len(names) > 1 else 0
        regrets: dict[str, dict[str, float]] = {LEARNED: {}, COLD: {}}
        for fold in range(folds):
            held_out = names[fold::folds][:_MAX_JUDGED]
            print(f"Fold {fold + 1} of {folds}, with {len(held_out)} held out", flush=True)
            task = RecordedTask(self._records, held_out, self._base)
            policy = self._learn(task, folder.path / f"fold-{fold + 1}")
            for start, advice in [(LEARNED, policy), (COLD, None)]:
                regrets[start] = regrets[start] | self._judge(advice, task, held_out)
        self._learn(self._whole, folder.path / "all").save(folder.policy)
        verdict = Verdict(regrets, self.settings.budget)
        verdict.save(folder.verdict)
        return verdict

    def _learn(self, task: RecordedTask, path: Path) -> Policy:
        policy = learn_from_models(task)
        path.mkdir(exist_ok=True)
        if not self.settings.n_timesteps or len(self._records.studies) == 1:
            policy.save(RunFolder(path).policy)
            return policy
        from cgrl.training.trainer import Trainer

        if not Trainer(self.settings, task, policy.priors).train(RunFolder(path)):
            raise Interrupted
        return replace(Policy.load(path), adapts=True, priors=policy.priors)

    def _judge(
        self, policy: Policy | None, task: RecordedTask, names: list[str]
    ) -> dict[str, float]:
        """Each study's mean regret over all evaluations: finding a good one sooner counts too."""
        settings = self.settings
        changes = {n: v for n, v in settings.search.items() if n != "initial_design"}
        curves = regret_curves(
            policy, task, names, settings.budget, preset=settings.preset, **changes
        )
        return dict(zip(names, curves.mean(axis=(0, 2)).tolist(), strict=True))
