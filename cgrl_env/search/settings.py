"""The search's settings, and the named presets."""

from dataclasses import dataclass, fields, replace
from typing import Any

from cgrl_env.errors import require_count, require_known, require_weight
from cgrl_env.search.warps import TARGETS

CENTERS = ("policy", "online", "incumbent", "random")
SURROGATES = ("blend", "forest", "sklearn", "none")


@dataclass(frozen=True)
class SearchSettings:
    center: str = "policy"
    """Where centers come from: a trained "policy", one still learning "online", the "incumbent",
    or "random" points. The last two ignore any center that is given."""
    initial_design: int = 5
    """Evaluations before the surrogate screens."""
    cold_check: int = 0
    """Evaluations after those that go to a second search, which starts from nothing. It gets
    three times as many if it beats them."""
    pool_size: int = 64
    """Candidates a step. With 1, the center itself is evaluated."""
    refinements: int = 2
    """Rounds of local search from the pool's best candidates."""
    patience: int = 8
    """Steps without a gain, beyond one for each active parameter, before a detour. 0 for none."""
    surrogate: str = "blend"
    """Our "forest", its "blend" with a Gaussian process, "sklearn"'s forest, or "none"."""
    trees: int = 80
    target: str = "loss"
    """What the surrogate predicts: the "loss", with outliers cut off, or its "rank"."""
    alpha: float = 1.0
    """The weight of the predicted mean."""
    beta_start: float = 3.0
    """The weight of the deviation at the first evaluation."""
    beta_end: float = 0.7
    """The weight of the deviation at the end of the budget."""
    gamma: float = 0.05
    """The weight of novelty: the distance to the nearest evaluated point."""

    def __post_init__(self) -> None:
        require_known("center", self.center, CENTERS)
        require_known("surrogate", self.surrogate, SURROGATES)
        require_known("target", self.target, TARGETS)
        require_count("initial_design", self.initial_design)
        require_count("cold_check", self.cold_check, low=0, high=10_000)
        require_count("pool_size", self.pool_size, high=100_000)
        require_count("refinements", self.refinements, low=0, high=100)
        require_count("patience", self.patience, low=0)
        require_count("trees", self.trees, low=2, high=10_000)
        for name in ("alpha", "beta_start", "beta_end", "gamma"):
            require_weight(name, getattr(self, name))


SETTING_NAMES = tuple(field.name for field in fields(SearchSettings))

PRESETS = {
    "default": SearchSettings(),
    "paper": SearchSettings(
        initial_design=8,
        pool_size=128,
        refinements=0,
        patience=0,
        surrogate="forest",
        target="rank",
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
