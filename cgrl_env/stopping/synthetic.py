"""Made-up learning curves, for the shapes and lengths that the recorded families lack."""

import numpy as np

from cgrl_env.stopping.curves import Curves


def synthetic_curves(seed: int) -> Curves:
    """One problem. Its seed decides how noisy it is, how its curves cross, and if they overfit."""
    rng = np.random.default_rng(seed)

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, value: float) -> float:
        return value if rng.random() < chance else 0.0

    count, length = int(log_uniform(60, 500)), int(log_uniform(6, 300))
    steps = np.arange(1, length + 1)
    quality, pace, other = rng.normal(size=(3, count, 1))
    # Where they are opposed, a slow start goes with a good end, as with a low learning rate.
    agreement = rng.uniform(-0.6, 0.8)
    slowness = rng.uniform(0.2, 1.3) * (agreement * quality + (1 - agreement**2) ** 0.5 * pace)
    half_life = log_uniform(0.01, 0.25) * np.exp(slowness)
    age = (steps - sometimes(0.15, 1.0)) / length / half_life  # some report before any training
    power = rng.uniform(0.7, 2.0)
    remaining = 1 / (1 + age**power) if rng.random() < 0.6 else 0.5**age
    floor = np.minimum(log_uniform(0.03, 0.4) * np.exp(rng.uniform(0.3, 1.0) * quality), 1)
    losses = floor + (1 - floor) * remaining
    overfitting = sometimes(0.4, log_uniform(0.01, 0.2)) * np.exp(other)
    losses += overfitting * np.log1p((age / 6) ** 2) * np.median(floor)
    noise = sometimes(0.8, log_uniform(0.005, 0.12)) * np.sqrt(losses * np.median(floor))
    losses += noise * rng.normal(size=losses.shape)
    if grain := sometimes(0.25, np.median(floor) / log_uniform(15, 100)):
        losses = (losses / grain).round() * grain  # as an accuracy on few examples
    if spread := sometimes(0.25, rng.uniform(0.3, 0.8)):
        losses[steps > length * (1 - spread * rng.random((count, 1)))] = np.nan
    return Curves(steps, losses)
