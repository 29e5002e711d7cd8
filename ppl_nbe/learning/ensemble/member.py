"""One run of the default learner: EM that tunes its own smoothing as it goes.

The rows are dealt into batches. Each step works out one batch's counts, under a model that is
fitted to the two batches before it. That moves as far in one pass over the rows as plain EM does in
two or more. And with three batches or more, a row is judged by components that it has no part in,
so it does not cling to the first one that it joined.

Here a mixture's `counts` are (slots + 1, components), with each component's total last.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.ranks import bell_curves
from ppl_nbe.learning.ensemble.smoothing import POOLING, mixed, tune
from ppl_nbe.learning.ensemble.targets import Marginals, targets_of
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.kernels.counts import TASK_ROWS, accumulate, add_slot_counts, training_tables
from ppl_nbe.mixture.kernels.sparse import SparseRows
from ppl_nbe.mixture.leaves.tables import smooth
from ppl_nbe.runtime.jit import inlined, kernel

_HELD_SHARE = 0.2
_MOST_HELD = 200_000
_LEAST_ROWS = 0.05  # A component with less than this of one row is dropped.
_CLEAR_GAIN = 0.1  # In nats a row. With less, chance decides which runs look better.
_NEGLIGIBLE = 0.02  # The most of a row that may be left out of the counts, for speed.
_MOST_CYCLES = 20
_FEW_ROWS, _FEW_ROWS_A_STATE = 150, 4
_MOST_BATCHES, _BATCH_ROWS = 8, 30  # Past three, a batch keeps that many rows for each component.
_FEW_COLUMNS = 12  # With fewer, EM leaves a plateau slowly.

Weighted = tuple[np.ndarray, np.ndarray]
"""Positions among the distinct rows, and their weights."""


class Member(NamedTuple):
    """A mixture, the strengths of smoothing that it needs, and its gain over the marginals."""

    model: Components
    strengths: np.ndarray
    gain: float


class Schedule(NamedTuple):
    """A run stops after `patience` cycles in a row that each gain less than `tolerance`.

    Attributes:
        steps: The batches in a cycle. Each cycle starts by tuning the smoothing.
        least: The weight of rows under which a component is dropped.
    """

    steps: int
    patience: int
    tolerance: float
    least: float


def run(
    data: TrainingSet,
    size: int,
    marginals: Marginals,
    earlier: list[Member],
    rng: np.random.Generator,
) -> Member:
    """Seed components from random rows, and run EM until a held-out fifth gains no more.

    The smoothing is slow to tune, so it starts from what any `earlier` runs found.
    """
    train, hold_out = data.split(min(math.ceil(_HELD_SHARE * len(data)), _MOST_HELD), rng)
    # Soft seeds find broad structure, and sharp ones small groups. An average wants both.
    seeds = seed(train.sample(size, rng), marginals, pull=rng.uniform(0.15, 0.85))
    if earlier:
        strengths = np.exp(np.mean([np.log(each.strengths) for each in earlier], axis=0))
    else:
        strengths = np.ones((len(data.schema), 3))
        strengths[marginals.ranked] = 0.5, 20, 2  # Too many cells to count freely.
    batches, schedule = _schedule(train, size, marginals)
    rows = data.sparse, _dealt(train, batches, rng), hold_out.tally
    weights, tables, strengths, gain = _fit(*rows, marginals, *seeds.tables, strengths, schedule)
    return Member(Components.of_tables(weights, tables), strengths, gain)


def successful(gains: list[float]) -> np.ndarray:
    """Which runs gained at least half as much as the better ones. The rest would only blur."""
    usual = np.quantile(gains, 0.75)
    return np.array(gains) >= (usual / 2 if usual > _CLEAR_GAIN else -np.inf)


def finish(member: Member, data: TrainingSet, marginals: Marginals) -> Member:
    """A step of plain EM, on all the rows that may enter the parameters."""
    model, strengths, gain = member
    arrays = _plain_step(
        data.sparse, data.tally, marginals, model.weights, *model.tables, strengths, _least(data)
    )
    return Member(Components.of_tables(*arrays), strengths, gain)


def seed(rows: TrainingSet, marginals: Marginals, pull: float) -> Components:
    """A component on each row. In a numeric column it is a bell curve around the row's cell."""
    model = em.seed(rows, marginals.model, pull, spread=1)
    if len(marginals.ranked):
        codes = rows.distinct.codes.take(rows.members, 1)[marginals.ranked]
        slots = marginals.spans[:, :1] + codes
        known = (codes >= 0) & (slots < marginals.spans[:, 1:])
        means, variances = marginals.scores[slots] * known, np.where(known, 1 - pull, 1.0)
        ranks = marginals.probabilities[:, 0], marginals.spans, marginals.scores
        bell_curves(*ranks, means, variances, *model.tables, None)
    return model


