"""Choose a size, average many runs of it, and make the average small.

An average of mixtures is itself a mixture, so queries stay exact and linear.
"""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble import member
from ppl_nbe.learning.ensemble.compaction import (
    compact,
    fewest_needed,
    least_weight,
    merged_to,
    most_allowed,
    most_in_a_run,
    sharpened,
    topped_up,
    without_specks,
)
from ppl_nbe.learning.ensemble.repair import repair, with_marginals
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components, blend
from ppl_nbe.runtime.threads import blocks, parallel_map, single_threaded_blas, thread_limit

_SIZES = (4, 16, 32, 64, 128, 256, 512, 1024)
_ALWAYS_TRIED = 32  # Some structure, such as parity, shows only once there are enough components.
_FEWEST_RUNS, _MOST_RUNS = 8, 12
_ALL_RUNS_COMPONENTS = 4_096
_ONE_RUN_WORK, _ALL_RUNS_WORK = 2.5e9, 6e9  # At an effort of 1, in the units of `_work`.
_THREADED_WORK = 2e6  # A shorter run is mostly Python, and threads would only queue for the GIL.
_MOST_ROWS = 100_000  # Distinct rows in one run. The last steps see all the rows.
_TELLING_ROWS = 150  # Fewer hold-out rows cannot tell a small loss from none.
_WAVE_COMPONENTS = 24_000  # Components held at once. Merging is quadratic in them.


class Trial(NamedTuple):
    """A few runs of one size, and the score of their average on the hold-out rows."""

    size: int
    runs: int
    hold_out_score: float


class Plan(NamedTuple):
    """What the trials advise.

    Attributes:
        size: The components of a run.
        needed: The most components that the average needs.
        from_averaging: What a great many runs would gain over one, in nats a row.
        ready: The trials' runs that are as good as new ones.
    """

    size: int
    needed: int
    from_averaging: float
    ready: list[member.Member]


def learn(
    train: TrainingSet,
    hold_out: TrainingSet | None,
    effort: float,
    rng: np.random.Generator,
    refit: bool,
    max_components: int,
) -> tuple[Components, list[Trial]]:
    """The averaged mixture, and the sizes that were tried for its runs."""
    if hold_out is None:
        train, hold_out = train.hold_out(rng)
    if len(train) < 2:
        raise InputError("too few rows: learning needs at least 2 besides the validation rows")
    rows = train.join(hold_out) if refit else train
    with single_threaded_blas():
        plan, trials = choose_size(train, hold_out, effort, rng, max_components)
        # More rows support more components than the trials had.
        size = min(round(plan.size * len(rows) / len(train)), max_components)
        return small_average(rows, plan._replace(size=size), effort, rng, max_components), trials


