"""What the engines' kernels need in order to compile quickly and run without overhead."""

from typing import Any, cast

import numpy as np

from ppl_nbe.runtime.jit import Function, kernel

unsigned: Any = np.uint64
"""An index cast to this type skips numba's test for negative indices, which slows hot loops."""

ZERO, UNSET = cast(int, np.int64(0)), cast(int, np.int64(-1))
"""Constants to pass to kernels, which numba would compile again for each literal it is given."""


def borrowing(function: Function) -> Function:
    """A `kernel` that neither makes nor returns an array, and so need not count references.

    The counts are atomic, and cost more than the whole of a helper in a hot loop.
    """
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


def folded(function: Function) -> Function:
    """A `borrowing` kernel that LLVM folds into its callers, which saves passing its arguments."""
    compiled: Any = borrowing(function)
    compiled.targetoptions["forceinline"] = True
    return compiled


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
