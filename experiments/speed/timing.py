"""Timing two implementations of one job side by side.

A benchmark module has a function `races()` that yields `Race`s. It builds both sides from the same
model and data, and checks that their answers are equal, before it yields. Sides whose results may
differ, as two learners' do, have a `score` instead.
"""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numba.core.event import TimingListener, install_listener

REPEATS = 5
SHORTEST_SAMPLE = 0.03  # Seconds. A faster call is repeated to fill one sample.
ENOUGH = 1.5  # Seconds. No sample is begun once those taken add up to this.


@dataclass(frozen=True)
class Side:
    """One implementation.

    Attributes:
        units: How much of the job a call of `run` does: queries, updates, steps.
        score: Judges what `run` returned, off the clock. Higher is better.
    """

    name: str
    run: Callable[[], object]
    units: float = 1
    threads: int = 1
    score: Callable[[Any], float] | None = None


@dataclass(frozen=True)
class Race:
    """Ours against the fastest of some peers, on one input.

    Attributes:
        job: The row of the summary that this case belongs to.
        case: The input.
        target: The ratio that the job aims for.
        note: What else was measured, such as the error of each side.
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
    samples: int
    score: float


def measure(side: Side) -> Timing:
    """Time a side on its number of threads.

    The first call only warms it up, unless that call is long and spent no time to speak of on
    compiling or loading kernels. Then it is the one sample.
    """
    import torch
    from threadpoolctl import threadpool_limits

    import ppl_nbe as nbe

    torch.set_num_threads(side.threads)
    with nbe.thread_limit(side.threads), threadpool_limits(side.threads):
        with install_listener("numba:compiler_lock", compiling := TimingListener()):
            first, result = _sample(side.run, 1)
        if first < ENOUGH or (compiling.done and compiling.duration > first / 50):
            first, _ = _sample(side.run, 1)
        calls = max(1, round(SHORTEST_SAMPLE / first))
        samples = [first] if calls == 1 else []
        while len(samples) < REPEATS and sum(samples) < ENOUGH:
            samples.append(_sample(side.run, calls)[0])
        score = side.score(result) if side.score else math.nan
    median = statistics.median(samples)
    spread = (max(samples) - min(samples)) / median if samples[1:] else math.nan
    return Timing(median / side.units, spread, len(samples), score)


def _sample(run: Callable[[], object], calls: int) -> tuple[float, object]:
    """The seconds that a call takes, and what the last one returned."""
    start = time.perf_counter()
    for _ in range(calls):
        result = run()
    return (time.perf_counter() - start) / calls, result
