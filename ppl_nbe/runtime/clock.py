"""Timing a call without the costs that are paid only once."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from numba.core import event

Result = TypeVar("Result")


@contextmanager
def compile_clock() -> Iterator[Callable[[], float]]:
    """Yield a function: the seconds spent so far on compiling kernels or loading them from disk."""
    listener = event.TimingListener()
    with event.install_listener("numba:compiler_lock", listener):
        yield lambda: listener.duration if listener.done else 0.0


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """A call's result and its seconds. As in `timeit`, the garbage collector waits for its end."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        start = time.perf_counter()
        result = call()
        return result, time.perf_counter() - start
    finally:
        if collecting:
            gc.enable()
