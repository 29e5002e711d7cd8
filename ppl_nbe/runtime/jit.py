"""The one way that kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough for LLVM to vectorise sums. The other fast-math flags assume away NaN and -inf,
# which stand for a missing cell and for probability zero.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and cache it on disk where possible."""
    return _compile(function)


def borrowing(function: Function) -> Function:
    """A `kernel` that neither makes nor returns an array, and so need not count references.

    The counts are atomic, and cost more than the whole of a helper in a hot loop.
    """
    return _compile(function, _nrt=False)


def folded(function: Function) -> Function:
    """A `borrowing` kernel that LLVM folds into its callers, which saves passing its arguments."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    # numba names a cache file after the function, and discards it only when the function's own
    # file changes. Kernels imported from other files are compiled into it too.
    for path in sorted(_imported_kernel_files(function)):
        function.__qualname__ += f"_{zlib.crc32(Path(path).read_bytes()):x}"
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=_FAST_MATH, **options)
    dispatcher = compiled(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def _imported_kernel_files(function: Callable[..., Any]) -> set[str]:
    """The other files whose kernels the module of `function` imports, directly or not."""
    imported = [
        value.__wrapped__
        for value in function.__globals__.values()
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
    ]
    callees = {f.__code__.co_filename: f for f in imported if f.__module__ != function.__module__}
    return set(callees).union(*map(_imported_kernel_files, callees.values()))
