"""Where cells run. Local processes and a Dask cluster are both `concurrent.futures` executors."""

import gc
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from joblib import cpu_count

from ppl_nbe.errors import InputError, listing
from ppl_nbe_experiments.harness.provenance import code_digest


class Workers(NamedTuple):
    """An executor, and how many cells it can run at once. Asking that raises if it is lost."""

    executor: Executor
    capacity: Callable[[], int]


@contextmanager
def local_workers(jobs: int) -> Iterator[Workers]:
    """Up to one process a core, since cells that share a core spoil each other's timings."""
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    if jobs > (cores := cpu_count()):
        warnings.warn(f"running {cores} jobs, one a core, rather than {jobs}", stacklevel=3)
    processes = _Processes(min(jobs, cores))
    try:
        yield Workers(processes, lambda: min(jobs, cores))
    finally:
        processes.stop()


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    """The workers of a Dask scheduler, which reruns a lost worker's cells on the others."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a cluster needs Dask: pip install distributed") from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client, warnings.catch_warnings():
        digests = client.run(code_digest, on_error="return")
        if others := [worker for worker, digest in digests.items() if digest != code_digest()]:
            raise InputError(f"install this same copy of ppl-nbe on the workers {listing(others)}")
        # A cell carries its data by design.
        warnings.filterwarnings("ignore", "Sending large graph")

        def capacity() -> int:
            with suppress(OSError, AttributeError):
                if client.status == "running":
                    return max(1, len(client.nthreads()))
            raise InputError(
                f"lost the Dask scheduler at {address}; the finished cells are kept, "
                "so run the study again to go on"
            )

        yield Workers(client.get_executor(pure=False), capacity)


class _Processes(ThreadPoolExecutor):
    """Each thread drives a process of its own, so one that is killed loses only its own cell."""

    def __init__(self, jobs: int):
        super().__init__(jobs)
        self._context = multiprocessing.get_context("spawn")
        self._lifeline, self._held_end = self._context.Pipe(duplex=False)
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future:
        return super().submit(self._in_process, function, *arguments, **named)

    def stop(self) -> None:
        """End the processes now, whatever they are doing."""
        self.shutdown(wait=False, cancel_futures=True)
        self._held_end.close()
        self.shutdown()
        for pool in self._pools.values():
            pool.shutdown()
        self._lifeline.close()

    def _in_process(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        thread = threading.get_ident()
        if thread not in self._pools:
            self._pools[thread] = ProcessPoolExecutor(1, self._context, _follow, (self._lifeline,))
        try:
            return self._pools[thread].submit(function, *arguments, **named).result()
        except BrokenExecutor as error:
            self._pools.pop(thread).shutdown()
            raise InputError("its process died, perhaps for want of memory") from error


def _follow(lifeline: Connection) -> None:
    """In a worker: exit when the study closes its end of the pipe, or is killed."""

    def wait() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    gc.set_threshold(100_000)  # A cell makes many small objects, and few cycles.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
