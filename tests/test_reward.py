import math

import numpy as np
import pytest

from cgrl_env.reward import TERMS, Reward, RewardWeights
from cgrl_env.tasks import Scale

SCALE = Scale(best=0.1, median=0.5)


def episode(losses, weights=None):
    reward = Reward(weights or RewardWeights(), len(losses))
    return [reward.terms(loss, SCALE) for loss in losses]


def total(losses, weights=None):
    return math.fsum(term for terms in episode(losses, weights) for term in terms.values())


def pairs(count):
    """Pairs of episodes in which the first is nowhere worse: by a lot, a little, or in one step."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        size = rng.integers(1, 30)
        worse = 0.09 + rng.choice([0.02, 0.3, 2]) * rng.random(size)
        worse = np.where(rng.random(size) < 0.05, math.inf, worse.round(rng.choice([1, 9])))
        lowered = rng.random(size) < rng.choice([0.1, 1])
        yield (
            np.where(
                lowered, np.minimum(worse, 3) - rng.choice([1e-3, 1]) * rng.random(size), worse
            ),
            worse,
        )


def test_a_worse_episode_never_earns_more():
    assert all(total(better) >= total(worse) - 1e-12 for better, worse in pairs(4000))


def test_that_property_can_fail_at_other_weights():
    lopsided = RewardWeights(progress=3.0)
    assert any(total(better, lopsided) < total(worse, lopsided) for better, worse in pairs(200))


def test_each_term_answers_to_what_it_is_named_for():
    _, gain, setback, recovery = episode([0.5, 0.2, 0.6, 0.3])
    assert gain["improvement"] > 0 == setback["improvement"] == recovery["improvement"]
    assert recovery["progress"] > 0 == setback["progress"]
    assert setback["degradation"] < 0 == recovery["degradation"]
    assert gain["near_best"] > recovery["near_best"] > setback["near_best"] > 0
    assert setback["stagnation"] < gain["stagnation"] < 0


@pytest.mark.parametrize("name", TERMS)
def test_each_weight_scales_its_own_term(name):
    losses = [0.5, 0.2, 0.6]
    doubled = RewardWeights(**{name: 2 * getattr(RewardWeights(), name)})
    for usual, changed in zip(episode(losses), episode(losses, doubled), strict=True):
        assert changed == pytest.approx(usual | {name: 2 * usual[name]})
