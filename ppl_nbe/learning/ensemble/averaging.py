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
_FEWEST_RUNS, _MOST_RUNS = 8, 16
_ALL_RUNS_COMPONENTS = 4_096
_ONE_RUN_WORK, _ALL_RUNS_WORK = 2.5e9, 6e9  # At an effort of 1, in the units of `_work`.
_THREADED_WORK = 3e6  # A shorter run is mostly Python, and threads would only queue for the GIL.
_MOST_ROWS = 100_000  # Distinct rows in one run. The last steps see all the rows.
_CROWDED = 2.0  # Nats gained over the marginals, past which annealing is worth a trial.
_TELLING_ROWS = 150  # Fewer hold-out rows cannot tell a small loss from none.
_WAVE_COMPONENTS = 24_000  # Components held at once. Merging is quadratic in them.


class Trial(NamedTuple):
    """A few runs of one size, and the score of their average on the hold-out rows."""

    size: int
    annealed: bool
    runs: int
    hold_out_score: float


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
        chosen, needed, trials = choose_size(train, hold_out, effort, rng, max_components)
        # More rows support more components than the trials had.
        size = min(round(chosen.size * len(rows) / len(train)), max_components)
        return small_average(
            rows, size, chosen.annealed, needed, effort, rng, max_components
        ), trials


def choose_size(
    train: TrainingSet, hold_out: TrainingSet, effort: float, rng: np.random.Generator, most: int
) -> tuple[Trial, int, list[Trial]]:
    """The smallest size that scores about as well as any, a cap on the model, and the trials.

    Sizes grow until one is no better, or costs too much. Each trial is an average, since averaging
    favours larger and sharper runs. A last trial shows whether annealing helps.
    """
    marginals, hold_out = Marginals.of(train), hold_out.at_most(_MOST_ROWS // 4, rng)

    averages: dict[tuple[int, bool], Components] = {}

    def trial(size: int, annealed: bool) -> Trial:
        runs = 2 * math.ceil(_run_count(train, size, min(effort, 2)) / 20)
        models = _runs(train, size, annealed, runs, marginals, rng, on_all_rows=False)
        averages[size, annealed] = average = merged_to(
            blend(models, [1.0] * len(models)), most_allowed(train, most)
        )
        return Trial(size, annealed, runs, em.score(hold_out, average))

    trials: list[Trial] = []
    best, tolerance = -math.inf, marginals.negligible / 2
    for size in sorted({min(size, most, most_in_a_run(train)) for size in _SIZES}):
        if size > _ALWAYS_TRIED and _work(train, size) > effort * _ONE_RUN_WORK:
            break
        trials.append(trial(size, annealed=False))
        score = trials[-1].hold_out_score
        stalled, best = score < best + tolerance, max(best, score)
        if stalled and size >= _ALWAYS_TRIED:
            break
    chosen = next(each for each in trials if each.hold_out_score >= best - tolerance)
    if best > em.score(hold_out, marginals.model) + _CROWDED:
        trials.append(trial(chosen.size, annealed=True))
        chosen = max(chosen, trials[-1], key=lambda each: each.hold_out_score)
    # If a few runs merge down to less than one, more of them will not need many more components.
    needed = most
    if len(hold_out) >= _TELLING_ROWS:
        needed = fewest_needed(averages[chosen[:2]], hold_out.at_most(2_000, rng), tolerance)
    return chosen, 3 * needed if needed <= chosen.size else most, trials


def small_average(
    rows: TrainingSet,
    size: int,
    annealed: bool,
    needed: int,
    effort: float,
    rng: np.random.Generator,
    most: int,
) -> Components:
    """Average runs with equal weights, merge what does not pay, and mend the links that blurred."""
    marginals, runs, least = Marginals.of(rows), _run_count(rows, size, effort), least_weight(rows)
    most = most_allowed(rows, most)
    model, sample = marginals.model, rows.at_most(2_000, rng)
    # Few rows leave a model's score uncertain by far more than this, whatever its size.
    allowed = max(marginals.negligible, 0.02 * marginals.width / math.sqrt(len(rows)))
    for wave in blocks(runs, max(2, _WAVE_COMPONENTS // size)):  # Waves keep memory bounded.
        models = _runs(rows, size, annealed, wave.stop - wave.start, marginals, rng, True)
        if wave.start:
            models.insert(0, model)
        model = blend(models, [wave.start or 1.0, *[1.0] * (len(models) - 1)])
        del models
        model = compact(without_specks(model, least / 2), sample, min(most, needed), allowed)
    rows = rows.at_most(_MOST_ROWS, rng)
    model = topped_up(sharpened(model, rows), least)
    model = repair(model, rows, sample, marginals, most, least, rng)
    return with_marginals(topped_up(model, least), marginals)


def _runs(
    data: TrainingSet,
    size: int,
    annealed: bool,
    count: int,
    marginals: Marginals,
    rng: np.random.Generator,
    on_all_rows: bool,
) -> list[Components]:
    def run(stream: np.random.Generator) -> tuple[Components, float]:
        sample = data.at_most(_MOST_ROWS, stream)
        found = member.run(sample, size, annealed, marginals, stream)
        return member.finish(found, data if on_all_rows else sample, marginals), found.gain

    with thread_limit(1 if _work(data, size) < _THREADED_WORK else None):
        models, gains = zip(*parallel_map(run, rng.spawn(count)), strict=True)
    return list(compress(models, member.successful(list(gains))))


def _run_count(data: TrainingSet, size: int, effort: float) -> int:
    """More runs where they are cheap, and an even number so that two threads share them."""
    affordable = min(_ALL_RUNS_WORK / _work(data, size), _ALL_RUNS_COMPONENTS / size)
    runs = effort * min(max(affordable, _FEWEST_RUNS), _MOST_RUNS)
    return 1 if runs < 1.5 else 2 * round(runs / 2)


def _work(data: TrainingSet, size: int) -> float:
    """The cost of a run, in about nanoseconds. It is counted, not timed: a seed gives one model."""
    slots, cells = int(data.bounds[-1]), len(data.sparse.changes) / len(data.distinct) + 15
    return size * (min(len(data.tally[0]), _MOST_ROWS) * cells + slots * (300 + min(slots, size)))
