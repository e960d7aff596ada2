"""Which start did best on held-out studies, and by how much."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cgrl_env.files import write_json

LEARNED, WINNERS, COLD = "the learned policy", "the old winners", "a cold start"


@dataclass(frozen=True)
class Verdict:
    regrets: Mapping[str, Mapping[str, float]]
    """By start and held-out study. With one study, nothing can be held out."""
    budget: int

    @property
    def best(self) -> str:
        if not self.regrets[COLD]:
            return WINNERS
        # Of equals, the simplest.
        return min((COLD, WINNERS, LEARNED), key=lambda start: self._of(start).mean())

    @property
    def tied(self) -> list[str]:
        """The other starts, where they are behind the best by no more than the noise."""
        others = [start for start in self.regrets if start != self.best and self.regrets[start]]
        return [start for start in others if self._gap(start)[0] <= 2 * self._gap(start)[1] + 1e-9]

    def __str__(self) -> str:
        if not self.regrets[COLD]:
            return (
                "With one study there is none to hold out, so this warm start could not be "
                "validated. It tries that study's winner first."
            )
        best = self._of(self.best)
        lines = [
            f"Mean regret over the first {self.budget} evaluations, on models of "
            f"{len(best)} held-out studies:"
        ]
        for start in sorted(self.regrets, key=lambda start: start != self.best):
            gap, error = self._gap(start)
            noise = ", which is within the noise" if start in self.tied else ""
            behind = f" (behind by {gap:.1f} ± {error:.1f}{noise})"
            lines.append(f"  {start}: {self._of(start).mean():z.1f}{behind * (start != self.best)}")
        outcome = f"{self.best} did best."
        if self.tied:
            *first, last = self.best, *self.tied
            outcome = f"a tie between {', '.join(first)} and {last}. Saved: {self.best}."
        return "\n".join([*lines, f"Verdict: {outcome}"])

    def save(self, path: Path) -> None:
        content = {"best": self.best, "budget": self.budget, "regrets": self.regrets}
        write_json(path, "verdict", 1, content | {"tied": self.tied, "text": str(self)})

    def _gap(self, start: str) -> tuple[float, float]:
        """How far it is behind the best, and the standard error of that over the studies."""
        gaps = self._of(start) - self._of(self.best)
        return gaps.mean(), gaps.std(ddof=1) / len(gaps) ** 0.5

    def _of(self, start: str) -> np.ndarray:
        return np.array(list(self.regrets[start].values()))
