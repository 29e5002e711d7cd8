"""The E step: expected counts, gathered a block of rows at a time."""

import numpy as np

from ppl_nbe.mixture.kernels.posterior import LogTables, difference_terms, fill_posteriors
from ppl_nbe.mixture.kernels.sparse import NO_SLOT, SparseRows
from ppl_nbe.runtime.jit import allocation_free, kernel
from ppl_nbe.runtime.simd import LINE_BYTES, aligned_like, any_above, load, log, maximum, store

BLOCK = 128
"""Rows whose responsibilities are held at once."""

TASK_ROWS = 4096
"""The most rows to `accumulate` at once, since its sums are float32."""

# No cell is less likely than e to this power. Its term can then be added and taken away again in
# float32, even with no smoothing.
_LOG_FLOOR = -60.0


@kernel
def training_tables(
    rows: SparseRows,
    weights: np.ndarray,
    probabilities: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> LogTables:
    """A mixture's arrays laid out for the E step, in the precision of `rows.values`."""
    (slots, size), gaussians, like = probabilities.shape, len(means), rows.values
    logs = aligned_like(slots + gaussians + 1, size, like)
    terms = aligned_like(len(rows.added) + 1, size, like)
    centers, scales = aligned_like(gaussians, size, like), aligned_like(gaussians, size, like)
    for slot in range(slots):
        for c in range(size):
            logs[slot, c] = probabilities[slot, c]
    for g in range(gaussians):
        for c in range(size):
            centers[g, c], scales[g, c] = means[g, c], 1 / np.sqrt(2 * variances[g, c])
            logs[slots + g, c] = scales[g, c] / np.sqrt(np.pi)
    for c in range(size):
        logs[-1, c] = weights[c]
    for row in range(len(logs)):
        for c in range(0, size, LINE_BYTES // logs.itemsize):
            store(logs, row, c, log(maximum(load(logs, row, c, 1), 1e-37)))
    for c in range(logs.shape[1]):
        if c >= size or weights[c] == 0:
            logs[-1, c] = -np.inf
    difference_terms(rows, logs, _LOG_FLOOR, terms)
    return LogTables(terms, centers, scales, size)


@kernel
def accumulate(
    tables: LogTables, rows: SparseRows, chosen: np.ndarray, weights: np.ndarray, negligible: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Sum over the `chosen` rows, each counted by its weight and its responsibilities.

    A cache line of responsibilities that are all below `negligible` is left out.

    Returns:
        Laid out like `LogTables`: the rows that have each kind of change, and last all rows; the
        sums of (mean − x) for each continuous variable; and those of its square. Then the weighted
        sum of the rows' log likelihoods.
    """
    starts, changes, values = rows.starts, rows.changes, rows.values
    counts = aligned_like(len(tables.terms), tables.size, values)
    shortfalls = aligned_like(len(tables.means), tables.size, values)
    squares = aligned_like(len(tables.means), tables.size, values)
    responsibilities = aligned_like(min(BLOCK, len(chosen)), tables.size, values)
    active, log_likelihoods, total = np.empty(BLOCK, np.int64), np.empty(BLOCK), 0.0
    for first in range(0, len(chosen), BLOCK):
        block = chosen[first : first + BLOCK]
        fill_posteriors(tables, rows, block, responsibilities, log_likelihoods)
        for i in range(len(block)):
            total += weights[first + i] * log_likelihoods[i]
        for c in range(0, tables.size, LINE_BYTES // counts.itemsize):
            found = 0
            for i in range(len(block)):
                active[found] = i
                found += any_above(load(responsibilities, i, c, 1), negligible)
            mass = load(counts, len(counts) - 1, c, 1)
            for i in active[:found]:
                row = block[i]
                share = load(responsibilities, i, c, 1) * weights[first + i]
                mass += share
                for change in range(starts[row], starts[row + 1]):
                    kind = changes[change]
                    store(counts, kind, c, load(counts, kind, c, 1) + share)
                for g in range(values.shape[1]):
                    value = values[row, g]
                    if value == value:
                        gap = load(tables.means, g, c, 1) - value
                        weighted = share * gap
                        store(shortfalls, g, c, load(shortfalls, g, c, 1) + weighted)
                        store(squares, g, c, load(squares, g, c, 1) + weighted * gap)
            store(counts, len(counts) - 1, c, mass)
    return counts, shortfalls, squares, total


@allocation_free
def add_slot_counts(rows: SparseRows, changes: np.ndarray, counts: np.ndarray) -> None:
    """Add the changes from `accumulate` to `counts`, which is laid out like `log_terms`.

    A typical slot was in every row that did not replace it.
    """
    size = counts.shape[1]
    for c in range(size):
        counts[-1, c] += changes[-1, c]
    for slot in rows.typical:
        if slot != NO_SLOT:
            for c in range(size):
                counts[slot, c] += changes[-1, c]
    for kind in range(len(rows.added)):
        added, removed = rows.added[kind], rows.removed[kind]
        if added != NO_SLOT:
            for c in range(size):
                counts[added, c] += changes[kind, c]
        if removed != NO_SLOT:
            for c in range(size):
                counts[removed, c] = max(counts[removed, c] - changes[kind, c], 0.0)