def _schedule(train: TrainingSet, size: int, marginals: Marginals) -> tuple[int, Schedule]:
    """The number of batches, and the schedule.

    With two batches a row has a part in the components that judge it. It needs that where it may be
    the only one of its kind, and where only chance can start a link among a few columns, as in a
    parity.
    """
    width, fewest = marginals.width, max(_FEW_ROWS, _FEW_ROWS_A_STATE * train.schema.sizes.max())
    if len(train) < fewest or width < _FEW_COLUMNS / 2:
        batches, steps, patience = 2, 4, 2
    else:
        batches = min(max(len(train) // (_BATCH_ROWS * size), 3), _MOST_BATCHES)
        steps, patience = 6, 1
    if width < _FEW_COLUMNS:
        steps, patience = 2 * steps, patience + 1
    return batches, Schedule(steps, patience, marginals.negligible, _least(train))


def _least(rows: TrainingSet) -> float:
    return _LEAST_ROWS * rows.total_weight / len(rows)


def _dealt(rows: TrainingSet, count: int, rng: np.random.Generator) -> Weighted:
    """(count, rows a batch) arrays. A row with the weight of several is shared among as many."""
    present, weights = rows.tally
    copies = np.clip(weights * (len(rows) / rows.total_weight) + 0.5, 1, count).astype(int)
    order = rng.permutation(len(present))
    order = order.repeat(copies[order])
    padded = np.append(order, np.full(-len(order) % count, len(present)))
    batches = padded.reshape(-1, count).T.copy()
    batches.sort()  # The distinct rows are quickest to read in their own order.
    return np.append(present, 0)[batches], np.append(weights / copies, 0)[batches]


@kernel
def _fit(
    rows: SparseRows,
    batches: Weighted,
    held: Weighted,
    marginals: Marginals,
    seeds: np.ndarray,
    strengths: np.ndarray,
    schedule: Schedule,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The weights, tables and strengths of the best cycle, and its gain over the marginals."""
    bounds, weights, tables = marginals.bounds, np.full(seeds.shape[1], 1.0), seeds
    columns = np.arange(len(bounds))
    baseline = _expect(rows, held, np.full(1, 1.0), marginals.probabilities)[1]
    older = _expect(rows, _batch(batches, np.intp(0)), weights, tables)[0]
    newer = _expect(rows, _batch(batches, np.intp(1)), weights, tables)[0]
    best, stalls, turn = (weights, tables, strengths, -np.inf), 0, 2
    for _ in range(_MOST_CYCLES):
        seen = _added(older, newer)
        living = _living(seen, schedule.least)
        older, newer, seen = _only(older, living), _only(newer, living), _only(seen, living)
        targets = targets_of(seen[:-1], seen[-1], marginals)
        weights, tables = _maximize(seen, bounds, mixed(targets, bounds, strengths), strengths)
        held_counts, score = _expect(rows, held, weights, tables)
        strengths = tune(strengths, targets, bounds, columns, seen[:-1], held_counts[:-1], POOLING)
        toward, gain = mixed(targets, bounds, strengths), (score - baseline) / held[1].sum()
        weights, tables = _maximize(seen, bounds, toward, strengths)
        stalls = 0 if gain > best[3] + schedule.tolerance else stalls + 1
        if gain > best[3]:
            best = weights, tables, strengths, gain
        if stalls == schedule.patience:
            break
        for step in range(schedule.steps):
            if step:
                weights, tables = _maximize(_added(older, newer), bounds, toward, strengths)
            older, newer = newer, _expect(rows, _batch(batches, turn), weights, tables)[0]
            turn += 1
    return best


@kernel
def _plain_step(
    rows: SparseRows,
    chosen: Weighted,
    marginals: Marginals,
    weights: np.ndarray,
    tables: np.ndarray,
    strengths: np.ndarray,
    least: float,
) -> tuple[np.ndarray, np.ndarray]:
    seen = _expect(rows, chosen, weights, tables)[0]
    seen = _only(seen, _living(seen, least))
    toward = mixed(targets_of(seen[:-1], seen[-1], marginals), marginals.bounds, strengths)
    return _maximize(seen, marginals.bounds, toward, strengths)


@kernel
def _expect(
    rows: SparseRows, chosen: Weighted, weights: np.ndarray, tables: np.ndarray
) -> tuple[np.ndarray, float]:
    """The E step: the counts, and the summed log likelihood."""
    laid_out = training_tables(rows, weights, tables, tables[:0], tables[:0])
    counts, total = np.zeros((len(tables) + 1, len(weights))), 0.0
    for first in range(0, len(chosen[0]), TASK_ROWS):
        task = slice(first, first + TASK_ROWS)
        positions, shares = chosen[0][task], chosen[1][task]
        changes, _, _, logs = accumulate(
            laid_out, rows, positions, shares, _NEGLIGIBLE / len(weights)
        )
        add_slot_counts(rows, changes, counts)
        total += logs
    return counts, total


@inlined
def _maximize(
    counts: np.ndarray, bounds: np.ndarray, toward: np.ndarray, strengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The M step: the weights and the tables."""
    imagined = np.empty(len(strengths))
    for column in range(len(strengths)):
        imagined[column] = strengths[column].sum()
    return counts[-1] / counts[-1].sum(), smooth(counts[:-1], bounds, toward, imagined)


@kernel
def _batch(batches: Weighted, turn: int | np.intp) -> Weighted:
    return batches[0][turn % len(batches[0])], batches[1][turn % len(batches[0])]


@kernel
def _added(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    result = np.empty(first.shape)
    for slot in range(len(first)):
        for c in range(first.shape[1]):
            result[slot, c] = first[slot, c] + second[slot, c]
    return result


@kernel
def _living(counts: np.ndarray, least: float) -> np.ndarray:
    """The positions of the components that some row wants."""
    living, found = np.empty(counts.shape[1], np.uint32), 0
    for c in range(counts.shape[1]):
        living[found] = c
        found += counts[-1, c] >= least
    return living[:found]


@kernel
def _only(counts: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    if len(chosen) == counts.shape[1]:
        return counts
    result = np.empty((len(counts), len(chosen)))
    for slot in range(len(counts)):
        for c in range(len(chosen)):
            result[slot, c] = counts[slot, chosen[c]]
    return result
