"""A trained adapter on its base model: predicting, saving and loading."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft

from cgrl_env.errors import InputError
from cgrl_env.files import as_path, read_json, write_json
from cgrl_env.tasks.lora.backbone import Backbone, Prepared
from cgrl_env.tasks.lora.corpus import Example
from cgrl_env.tasks.lora.recipe import Recipe

FORMAT_VERSION = 1
_DESCRIPTION = "cgrl.json"


@dataclass(frozen=True)
class RelationClassifier:
    backbone: Backbone
    model: Any
    """The peft model."""

    def predict(self, examples: Sequence[Example] | Prepared) -> list[str]:
        backbone = self.backbone
        with backbone.own_turn():
            prepared = examples if isinstance(examples, Prepared) else backbone.prepare(examples)
            logits = backbone.all_logits(self.model, prepared)
        if not logits.isfinite().all():
            raise FloatingPointError("the model's outputs aren't finite")
        return [backbone.labels[index] for index in logits.argmax(dim=1).tolist()]

    def save(self, folder: Path) -> None:
        """peft's files, the cut model's configuration, its tokenizer, the recipe and the labels."""
        try:
            self.model.save_pretrained(folder, save_embedding_layers=False)
            self.backbone.config.save_pretrained(folder)
            self.backbone.tokenizer.save_pretrained(folder)
        except Exception as error:  # on a full disk, their Rust code raises no OSError
            raise OSError(f"{folder} can't be written: {error}") from error
        content = {"recipe": self.backbone.recipe.identity(), "labels": self.backbone.labels}
        write_json(folder / _DESCRIPTION, "adapter", FORMAT_VERSION, content)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], backbone: Backbone | None = None
    ) -> RelationClassifier:
        """On `backbone`, if the adapter's base model is loaded already."""
        folder = as_path(folder)
        content = read_json(folder / _DESCRIPTION, "adapter", FORMAT_VERSION)
        if not (folder / "adapter_model.safetensors").is_file():  # peft would try a pickle
            raise InputError(f"{folder} has no adapter_model.safetensors.")
        backbone = backbone or Backbone(Recipe(**content["recipe"]), content["labels"])
        with backbone.own_turn():
            return cls(backbone, peft.PeftModel.from_pretrained(backbone.fresh_model(), folder))
