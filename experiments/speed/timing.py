"""Timing two implementations of one job side by side.

A benchmark module has a function `races()` that yields `Race`s. It builds both sides from the same
model and data, and checks that their answers are equal, before it yields.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

REPEATS = 5
SHORTEST_SAMPLE = 0.05  # Seconds. A faster call is repeated to fill one sample.
LONG_CALL = 2.0  # Seconds. A slower call is sampled fewer times.


@dataclass(frozen=True)
class Side:
    """One implementation. A call of `run` does `units` of the job: queries, updates, steps."""

    name: str
    run: Callable[[], object]
    units: float = 1
    threads: int = 1


@dataclass(frozen=True)
class Race:
    """Ours against the fastest of some peers, on one input.

    Attributes:
        job: The row of the summary that this case belongs to.
        case: The input.
        target: The ratio that the job aims for.
        note: What else was measured, such as both sides' test scores.
    """

    job: str
    case: str
    ours: Side
    peers: tuple[Side, ...]
    target: float
    note: str = ""


class Timing(NamedTuple):
    """Seconds a unit: the median of the samples, and their range as a share of it."""

    seconds: float
    spread: float


def measure(side: Side) -> Timing:
    """Time a side, warm, on its number of threads."""
    import torch
    from threadpoolctl import threadpool_limits

    import ppl_nbe as nbe

    torch.set_num_threads(side.threads)
    with nbe.thread_limit(side.threads), threadpool_limits(side.threads):
        _sample(side.run, 1)
        first = _sample(side.run, 1)
        calls = max(1, round(SHORTEST_SAMPLE / first))
        samples = [first] if calls == 1 else []
        while len(samples) < (3 if first > LONG_CALL else REPEATS):
            samples.append(_sample(side.run, calls))
    median = statistics.median(samples)
    return Timing(median / side.units, (max(samples) - min(samples)) / median)


def _sample(run: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls
