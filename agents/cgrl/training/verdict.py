"""Whether what was learned beats a cold start on held-out studies, and by how much."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cgrl_env.files import write_json

LEARNED, COLD = "the learned policy", "a cold start"


@dataclass(frozen=True)
class Verdict:
    regrets: Mapping[str, Mapping[str, float]]
    """By start and held-out study. With one study, nothing can be held out."""
    budget: int

    @property
    def best(self) -> str:
        return COLD if self.regrets[COLD] and self._lead()[0] <= 0 else LEARNED

    @property
    def is_tie(self) -> bool:
        """Whether the lead is within the noise."""
        return bool(self.regrets[COLD]) and abs(self._lead()[0]) <= 2 * self._lead()[1] + 1e-9

    def __str__(self) -> str:
        if not self.regrets[COLD]:
            return (
                "With one study there is none to hold out, so this warm start could not be "
                "validated. It tries that study's winner first."
            )
        (lead, error), other = self._lead(), self._other
        noise = ", which is within the noise" if self.is_tie else ""
        outcome = (
            f"a tie between {self.best} and {other}" if self.is_tie else f"{self.best} did best"
        )
        return (
            f"Mean regret over the first {self.budget} evaluations, on models of "
            f"{len(self.regrets[COLD])} held-out studies:\n"
            f"  {self.best}: {self._of(self.best).mean():z.1f}\n"
            f"  {other}: {self._of(other).mean():z.1f} "
            f"(behind by {abs(lead):.1f} ± {error:.1f}{noise})\n"
            f"Verdict: {outcome}."
        )

    def save(self, path: Path) -> None:
        content = {"best": self.best, "budget": self.budget, "regrets": self.regrets}
        tied = [self._other] if self.is_tie else []
        write_json(path, "verdict", 1, content | {"tied": tied, "text": str(self)})

    @property
    def _other(self) -> str:
        return COLD if self.best == LEARNED else LEARNED

    def _lead(self) -> tuple[float, float]:
        """Of the learned policy, and its standard error over the studies."""
        gaps = self._of(COLD) - self._of(LEARNED)
        return float(gaps.mean()), float(gaps.std(ddof=1) / len(gaps) ** 0.5)

    def _of(self, start: str) -> np.ndarray:
        return np.array(list(self.regrets[start].values()))
