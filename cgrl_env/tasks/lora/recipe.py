"""What stays fixed during a search, and the space of what is tuned."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from cgrl_env.errors import InputError, require_count, require_known
from cgrl_env.files import as_path
from cgrl_env.space import Choice, Float, Int, Space

SPACE = Space(
    {
        "learning_rate": Float(1e-5, 1e-2, log=True),
        "schedule": Choice(["constant", "linear", "cosine"]),
        "warmup": Float(0.0, 0.3),
        "weight_decay": Float(1e-4, 0.3, log=True),
        "max_grad_norm": Float(0.1, 10.0, log=True),
        "rank": Int(2, 64, log=True),
        "scale": Float(0.25, 8.0, log=True),
        "dropout": Float(0.0, 0.3),
        "targets": Choice(["attention", "feed_forward", "all"]),
    }
)


@dataclass(frozen=True)
class Recipe:
    model: str
    """A Hugging Face encoder or causal model, by name or folder."""
    four_bit: bool = False
    layers: int | None = None
    """The model is cut to this many layers. None keeps all."""
    trained_layers: int | None = None
    """How many of the top layers get an adapter. None for all."""
    examples: int = 1_000
    """The size of the stratified training sample."""
    context: int = 64
    """Tokens kept on each side of each entity."""
    epochs: int = 3
    batch_size: int = 16
    gradient_checkpointing: bool = False
    """Whether each layer's activations are computed again in the backward pass, to save memory."""

    def __post_init__(self) -> None:
        for name in ("four_bit", "gradient_checkpointing"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        for name in ("layers", "trained_layers"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        for name in ("examples", "epochs", "batch_size"):
            require_count(name, getattr(self, name))
        require_count("context", self.context, low=0)

    def identity(self) -> dict[str, Any]:
        """The fields on which a trained adapter depends."""
        return {n: value for n, value in asdict(self).items() if n != "gradient_checkpointing"}


RECIPE_FIELDS = tuple(field.name for field in fields(Recipe))
RECIPES = {
    "cpu": Recipe("google-bert/bert-base-chinese", layers=8, trained_layers=2, context=6),
    "published": Recipe(
        "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B", four_bit=True, gradient_checkpointing=True
    ),
}


def make_recipe(name: str, **changes: Any) -> Recipe:
    require_known("recipe", name, RECIPES)
    if "model" in changes:
        folder = as_path(str(changes["model"]))  # an adapter must find it from anywhere
        changes["model"] = str(folder.resolve() if folder.is_dir() else changes["model"])
    return replace(RECIPES[name], **changes)
