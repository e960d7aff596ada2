"""Fine-tuning one base model on one corpus, again and again."""

import gc
from collections.abc import Callable

import numpy as np
import torch
from sklearn.utils import resample

from cgrl_env.space import Config
from cgrl_env.tasks.lora.adapter import new_adapter, train
from cgrl_env.tasks.lora.backbone import Backbone, Prepared
from cgrl_env.tasks.lora.classifier import RelationClassifier
from cgrl_env.tasks.lora.corpus import Corpus, Example
from cgrl_env.tasks.lora.recipe import Recipe
from cgrl_env.tasks.lora.scores import Scores, score_labels

EpochCallback = Callable[[int, Scores], object]


class FineTuner:
    def __init__(self, recipe: Recipe, corpus: Corpus) -> None:
        self.backbone = Backbone(recipe, corpus.labels)
        self.splits = {
            "train": stratified_sample(corpus.train, recipe.examples),
            "validation": corpus.validation,
            "test": corpus.test,
        }
        self._tail = corpus.tail_labels
        self._prepared: dict[str, Prepared] = {}
        codes = {label: code for code, label in enumerate(corpus.labels)}
        self._labels = torch.tensor([codes[example.label] for example in self.splits["train"]])
        for split in ("train", "validation"):
            self._prepare(split)

    def fit(
        self, config: Config, seed: int, share: float = 1.0, on_epoch: EpochCallback | None = None
    ) -> RelationClassifier:
        """Train an adapter through a `share` of its schedule."""
        backbone, epochs = self.backbone, self.backbone.recipe.epochs
        with backbone.own_turn(seed):
            classifier = RelationClassifier(backbone, new_adapter(backbone, config))
            examples, rng = self._prepare("train"), np.random.default_rng(seed)
            for done in train(classifier.model, backbone, examples, self._labels, config, rng):
                if on_epoch and (epoch := done * epochs).denominator == 1:
                    on_epoch(int(epoch), self.scores(classifier, "validation"))
                if done >= share:
                    break
        return classifier

    def scores(self, classifier: RelationClassifier, split: str) -> Scores:
        truth = [example.label for example in self.splits[split]]
        return score_labels(truth, classifier.predict(self._prepare(split)), self._tail)

    def _prepare(self, split: str) -> Prepared:
        with self.backbone.own_turn():
            if split not in self._prepared:
                self._prepared[split] = self.backbone.prepare(self.splits[split], keep_hidden=True)
        return self._prepared[split]


def stratified_sample(examples: list[Example], size: int) -> list[Example]:
    if size >= len(examples):
        return examples
    labels = [example.label for example in examples]
    return resample(examples, n_samples=size, replace=False, stratify=labels, random_state=0)


def fails_the_trial(error: Exception) -> bool:
    """Whether the configuration is to blame: it diverged, or ran out of memory."""
    on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return on_cpu or isinstance(error, FloatingPointError | MemoryError | torch.OutOfMemoryError)


def free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
