"""LoRA fine-tuning as a task with one instance. Importing this doesn't import torch."""

import copy
import functools
import hashlib
import json
import logging
import os
import tempfile
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cgrl_env.errors import require_count, require_extra, require_known
from cgrl_env.files import as_path
from cgrl_env.space import Config
from cgrl_env.tasks.lora.corpus import load_corpus
from cgrl_env.tasks.lora.recipe import RECIPE_FIELDS, SPACE, make_recipe
from cgrl_env.tasks.lora.result import describe_result, save_result
from cgrl_env.tasks.lora.trials import LoraTrial, TrialFolder
from cgrl_env.tasks.task import Importances, Scale, Task

if TYPE_CHECKING:
    from cgrl_env.tasks.lora.fine_tuner import EpochCallback, FineTuner

_logger = logging.getLogger("cgrl")


class LoraTask(Task):
    """Each evaluation trains an adapter for relation extraction, and scores it on validation.

    Args:
        recipe: "cpu" or "published".
        data: a folder of files in CHisIEC's format. By default `CHISIEC_DATA`, or a download.
        seed: of each adapter's training.
        folder: where finished trials are kept, so that none is trained twice. By default they
            last as long as this object.
        changes: any field of `Recipe`, such as `model`.
    """

    options = ("recipe", "data", "seed", "folder", *RECIPE_FIELDS)
    can_use_gpu = True

    def __init__(
        self,
        recipe: str = "cpu",
        *,
        data: str | os.PathLike[str] | None = None,
        seed: int = 0,
        folder: str | os.PathLike[str] | None = None,
        **changes: Any,
    ) -> None:
        for name in changes:
            require_known("option", name, self.options)
        require_count("seed", seed, low=0)
        self.space, self.splits = SPACE, {"test": ["relations"]}
        self.recipe, self.seed = make_recipe(recipe, **changes), seed
        quantising = ["bitsandbytes"] if self.recipe.four_bit else []
        require_extra("lora", "The LoRA task", "transformers", "peft", *quantising)
        self.corpus = load_corpus(data)

        from cgrl_env.tasks.lora.base_model import choose_device, model_revision

        revision = model_revision(self.recipe.model)
        self._identity = self.recipe.identity() | {"model": revision, "seed": seed}
        self._identity["data"] = self.corpus.digest
        self.fingerprint = hashlib.sha256(json.dumps(self._identity).encode()).hexdigest()[:16]
        self.needs_whole_machine = choose_device().type == "cuda"
        self._scratch = tempfile.TemporaryDirectory(prefix="cgrl-lora-")
        self.trials = TrialFolder(as_path(folder or self._scratch.name) / "trials", self._identity)
        self._turn = threading.RLock()
        self._load = functools.cache(self._new_fine_tuner)  # copies share it

    @property
    def fine_tuner(self) -> FineTuner:
        """Holds the base model, which is loaded on first use."""
        with self._turn:
            return self._load()

    def score(self, config: Config) -> float:
        """The objective for `cgrl.maximize`: composite F1 on validation, or NaN for a failure."""
        return self.evaluate(config).composite_f1

    def evaluate(
        self, config: Config, share: float = 1.0, on_epoch: EpochCallback | None = None
    ) -> LoraTrial:
        """The trial of `config`, trained now unless it is kept already.

        `on_epoch` gets each epoch's number and validation scores. It may raise to end the trial.
        """
        from cgrl_env.tasks.lora.fine_tuner import free_memory

        self.space.encode(config)
        config = {n: v.item() if isinstance(v, np.generic) else v for n, v in config.items()}
        with self._turn:
            if kept := self.trials.find(config, float(share)):
                return kept
            try:
                return self._train(config, float(share), on_epoch)
            finally:
                free_memory()

    def loss(self, instance: str, config: Config) -> float:
        return self.partial_loss(instance, config, 1.0)

    def partial_loss(self, instance: str, config: Config, fidelity: float) -> float:
        return 1 - self.evaluate(config, fidelity).composite_f1

    def scale(self, instance: str) -> Scale:
        """A survey would cost thousands of trials. So regret is the points of F1 short of 100."""
        return Scale(0.0, 1.0)

    def keeping_trials_in(self, folder: Path) -> LoraTask:
        task = copy.copy(self)
        task.trials = TrialFolder(folder / "trials", self._identity)
        return task

    def write_result(self, folder: Path, importances: Importances) -> str:
        return describe_result(save_result(self, folder, importances))

    def _new_fine_tuner(self) -> FineTuner:
        from cgrl_env.tasks.lora.fine_tuner import FineTuner

        return FineTuner(self.recipe, self.corpus)

    def _train(self, config: Config, share: float, on_epoch: EpochCallback | None) -> LoraTrial:
        from cgrl_env.tasks.lora.fine_tuner import fails_the_trial

        tuner, started = self.fine_tuner, time.time()
        classifier = scores = failure = None
        try:
            classifier = tuner.fit(config, self.seed, share, on_epoch)
            scores = tuner.scores(classifier, "validation")
        except Exception as error:
            if not fails_the_trial(error):
                raise
            failure = f"{type(error).__name__}: {error}".partition("\n")[0]
            _logger.warning("A trial failed with %s", failure)
        trial = LoraTrial(config, share, scores, failure, started, time.time() - started)
        self.trials.add(trial, classifier.save if classifier else None)
        return trial
