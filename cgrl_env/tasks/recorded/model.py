"""Models of past studies, fitted together so that each fills the gaps of the others."""

from collections.abc import Sequence

import numpy as np

from cgrl_env.jit import Floats, Ints
from cgrl_env.space import Space
from cgrl_env.tasks.recorded.process import Surface, fit_covariance
from cgrl_env.tasks.recorded.records import Study

# A Gaussian process costs the cube of its trials, so each part sees at most so many.
_COVARIANCE_STUDIES, _COVARIANCE_TRIALS = 12, 600
_SHARED_TRIALS = 1_500
_OWN_TRIALS = 200
_TYPICAL_QUANTILE = 0.85  # most of a tuner's trials are near its best, so a high one is typical
_CUT_OFF = 2.0
_CATEGORY_STEP = 0.5**0.5  # two categories are as far apart as the ends of a range


class JointModel:
    def __init__(self, space: Space, studies: Sequence[Study]) -> None:
        rng = np.random.default_rng(0)
        self._categories = np.where(space.categorical, space.levels, 0)
        features, targets = [], []
        for study in studies:
            rows = _thin_out(study.losses, _OWN_TRIALS, rng)
            points, active = space.placed(study.numbers[rows])
            unknown = active & np.isnan(study.numbers[rows])
            features.append(self._features(np.where(unknown, np.nan, points)))
            targets.append(comparable(study.losses)[rows])
        pooled = np.concatenate(targets)
        self._mean, self._unit = float(pooled.mean()), float(pooled.std()) or 1.0
        targets = [(target - self._mean) / self._unit for target in targets]

        def pool(indices: Ints, size: int) -> tuple[Floats, Floats, Ints]:
            """About `size` trials, in equal shares from those studies."""
            parts = [(i, _thin_out(targets[i], -(-size // len(indices)), rng)) for i in indices]
            return (
                np.vstack([features[index][rows] for index, rows in parts]),
                np.concatenate([targets[index][rows] for index, rows in parts]),
                np.concatenate([np.full(len(rows), index) for index, rows in parts]),
            )

        owners = np.repeat(np.arange(len(space)), np.maximum(self._categories, 1))
        chosen = rng.permutation(len(studies))[:_COVARIANCE_STUDIES]
        some = pool(chosen, _COVARIANCE_TRIALS)
        covariance = fit_covariance(*some, owners)
        self._stretch = covariance.stretch
        many, their_targets, their_studies = pool(np.arange(len(studies)), _SHARED_TRIALS)
        inputs = many * self._stretch
        weights = covariance.weights(inputs, their_targets, their_studies)
        self._shared = Surface(inputs, covariance.shared * weights)
        self._own = []
        for own_features, target in zip(features, targets, strict=True):
            inputs, alone = own_features * self._stretch, np.zeros(len(target), int)
            weights = covariance._replace(shared=0).weights(
                inputs, target - self._shared(inputs), alone
            )
            offset = covariance.offset * weights.sum()
            self._own.append((Surface(inputs, covariance.own * weights), offset))

    def predict(self, study: int, points: Floats) -> Floats:
        """That study's loss at each legal point, on the scale of `comparable`."""
        inputs = self._features(points) * self._stretch
        own, offset = self._own[study]
        return self._mean + self._unit * (self._shared(inputs) + own(inputs) + offset)

    def _features(self, points: Floats) -> Floats:
        """A category is one-hot. An unknown number is in the middle, and a category is none."""
        blocks = [
            _CATEGORY_STEP * (np.floor(column * levels) == np.arange(levels))
            if levels
            else np.where(np.isnan(column), 0.5, column)
            for column, levels in zip(points.T[..., None], self._categories, strict=True)
        ]
        return np.hstack(blocks)


def comparable(losses: Floats) -> Floats:
    """0 at a study's best loss and 1 at a typical poor one, with outliers cut off."""
    gaps = losses / 2 - losses.min() / 2  # halved, so that nothing overflows
    if not gaps.any():
        return gaps
    typical = np.quantile(gaps[gaps > 0], _TYPICAL_QUANTILE, method="lower")
    return np.minimum(gaps, _CUT_OFF * typical) / typical


def _thin_out(losses: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Up to `size` rows: a quarter of them the best ones, and the others at random."""
    ranking = losses.argsort(kind="stable")
    best = size // 4
    return np.append(ranking[:best], rng.permutation(ranking[best:])[: size - best])
