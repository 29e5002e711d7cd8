"""Random numbers for kernels: SplitMix64, whose whole state is one counter."""

import hashlib

import numpy as np

from ppl_nbe.runtime.jit import kernel

STEP = np.uint64(0x9E3779B97F4A7C15)
"""What a stream's counter advances by for each number."""


def counters(key: bytes, count: int) -> np.ndarray:
    """(count,) uint64; the starts of independent streams, which depend on `key` alone."""
    return np.frombuffer(hashlib.shake_128(key).digest(8 * count), "<u8").astype(np.uint64)


@kernel
def uniform(counter: np.uint64) -> float:
    """The number in [0, 1) that a stream gives at this value of its counter."""
    bits = (counter ^ counter >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53
