"""Choose a size, average many runs of it, and merge what does not pay.

An average of mixtures is itself a mixture, so queries stay exact and linear.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble import member, outliers
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components, blend
from ppl_nbe.mixture.merging import closest_pairs, pool
from ppl_nbe.runtime.threads import blocks, parallel_map, single_threaded_blas, thread_limit

_SIZES = (4, 16, 32, 64, 128, 256, 512, 1024, 2048)
_ALWAYS_TRIED = 32  # Some structure, such as parity, shows only once there are enough components.
_FEWEST_RUNS, _MOST_RUNS = 8, 32
_ALL_RUNS_COMPONENTS = 8_192
_ONE_RUN_WORK, _ALL_RUNS_WORK = 2.5e9, 6e9  # At an effort of 1, in the units of `_work`.
_THREADED_WORK = 3e6  # A shorter run is mostly Python, and threads would only queue for the GIL.
_MOST_ROWS = 100_000  # Distinct rows in one run. The last steps see all the rows.
_WAVE_COMPONENTS = 24_000  # Components held at once. Merging is quadratic in them.


class Trial(NamedTuple):
    """A few runs of one size, and the score of their average on the hold-out rows."""

    size: int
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
    far = outliers.find(rows)
    if far.any() and max_components > 1:
        near = train.where(~far), hold_out.where(~far), rows.where(~far)
        if min(map(len, near)) >= 2:
            model, trials = _size_and_average(*near, effort, rng, max_components - 1)
            return outliers.with_component(model, rows, far), trials
    return _size_and_average(train, hold_out, rows, effort, rng, max_components)


def _size_and_average(
    train: TrainingSet,
    hold_out: TrainingSet,
    rows: TrainingSet,
    effort: float,
    rng: np.random.Generator,
    max_components: int,
) -> tuple[Components, list[Trial]]:
    """Choose a size with `train` and `hold_out`, and average runs of it on `rows`."""
    with single_threaded_blas():
        chosen, trials = choose_size(train, hold_out, effort, rng, max_components)
        # More rows support more components than the trials had.
        size = min(round(chosen * len(rows) / len(train)), max_components)
        return average_runs(rows, size, effort, rng, max_components), trials


def choose_size(
    train: TrainingSet, hold_out: TrainingSet, effort: float, rng: np.random.Generator, most: int
) -> tuple[int, list[Trial]]:
    """The smallest size that scores about as well as any, and the trials.

    Sizes grow until one is no better, or costs too much. Each trial is an average, since averaging
    favours larger and sharper runs.
    """
    trials: list[Trial] = []
    marginals, hold_out = em.marginals(train), _sample(hold_out, _MOST_ROWS // 4, rng)
    best, tolerance = -math.inf, member.negligible(marginals) / 2
    for size in sorted({min(size, most, len(train)) for size in _SIZES}):
        if size > _ALWAYS_TRIED and _work(train, size) > effort * _ONE_RUN_WORK:
            break
        runs = 2 * math.ceil(_run_count(train, size, min(effort, 2)) / 20)
        models = _runs(train, size, runs, marginals, rng, on_all_rows=False)
        score = em.score(hold_out, blend(models, [1.0] * runs))
        trials.append(Trial(size, runs, score))
        stalled, best = score < best + tolerance, max(best, score)
        if stalled and size >= _ALWAYS_TRIED:
            break
    return next(trial.size for trial in trials if trial.hold_out_score >= best - tolerance), trials


def average_runs(
    rows: TrainingSet, size: int, effort: float, rng: np.random.Generator, most: int
) -> Components:
    """Average independent runs with equal weights, in waves so that memory stays bounded."""
    marginals, runs = em.marginals(rows), _run_count(rows, size, effort)
    model, sample = marginals, _sample(rows, 2_000, rng)
    # Few rows leave a model's score uncertain by far more than this, whatever its size.
    allowed = max(
        member.negligible(marginals), 0.02 * member.width(marginals) / math.sqrt(len(rows))
    )
    for wave in blocks(runs, max(2, _WAVE_COMPONENTS // size)):
        models = _runs(rows, size, wave.stop - wave.start, marginals, rng, on_all_rows=True)
        if wave.start:
            models.insert(0, model)
        model = blend(models, [wave.start or 1.0, *[1.0] * (len(models) - 1)])
        del models
        model = compact(model, sample, most, allowed)
    return model


def compact(model: Components, sample: TrainingSet, most: int, allowed: float) -> Components:
    """Merge components down to the cap, and on for as long as the loss is within `allowed`.

    No unseen rows are left to measure the loss on, so it is taken as the smaller of two
    estimates: the loss on training rows, and a quarter of the merges' cost.
    """
    cost = 0.0
    lowest_score = em.score(sample, model) - allowed
    while model.size > 1:
        pairs = closest_pairs(model)
        count = math.ceil(model.size / 4) if model.size <= most else model.size - most
        count = min(count, len(pairs.costs), math.ceil(model.size / 3))
        merged = pool(model, pairs.labels(count, model.size))
        cost += pairs.costs[:count].sum()
        if model.size <= most and cost / 4 > allowed and em.score(sample, merged) < lowest_score:
            break
        model = merged
    return model


def _runs(
    data: TrainingSet,
    size: int,
    count: int,
    marginals: Components,
    rng: np.random.Generator,
    on_all_rows: bool,
) -> list[Components]:
    def run(stream: np.random.Generator) -> Components:
        sample = _sample(data, _MOST_ROWS, stream)
        found = member.run(sample, size, marginals, stream)
        return member.finish(found, data if on_all_rows else sample, marginals)

    with thread_limit(1 if _work(data, size) < _THREADED_WORK else None):
        return parallel_map(run, rng.spawn(count))


def _run_count(data: TrainingSet, size: int, effort: float) -> int:
    """More runs where they are cheap, and an even number so that two threads share them."""
    affordable = min(_ALL_RUNS_WORK / _work(data, size), _ALL_RUNS_COMPONENTS / size)
    runs = effort * min(max(affordable, _FEWEST_RUNS), _MOST_RUNS)
    return 1 if runs < 1.5 else 2 * round(runs / 2)


def _work(data: TrainingSet, size: int) -> float:
    """The cost of a run, in about nanoseconds. It is counted, not timed: a seed gives one model."""
    slots = int(data.schema.offsets[-1]) + 2 * len(data.schema.continuous)
    cells = len(data.sparse.changes) / len(data.distinct) + 3 * len(data.schema.continuous) + 15
    return size * (min(len(data.tally[0]), _MOST_ROWS) * cells + slots * (300 + min(slots, size)))


def _sample(data: TrainingSet, most: int, rng: np.random.Generator) -> TrainingSet:
    """The rows, or a random `most` of them if more than that are distinct."""
    return data if len(data.tally[0]) <= most else data.split(most, rng)[1]
