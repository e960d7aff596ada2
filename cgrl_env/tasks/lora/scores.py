"""How well predicted relations match the true ones."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

_TAIL_WEIGHT = 0.15


class Scores(NamedTuple):
    composite_f1: float
    macro_f1: float
    tail_macro_f1: float
    accuracy: float
    f1_by_class: dict[str, float]


def score_labels(truth: Sequence[str], predicted: Sequence[str], tail: Collection[str]) -> Scores:
    """Means are over the classes in `truth`. With no tail class among them, all count as one."""
    from sklearn.metrics import accuracy_score, f1_score

    labels = sorted(set(truth))
    scores = f1_score(truth, predicted, labels=labels, average=None, zero_division=0)
    macro = float(scores.mean())
    in_tail = [label in tail for label in labels]
    tail_macro = float(scores[in_tail].mean()) if any(in_tail) else macro
    return Scores(
        (1 - _TAIL_WEIGHT) * macro + _TAIL_WEIGHT * tail_macro,
        macro,
        tail_macro,
        float(accuracy_score(truth, predicted)),
        dict(zip(labels, scores.tolist(), strict=True)),
    )
