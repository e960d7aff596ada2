"""The search's settings, and the named presets."""

from dataclasses import dataclass, fields, replace
from typing import Any

from cgrl_env.errors import require_count, require_known, require_weight
from cgrl_env.search.warps import TARGETS

CENTERS = ("policy", "online", "incumbent", "random")
ACQUISITIONS = ("improvement", "bound")
SURROGATES = ("blend", "forest", "sklearn", "none")


@dataclass(frozen=True)
class SearchSettings:
    center: str = "policy"
    """Where centers come from: a trained "policy", one still learning "online", the "incumbent",
    or "random" points. The last two ignore any center that is given."""
    initial_design: int = 4
    """Evaluations before the surrogate screens."""
    design_reach: float = 0.8
    """The share of each range that those span: its ends are seldom good, and tell little."""
    controls: int = 0
    """Points of the initial design that follow an advised opening. All but the first are skipped
    unless that one beats the opening."""
    pool_size: int = 64
    """Candidates a step. With 1, the center itself is evaluated."""
    refinements: int = 3
    """Rounds of local search from the pool's best candidates."""
    patience: int = 8
    """Steps without a gain, beyond one for each active parameter, before a detour. 0 for none."""
    surrogate: str = "blend"
    """Our "forest", its "blend" with a Gaussian process, "sklearn"'s forest, or "none"."""
    trees: int = 32
    target: str = "auto"
    """What the surrogate predicts: the "loss" with outliers cut off, its "rank", or with "auto"
    the warp of it that explains the trials best."""
    acquisition: str = "improvement"
    """Candidates are scored by their expected "improvement", or by a confidence "bound"."""
    alpha: float = 1.0
    """The weight of the predicted mean."""
    beta_start: float = 1.5
    """The weight of the deviation at the first evaluation."""
    beta_end: float = 1.0
    """The weight of the deviation at the end of the budget."""
    gamma: float = 0.0
    """The weight of novelty: the distance to the nearest evaluated point."""

    def __post_init__(self) -> None:
        require_known("center", self.center, CENTERS)
        require_known("surrogate", self.surrogate, SURROGATES)
        require_known("acquisition", self.acquisition, ACQUISITIONS)
        require_known("target", self.target, TARGETS)
        require_count("initial_design", self.initial_design)
        require_count("controls", self.controls, low=0)
        require_count("pool_size", self.pool_size, high=100_000)
        require_count("refinements", self.refinements, low=0, high=100)
        require_count("patience", self.patience, low=0)
        require_count("trees", self.trees, low=2, high=10_000)
        for name in ("design_reach", "alpha", "beta_start", "beta_end", "gamma"):
            require_weight(name, getattr(self, name))


SETTING_NAMES = tuple(field.name for field in fields(SearchSettings))

PRESETS = {
    "default": SearchSettings(),
    "paper": SearchSettings(
        initial_design=8,
        design_reach=1.0,
        pool_size=128,
        refinements=0,
        patience=0,
        surrogate="forest",
        trees=80,
        target="rank",
        acquisition="bound",
        beta_start=1.0,
        beta_end=0.1,
        gamma=0.05,
    ),
}


def search_settings(preset: str = "default", **changes: Any) -> SearchSettings:
    require_known("preset", preset, PRESETS)
    for name in changes:
        require_known("setting", name, SETTING_NAMES)
    return replace(PRESETS[preset], **changes)
