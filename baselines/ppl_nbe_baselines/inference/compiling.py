"""What the engines' kernels need in order to compile quickly and run without overhead."""

from typing import Any, cast

import numpy as np

from ppl_nbe.runtime.jit import kernel

unsigned: Any = np.uint64
"""An index cast to this type skips numba's test for negative indices, which slows hot loops."""

ZERO, UNSET, FALSE = cast(int, np.int64(0)), cast(int, np.int64(-1)), cast(bool, np.False_)
"""Constants to pass to kernels, which numba would compile again for each literal it is given."""


@kernel
def integers(count: int, value: int) -> np.ndarray:
    """`np.full` for int64. Each form of allocation that a kernel uses is compiled anew."""
    array = np.empty(count, np.int64)
    for index in range(count):
        array[index] = value
    return array


@kernel
def reals(count: int, value: float) -> np.ndarray:
    """`np.full` for float64."""
    array = np.empty(count, np.float64)
    for index in range(count):
        array[index] = value
    return array
