"""The base model: loaded once, never changed, and run on batches of encoded examples."""

import contextlib
import copy
import os
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import joblib
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from cgrl_env.errors import InputError
from cgrl_env.tasks.lora import base_model
from cgrl_env.tasks.lora.corpus import Example
from cgrl_env.tasks.lora.encoding import READOUTS, Encoded, encode
from cgrl_env.tasks.lora.recipe import Recipe

_BATCH_TOKENS = 1_024
_MAX_CACHE_BYTES = 4 * 2**30


class Prepared(NamedTuple):
    encoded: list[Encoded]
    hidden: dict[int, Tensor]
    """What the frozen lower layers make of each example, if that is kept."""


class _Reached(Exception):
    """Ends a forward pass at the first trained layer."""


class Backbone:
    """A token classifier with one block of outputs for each readout."""

    def __init__(self, recipe: Recipe, labels: Sequence[str]) -> None:
        self.recipe, self.labels = recipe, list(labels)
        self.device = base_model.choose_device()
        self.dtype = base_model.choose_dtype(self.device)
        outputs = [f"{readout}: {label}" for readout in READOUTS for label in labels]
        self.config = base_model.load_config(recipe, outputs)
        self.tokenizer = base_model.load_tokenizer(recipe.model)
        self._lock = threading.RLock()
        with self.own_turn():
            self.model = base_model.load_model(recipe, self.config, self.device, self.dtype)
        self.depth = self.config.num_hidden_layers
        self.frozen = max(self.depth - (recipe.trained_layers or self.depth), 0)
        self.stack = _layer_stack(self.model, self.depth)[0]
        """The name of the list of layers."""
        self._extra_outputs: int | None = None

    @contextlib.contextmanager
    def own_turn(self, seed: int = 0) -> Iterator[None]:
        """Sets torch's generator, thread count and gradients, and then puts the caller's back.

        So a score doesn't depend on what ran before, and an agent isn't disturbed by a trial.
        """
        with self._lock, torch.random.fork_rng(), torch.enable_grad():
            usual = torch.get_num_threads()
            threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
            torch.set_num_threads(int(threads or joblib.cpu_count(only_physical_cores=True)))
            torch.manual_seed(seed)
            try:
                yield
            finally:
                torch.set_num_threads(usual)

    def fresh_model(self) -> Any:
        """Modules of its own on the same weights, so that an adapter leaves no trace here."""
        shared = [*self.model.parameters(), *self.model.buffers()]
        shared += [m.quant_state for m in self.model.modules() if hasattr(m, "quant_state")]
        return copy.deepcopy(self.model, {id(item): item for item in shared})

    def prepare(self, examples: Sequence[Example], keep_hidden: bool = False) -> Prepared:
        encoded = encode(examples, self.tokenizer, self.recipe.context)
        longest = max((len(item.tokens) for item in encoded), default=0)
        positions = getattr(self.config, "max_position_embeddings", None) or longest
        if longest > (limit := min(positions, self.tokenizer.model_max_length)):
            raise InputError(
                f"A pair and its context take {longest:,} tokens, and {self.recipe.model} takes "
                f"{limit:,}. Lower the option context, or shorten the longest entities."
            )
        size = sum(len(item.tokens) for item in encoded) * self.config.hidden_size
        prepared = Prepared(encoded, {})
        if keep_hidden and self.frozen and size * self.dtype.itemsize < _MAX_CACHE_BYTES:
            prepared.hidden.update(self._lower_outputs(prepared))
        return prepared

    def logits(self, model: Any, prepared: Prepared, rows: Sequence[int]) -> Tensor:
        """Each label's score: the sum, over the readouts, of its mean over their tokens."""
        encoded = [prepared.encoded[row] for row in rows]
        tokens = pad_sequence([torch.tensor(item.tokens) for item in encoded], batch_first=True)
        places = torch.arange(tokens.shape[1])[:, None]
        starts, ends = torch.tensor([item.spans for item in encoded])[:, None].unbind(-1)
        weights = ((places >= starts) & (places < ends)) / (ends - starts)
        autocast = torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)
        with self._shortcuts(model, prepared, rows), autocast:
            outputs = model(
                input_ids=tokens.to(self.device),
                attention_mask=(ends[..., -1] > places.T).long().to(self.device),
            ).logits
        blocks = outputs.float().unflatten(-1, (len(READOUTS), -1))
        return torch.einsum("btr,btrl->bl", weights.to(self.device), blocks)

    @torch.no_grad()
    def all_logits(self, model: Any, prepared: Prepared) -> Tensor:
        logits = torch.empty(len(prepared.encoded), len(self.labels))
        for rows in _batches(prepared.encoded):
            logits[rows] = self.logits(model, prepared, rows).cpu()
        return logits

    @torch.no_grad()
    def _lower_outputs(self, prepared: Prepared) -> dict[int, Tensor]:
        model, hidden = self.fresh_model(), dict[int, Tensor]()

        def stop(_: nn.Module, __: Any, output: Any) -> None:
            self._extra_outputs = len(output) - 1 if isinstance(output, tuple) else None
            states = output[0] if isinstance(output, tuple) else output
            for row, state in zip(rows, states, strict=True):
                hidden[row] = state[: len(prepared.encoded[row].tokens)].clone()
            raise _Reached

        model.get_submodule(self.stack)[self.frozen - 1].register_forward_hook(stop)
        for rows in _batches(prepared.encoded):
            with contextlib.suppress(_Reached):
                self.logits(model, prepared, rows)
        return hidden

    @contextlib.contextmanager
    def _shortcuts(self, model: Any, prepared: Prepared, rows: Sequence[int]) -> Iterator[None]:
        """The frozen layers answer from the cache, and the trained ones may be checkpointed.

        The model still builds its own masks.
        """
        layers, forwards = _layer_stack(model, self.depth)[1], dict[Any, Any]()
        if prepared.hidden:
            states = pad_sequence([prepared.hidden[row] for row in rows], batch_first=True)
            extra = self._extra_outputs
            output = states if extra is None else (states, *[None] * extra)
            forwards |= dict.fromkeys(layers[: self.frozen], lambda *_, **__: output)
        # transformers checkpoints only in training mode, which would turn on the model's dropout.
        if self.recipe.gradient_checkpointing and torch.is_grad_enabled():
            for layer in layers[self.frozen :]:
                forwards[layer] = partial(checkpoint, layer.forward, use_reentrant=False)
        for layer, forward in forwards.items():
            layer.forward = forward
        try:
            yield
        finally:
            for layer in forwards:
                del layer.forward


def _layer_stack(model: nn.Module, depth: int) -> tuple[str, list[Any]]:
    for name, module in model.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return name, list(module)
    raise InputError("The model has no list of separate layers to adapt.")


def _batches(encoded: Sequence[Encoded]) -> Iterator[list[int]]:
    """Rows of like length, so that little is padding."""
    order = sorted(range(len(encoded)), key=lambda row: -len(encoded[row].tokens))
    start = 0
    while start < len(order):
        size = max(1, _BATCH_TOKENS // len(encoded[order[start]].tokens))
        yield order[start : start + size]
        start += size
