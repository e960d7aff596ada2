"""Learning from past runs, and judging the result on studies that it hasn't seen."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cgrl.advice.policy import Policy
from cgrl.training.portfolio import greedy_rows
from cgrl.training.run_folder import RunFolder
from cgrl.training.settings import TrainingSettings
from cgrl.training.trainer import Trainer
from cgrl.training.validation import regret_curves
from cgrl.training.verdict import COLD, LEARNED, WINNERS, Verdict
from cgrl_env.search import SearchSettings, search_settings
from cgrl_env.tasks.recorded.records import Records
from cgrl_env.tasks.recorded.task import RecordedTask

_FOLDS = 3
_MAX_JUDGED = 20  # studies in a fold
_WINNERS = 10


class Interrupted(Exception):
    """A signal stopped the training, which can be resumed."""


class RecordedTrainer:
    """Building one checks the settings, before any folder is made."""

    def __init__(self, settings: TrainingSettings, records: Records) -> None:
        self._records, self._whole = records, RecordedTask(records)
        self._final = Trainer(settings, self._whole)
        self.settings = self._final.settings

    def train(self, folder: RunFolder) -> Verdict:
        """Cross-validate the three starts over whole studies, and save the best, built on all."""
        names = np.random.default_rng(self.settings.seed).permutation(self._records.names).tolist()
        folds = min(_FOLDS, len(names)) if len(names) > 1 else 0
        regrets: dict[str, dict[str, float]] = {LEARNED: {}, WINNERS: {}, COLD: {}}
        for fold in range(folds):
            held_out = names[fold::folds][:_MAX_JUDGED]
            print(f"Fold {fold + 1} of {folds}, with {len(held_out)} held out", flush=True)
            task = RecordedTask(self._records, held_out)
            for start, found in regrets.items():
                policy = self._build(start, task, folder.path / f"fold-{fold + 1}")
                found.update(zip(held_out, self._judge(policy, task, held_out), strict=True))
        verdict = Verdict(regrets, self.settings.budget)
        policy = self._build(verdict.best, self._whole, folder.path / "all")
        replace(policy, adapts=True).save(folder.policy)
        verdict.save(folder.verdict)
        return verdict

    def _build(self, start: str, task: RecordedTask, path: Path) -> Policy:
        if start == COLD:
            return Policy.from_points(task.space, np.empty((0, len(task.space))))
        if start == WINNERS:
            return old_winners(task)
        trainer = self._final if task is self._whole else Trainer(self.settings, task)
        path.mkdir(exist_ok=True)
        if not trainer.train(RunFolder(path)):
            raise Interrupted
        return Policy.load(path)

    def _judge(self, policy: Policy, task: RecordedTask, held_out: list[str]) -> list[float]:
        """Each study's mean regret over all evaluations: finding a good one sooner counts too."""
        budget = self.settings.budget
        changes = {n: v for n, v in self.settings.search.items() if n != "initial_design"}
        settings = search_settings(
            self.settings.preset, **(policy.default_settings(budget) | changes)
        )
        curves = regret_curves(policy, task, held_out, budget, settings)
        return curves.mean(axis=(0, 2)).tolist()


def old_winners(task: RecordedTask) -> Policy:
    """Each study's best trial, in the order in which they add most to those before."""
    names = [study.name for study in task.studies]
    points = np.unique(np.vstack([task.best_trials(name, 1) for name in names]), axis=0)
    losses = np.array([task.losses(name, points) for name in names]).T
    policy = Policy.from_points(task.space, points[greedy_rows(losses, _WINNERS)])
    # With few winners, spread points fill the rest of the usual initial design.
    return replace(policy, opening=max(policy.opening, SearchSettings.initial_design))
