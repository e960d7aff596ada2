"""Loading a Hugging Face model as a token classifier, with none of its own code."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from cgrl_env.errors import InputError
from cgrl_env.tasks.lora.recipe import Recipe

_HEADS = ["classifier", "score"]  # transformers' names for a token classifier's last layer


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def choose_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def model_revision(source: str) -> str:
    """What tells this model from any other. Raises if it is missing, without loading weights."""
    with _loading(source):
        transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    if not Path(source).is_dir():
        return source
    digest = hashlib.sha256()
    for path in sorted(path for path in Path(source).iterdir() if path.is_file()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def load_config(recipe: Recipe, outputs: Sequence[str]) -> Any:
    """The model's configuration, cut to the recipe's depth, with a head for `outputs`."""
    with _loading(recipe.model):
        config = transformers.AutoConfig.from_pretrained(recipe.model, trust_remote_code=False)
        depth = min(recipe.layers or config.num_hidden_layers, config.num_hidden_layers)
    config.num_hidden_layers = depth
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:depth]
    config.id2label = dict(enumerate(outputs))
    config.label2id = {name: index for index, name in enumerate(outputs)}
    config.use_cache = False
    return config


def load_tokenizer(source: str) -> Any:
    with _loading(source):
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    # For a folder with no tokenizer's files, transformers makes one that knows no word.
    if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"The model {source!r} needs a tokenizer.json, or a vocabulary for one.")
    return tokenizer


def load_model(recipe: Recipe, config: Any, device: torch.device, dtype: torch.dtype) -> Any:
    """Frozen, and with its dropout off."""
    options: dict[str, Any] = {}
    if recipe.four_bit:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
            llm_int8_skip_modules=_HEADS,
        )
    with _loading(recipe.model):
        model, report = transformers.AutoModelForTokenClassification.from_pretrained(
            recipe.model,
            config=config,
            dtype=dtype,
            device_map=device,
            attn_implementation=None,  # SDPA, unless the architecture has only eager attention
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # of a head for other labels
            output_loading_info=True,
            **options,
        )
    unset = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if unset := {key for key in unset if key.partition(".")[0] not in _HEADS}:
        raise InputError(f"The model {recipe.model!r} lacks weights, such as {min(unset)}.")
    for module in model.modules():
        if hasattr(module, "quant_state"):
            # Or bitsandbytes repacks the shared weights for CPU inference, with no way back.
            module.support_avx512bf16_for_cpu = False
    return model.requires_grad_(False).eval()


@contextlib.contextmanager
def _loading(source: str) -> Iterator[None]:
    """Also hides the report that the head is new and the cut layers unused, which is intended."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError, AttributeError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"The model {source!r} can't be loaded ({reason}). Set the option model to the name "
            "or folder of one that transformers runs with no code from the model's authors."
        ) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