def choose_size(
    train: TrainingSet, hold_out: TrainingSet, effort: float, rng: np.random.Generator, most: int
) -> tuple[Plan, list[Trial]]:
    """A plan with the smallest size that scores about as well as any, and the trials.

    Sizes grow until one is no better, or costs too much. Each trial is an average, since averaging
    favours larger and sharper runs.
    """
    marginals, hold_out = Marginals.of(train), hold_out.at_most(_MOST_ROWS // 4, rng)
    trials, members = [], {}
    last: list[member.Member] = []
    best, tolerance = -math.inf, marginals.negligible / 2
    for size in sorted({min(size, most, most_in_a_run(train)) for size in _SIZES}):
        if size > _ALWAYS_TRIED and _work(train, size) > effort * _ONE_RUN_WORK:
            break
        runs = 2 * math.ceil(_run_count(train, size, min(effort, 2)) / 16)
        # Runs that were too small to see a column's links have smoothed it flat, and must not
        # pass that on.
        earlier = last if size > _ALWAYS_TRIED else []
        members[size] = last = _runs(train, size, runs, [], earlier, marginals, rng)
        score = em.score(hold_out, merged_to(_average(members[size]), most_allowed(train, most)))
        trials.append(Trial(size, runs, score))
        stalled, best = score < best + tolerance, max(best, score)
        if stalled and size >= _ALWAYS_TRIED:
            break
    good = [trial.size for trial in trials if trial.hold_out_score >= best - tolerance]
    size, judges = good[0], hold_out.at_most(2_000, rng)
    average, runs = _average(members[size]), len(members[size])
    alone = np.mean([em.score(judges, run.model) for run in members[size]])
    # Of all that averaging can gain, n runs miss 1 / n.
    gain = (em.score(judges, average) - alone) * runs / (runs - 1) if runs > 1 else math.inf
    # If a few runs merge down to less than one, more of them will not need many more components.
    needed = most
    if len(hold_out) >= _TELLING_ROWS:
        needed = fewest_needed(merged_to(average, most_allowed(train, most)), judges, tolerance)
    ready = [run for each in good for run in members[each]]
    return Plan(size, 3 * needed if needed <= size else most, gain, ready), trials


def small_average(
    rows: TrainingSet, plan: Plan, effort: float, rng: np.random.Generator, most: int
) -> Components:
    """Average runs with equal weights, merge what does not pay, and mend the links that blurred."""
    marginals, least, most = Marginals.of(rows), least_weight(rows), most_allowed(rows, most)
    model, sample = marginals.model, rows.at_most(2_000, rng)
    # Few rows leave a model's score uncertain by far more than this, whatever its size.
    allowed = max(marginals.negligible, 0.02 * marginals.width / math.sqrt(len(rows)))
    paying = max(effort, 1) * max(3 * plan.from_averaging / allowed, 4)
    runs = _run_count(rows, plan.size, effort, paying)
    for wave in blocks(runs, max(2, _WAVE_COMPONENTS // plan.size)):  # Waves keep memory bounded.
        count, ready = wave.stop - wave.start, plan.ready[wave]
        fresh = _average(
            _runs(rows, plan.size, count - len(ready), ready, plan.ready, marginals, rng)
        )
        model = blend([model, fresh], [wave.start, count]) if wave.start else fresh
        model = compact(without_specks(model, least / 2), sample, min(most, plan.needed), allowed)
    rows = rows.at_most(_MOST_ROWS, rng)
    model = topped_up(sharpened(model, rows), least)
    model = repair(model, rows, sample, marginals, most, least, rng)
    return with_marginals(topped_up(model, least), marginals)


def _runs(
    data: TrainingSet,
    size: int,
    count: int,
    ready: list[member.Member],
    earlier: list[member.Member],
    marginals: Marginals,
    rng: np.random.Generator,
) -> list[member.Member]:
    """Those that succeed, of `count` new runs and some `ready` ones, all fitted to `data`."""

    def run(start: np.random.Generator | member.Member) -> member.Member:
        if isinstance(start, member.Member):  # It has yet to see the hold-out rows.
            found = member.finish(start, data, marginals)
        else:
            found = member.run(data.at_most(_MOST_ROWS, start), size, marginals, earlier, start)
        return member.finish(found, data, marginals)

    starts: list[np.random.Generator | member.Member] = [*rng.spawn(count), *ready]
    with thread_limit(1 if _work(data, size) < _THREADED_WORK else None):
        members = parallel_map(run, starts)
    return list(compress(members, member.successful([each.gain for each in members])))


def _average(members: list[member.Member]) -> Components:
    return blend([each.model for each in members], [1.0] * len(members))


def _run_count(data: TrainingSet, size: int, effort: float, most: float = math.inf) -> int:
    """More runs where they are cheap, and an even number so that two threads share them."""
    affordable = min(_ALL_RUNS_WORK / _work(data, size), _ALL_RUNS_COMPONENTS / size)
    runs = min(effort * min(max(affordable, _FEWEST_RUNS), _MOST_RUNS), most)
    return 1 if runs < 1.5 else 2 * round(runs / 2)


def _work(data: TrainingSet, size: int) -> float:
    """A measure of a run's cost. It is counted, not timed: a seed gives one model."""
    slots, cells = int(data.bounds[-1]), len(data.sparse.changes) / len(data.distinct) + 15
    return size * (min(len(data.tally[0]), _MOST_ROWS) * cells + slots * (300 + min(slots, size)))
