"""The one way that kernels are compiled."""

import linecache
import pickle
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough for LLVM to vectorise sums. The other fast-math flags assume away NaN and -inf,
# which stand for a missing cell and for probability zero.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_LIBRARIES = {"math", "numpy"}

CHECKS_BOUNDS = bool(getattr(numba.config, "BOUNDSCHECK"))  # noqa: B009
"""Whether `NUMBA_BOUNDSCHECK=1` makes an index past an array's end an error. It slows kernels."""


def kernel(function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and cache it on disk where possible."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """A `kernel` that is compiled into each caller, so that the caller always rounds alike.

    Otherwise a caller that was just compiled calls the kernel itself, and one read from disk calls
    a copy that was optimised twice, and may add in another order.
    """
    return _compile(function, forceinline=True)


def allocation_free(function: Function) -> Function:
    """A `kernel` that neither makes nor returns an array, and so need not count references.

    The counts are atomic, and cost more than the whole of a helper in a hot loop.
    """
    return _compile(function, _nrt=False)


def folded(function: Function) -> Function:
    """An `allocation_free` kernel that LLVM folds into its callers, which saves on arguments."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    # numba names a cache file after the function, and discards it only when the function's own
    # file changes. So the name also stands for everything else that is compiled into it.
    ingredients = {*_ingredients(function), f"bounds checks: {CHECKS_BOUNDS}"}
    function.__qualname__ += f"_{zlib.crc32(repr(sorted(ingredients)).encode()):x}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(fastmath=_FAST_MATH, **options)(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def _ingredients(function: Callable[..., Any]) -> Iterator[str]:
    """The constants, named tuples and kernels of other files that its module can reach."""
    source = _source(function.__code__.co_filename)
    reached = {k: v for k, v in function.__globals__.items() if not k.startswith("__")}
    for name, module in list(reached.items()):
        if isinstance(module, ModuleType) and module.__name__ not in _LIBRARIES:
            used = re.findall(rf"\b{name}\.(\w+)", source)
            reached |= {f"{name}.{member}": vars(module).get(member) for member in used}
    callees = {}
    for name, value in reached.items():
        if _is_constant(value):
            yield f"{name} = {zlib.crc32(pickle.dumps(value))}"
        elif isinstance(value, type) and hasattr(value, "_fields"):
            yield f"{name} = {value._fields}"
        elif type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            callees[value.__wrapped__.__module__] = value.__wrapped__
    callees.pop(function.__module__, None)
    for callee in callees.values():
        yield from _module_ingredients(callee)


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | bytes | np.generic | np.ndarray)


@cache
def _module_ingredients(callee: Callable[..., Any]) -> frozenset[str]:
    text = _source(callee.__code__.co_filename)
    return frozenset({str(zlib.crc32(text.encode())), *_ingredients(callee)})


@cache
def _source(path: str) -> str:
    return "".join(linecache.getlines(path))
