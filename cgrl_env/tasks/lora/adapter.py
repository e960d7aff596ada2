"""Training one LoRA adapter."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import peft
import torch
import transformers
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from cgrl_env.errors import InputError
from cgrl_env.jit import Ints
from cgrl_env.space import Config
from cgrl_env.tasks.lora.backbone import Backbone, Prepared

_LENGTH_NOISE = 0.15  # batches hold examples of like length, and still differ between epochs


class _CpuDropout(nn.Dropout):
    """torch draws each element's fate on its own, which would take a third of a step."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        draws = source.random_raw(values.numel() // 4 + 1).view(np.uint16)[: values.numel()]
        kept = torch.from_numpy((draws >= round(self.p * 2**16)).view(np.uint8))
        return values * kept.view(values.shape).to(values.dtype).div_(1 - self.p)


def new_adapter(backbone: Backbone, config: Config) -> Any:
    """A peft model that draws its first weights from torch's generator. Its head starts at 0."""
    model = backbone.fresh_model()
    targets = _target_modules(backbone, config["targets"])
    settings = peft.LoraConfig(
        task_type="TOKEN_CLS",
        r=config["rank"],
        lora_alpha=config["rank"] * config["scale"],
        lora_dropout=config["dropout"],
        target_modules=list(targets),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in targets.values()),
    )
    model = peft.get_peft_model(model, settings)
    for name, weight in model.named_parameters():
        if "modules_to_save" in name:
            weight.data = torch.zeros_like(weight, dtype=torch.float32)
    for module in list(model.modules()):
        if isinstance(module, LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast would only cast it back
            if backbone.device.type == "cpu" and config["dropout"]:
                module.lora_dropout["default"] = _CpuDropout(config["dropout"])
    return model.eval()


def train(
    model: Any,
    backbone: Backbone,
    examples: Prepared,
    labels: Tensor,
    config: Config,
    rng: np.random.Generator,
) -> Iterator[Fraction]:
    """Take one step at a time, and yield the share of the training that is done."""
    recipe = backbone.recipe
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(
        weights, config["learning_rate"], weight_decay=config["weight_decay"], fused=True
    )
    lengths = np.array([len(item.tokens) for item in examples.encoded])
    batches = [
        rows for _ in range(recipe.epochs) for rows in _epoch(lengths, recipe.batch_size, rng)
    ]
    schedule = transformers.get_scheduler(
        "constant_with_warmup" if config["schedule"] == "constant" else config["schedule"],
        optimiser,
        num_warmup_steps=round(config["warmup"] * len(batches)),
        num_training_steps=len(batches),
    )
    # Only the adapter's own dropout is on: the frozen layers' output has to be repeatable.
    dropouts = nn.ModuleList(m for n, m in model.named_modules() if n.endswith("lora_dropout"))
    for step, rows in enumerate(batches, 1):
        dropouts.train()
        logits = backbone.logits(model, examples, rows.tolist())
        loss = nn.functional.cross_entropy(logits, labels[rows].to(logits.device))
        loss.backward()
        dropouts.eval()  # only now, since a checkpointed layer runs again in the backward pass
        norm = nn.utils.clip_grad_norm_(weights, config["max_grad_norm"])
        if not (loss + norm).isfinite():
            raise FloatingPointError(f"the loss or its gradient isn't finite at step {step}")
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        yield Fraction(step, len(batches))


def _epoch(lengths: Ints, batch_size: int, rng: np.random.Generator) -> list[Ints]:
    order = np.argsort(lengths * rng.lognormal(0, _LENGTH_NOISE, len(lengths)))
    batches = np.array_split(order, math.ceil(len(order) / batch_size))
    return [batches[index] for index in rng.permutation(len(batches))]


def _target_modules(backbone: Backbone, targets: str) -> dict[str, nn.Module]:
    """The trained layers' linear maps: those of attention, all the others, or both."""
    found: dict[str, nn.Module] = {}
    for index in range(backbone.frozen, backbone.depth):
        prefix = f"{backbone.stack}.{index}"
        for name, module in backbone.model.get_submodule(prefix).named_modules():
            kind = "attention" if "attention" in name or "attn" in name else "feed_forward"
            if isinstance(module, nn.Linear | Conv1D) and targets in (kind, "all"):
                found[f"{prefix}.{name}"] = module
    if not found:
        raise InputError(f"The layers of {backbone.recipe.model!r} have no {targets} modules.")
    return found
