"""The E step: expected counts, gathered a block of rows at a time."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.kernels.posterior import LogTables, fill_posteriors
from ppl_nbe.mixture.kernels.sparse import NO_SLOT, SparseRows
from ppl_nbe.runtime.jit import borrowing, kernel
from ppl_nbe.runtime.simd import LINE_BYTES, any_above, load, store

BLOCK = 128
"""Rows whose responsibilities are held at once."""

# A cache line of responsibilities that are all below this is left out of the counts.
_NEGLIGIBLE = 1e-7


class Sums(NamedTuple):
    """Weighted sums of responsibilities, laid out like `LogTables`.

    Attributes:
        changes: Over the rows that have each kind of change; last, over all rows.
        shortfalls: Of (mean − x), for each continuous variable.
        squares: Of (mean − x)².
    """

    changes: np.ndarray
    shortfalls: np.ndarray
    squares: np.ndarray


@kernel
def accumulate(
    tables: LogTables,
    rows: SparseRows,
    chosen: np.ndarray,
    weights: np.ndarray,
    responsibilities: np.ndarray,
    log_likelihoods: np.ndarray,
    sums: Sums,
) -> None:
    """Add the `chosen` rows to `sums`, and write their log likelihoods.

    `weights` and `log_likelihoods` run along `chosen`. `responsibilities` is scratch space for
    `BLOCK` rows.
    """
    starts, changes, values = rows.starts, rows.changes, rows.values
    counts, shortfalls, squares = sums
    active = np.empty(BLOCK, np.int64)
    for first in range(0, len(chosen), BLOCK):
        block = chosen[first : first + BLOCK]
        fill_posteriors(tables, rows, block, responsibilities, log_likelihoods[first:])
        for c in range(0, tables.size, LINE_BYTES // counts.itemsize):
            found = 0
            for i in range(len(block)):
                active[found] = i
                found += any_above(load(responsibilities, i, c, 1), _NEGLIGIBLE)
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


@borrowing
def add_slot_counts(rows: SparseRows, changes: np.ndarray, counts: np.ndarray) -> None:
    """Add `Sums.changes` to `counts`, laid out like `log_terms`: the last row is the total.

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
