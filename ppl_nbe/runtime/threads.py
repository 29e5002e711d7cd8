"""Spreading kernels over threads.

Kernels release the GIL, so plain threads run them side by side. numba's own thread pool is
avoided because it does not survive a fork.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numba

from ppl_nbe.arguments import require_whole

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("limit", default=None)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_blas_lock = threading.Lock()
_blas_users: list[Any] = []


def thread_count() -> int:
    """The threads that the caller may use: its `thread_limit`, else `NUMBA_NUM_THREADS`.

    That variable defaults to the cores this process may run on.
    """
    return _limit.get() or int(getattr(numba.config, "NUMBA_NUM_THREADS"))  # noqa: B009


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Use this many threads inside the block. None or -1 leaves the number as it is.

    No result depends on the number of threads.

    Examples:
        >>> with thread_limit(1):
        ...     thread_count()
        1
    """
    if threads is None or threads == -1:
        threads = thread_count()
    require_whole("the number of threads", threads)
    token = _limit.set(threads)
    try:
        yield
    finally:
        _limit.reset(token)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on up to `thread_count()` threads.

    A nested call runs in its own thread. An error or Ctrl-C stops all the work at its next item,
    nested ones included, so keep each call of a kernel under a second.
    """
    items = list(items)
    threads = min(thread_count(), len(items))
    if threads <= 1:
        return [_unless_abandoned(function, item) for item in items]

    results: dict[int, Result] = {}
    queue = iter(range(len(items)))
    abandoned = threading.Event()

    def drain() -> None:
        token = _abandoned.set(abandoned)
        try:
            with thread_limit(1):
                for index in queue:
                    results[index] = _unless_abandoned(function, items[index])
        except CancelledError:
            pass  # The thread that failed raises its own error.
        except BaseException:
            abandoned.set()
            raise
        finally:
            _abandoned.reset(token)

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(threads - 1)]
    try:
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        abandoned.set()
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    return [results[index] for index in range(len(items))]


def parallel_stream(function: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    """Like `parallel_map`, for large results: only a few are held at a time."""
    if len(items) == 1:
        yield _unless_abandoned(function, items[0])
        return
    for wave in blocks(len(items), 8 * thread_count()):
        yield from parallel_map(function, items[wave])


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep matrix products to one thread each, while ours run side by side.

    The setting is the whole process's, so it is restored when the last user leaves.
    """
    with _blas_lock:
        _blas_users.append(None if _blas_users else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            if limiter := _blas_users.pop():
                limiter.restore_original_limits()


def blocks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _unless_abandoned(function: Callable[[Item], Result], item: Item) -> Result:
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError
    return function(item)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  Kernels multiply with SciPy's BLAS, so it must be loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits its parent's pool, but not the threads."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="ppl-nbe")
