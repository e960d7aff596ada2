"""Random numbers inside kernels, from a stream that the caller owns (SplitMix64)."""

import numpy as np
from numpy.typing import NDArray

from cgrl_env.jit import kernel

Stream = NDArray[np.uint64]


def new_stream(rng: np.random.Generator) -> Stream:
    """NumPy's generators take longer to pass into a kernel than most kernels take to run."""
    return rng.integers(2**63, size=1).astype(np.uint64)


@kernel
def uniform(stream: Stream) -> float:
    stream[0] = np.add(stream[0], np.uint64(0x9E3779B97F4A7C15))
    bits = stream[0]
    bits = np.multiply(bits ^ (bits >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    bits = np.multiply(bits ^ (bits >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel
def below(stream: Stream, count: int) -> int:
    return int(uniform(stream) * count)


@kernel
def bell(stream: Stream) -> float:
    """Close to a standard normal draw, and several times cheaper."""
    return 2.0 * (uniform(stream) + uniform(stream) + uniform(stream)) - 3.0
