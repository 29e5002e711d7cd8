"""P(component | row) and P(row): the heart of both the E step and every query."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.kernels.sparse import NO_SLOT, SparseRows
from ppl_nbe.mixture.leaves.gaussians import Gaussians
from ppl_nbe.runtime.jit import allocation_free
from ppl_nbe.runtime.simd import (
    LINE_BYTES,
    aligned_zeros,
    exp,
    largest,
    load,
    maximum,
    store,
    total,
)

# Cache lines summed at once. Four fill half the registers of an AVX2 processor.
_TILE = 4


class LogTables(NamedTuple):
    """A mixture laid out for one `SparseRows`. Arrays are aligned, with a column a component.

    Attributes:
        terms: A row for each kind of change: what it adds to log P(row, c). The last row is that
            of the typical row itself, and is -inf past the last component.
        means: (continuous variables, padded).
        scales: (continuous variables, padded) 1 / (σ √2).
        size: The number of components.
    """

    terms: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    size: int


def log_terms(components: Components, dtype: type) -> np.ndarray:
    """Aligned rows of logs: P(slot | c) for each slot, each Gaussian's constant, and last P(c)."""
    slots, size = components.tables.probabilities.shape
    gaussians = len(components.gaussians.means)
    terms = aligned_zeros(slots + gaussians + 1, size, dtype)
    terms[:slots, :size] = components.tables.factors()
    if gaussians:
        terms[slots:-1, :size] = components.gaussians.factors()
    terms[-1, :size] = components.weights
    terms[:-1, size:] = 1
    with np.errstate(divide="ignore"):
        return np.log(terms, out=terms)


def tabulate(rows: SparseRows, logs: np.ndarray, leaves: Gaussians, floor: float) -> LogTables:
    """Lay out a mixture, from its `log_terms`. No slot's term counts for less than `floor`."""
    means, variances = leaves
    gaussians, size = means.shape
    memory = aligned_zeros(len(rows.added) + 1 + 2 * gaussians, size, logs.dtype)
    split = len(rows.added) + 1
    tables = LogTables(
        memory[:split], memory[split : split + gaussians], memory[split + gaussians :], size
    )
    difference_terms(rows, logs, logs.dtype.type(floor), tables.terms)
    if gaussians:
        tables.means[:, :size] = means
        tables.scales[:, :size] = (2 * variances) ** -0.5
    return tables


@allocation_free
def difference_terms(rows: SparseRows, logs: np.ndarray, floor: float, terms: np.ndarray) -> None:
    """Turn zeros into `LogTables.terms`, from `log_terms`."""
    columns = range(0, logs.shape[1], LINE_BYTES // logs.itemsize)
    typical = len(terms) - 1
    for c in columns:
        store(terms, typical, c, load(logs, len(logs) - 1, c, 1))
    for slot in rows.typical:
        if slot != NO_SLOT:
            for c in columns:
                term = maximum(load(logs, slot, c, 1), floor)
                store(terms, typical, c, load(terms, typical, c, 1) + term)
    for kind in range(typical):
        added, removed = rows.added[kind], rows.removed[kind]
        for c in columns:
            term = load(terms, kind, c, 1)
            if added != NO_SLOT:
                term += maximum(load(logs, added, c, 1), floor)
            if removed != NO_SLOT:
                term -= maximum(load(logs, removed, c, 1), floor)
            store(terms, kind, c, term)


@allocation_free
def fill_posteriors(
    tables: LogTables,
    rows: SparseRows,
    block: np.ndarray,
    posteriors: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    """For r = block[i], write P(c | r) to posteriors[i] and log P(r) to log_likelihoods[i].

    log P(r, c) = typical[c] + Σ_changes terms[change, c] − Σ_g ((x_g − mean[g, c]) scale[g, c])².
    All the block's rows take their turn on one tile of components, which so stays in the cache.
    """
    lanes = LINE_BYTES // posteriors.itemsize
    column = 0
    while column < tables.size:
        if tables.size - column > (_TILE - 1) * lanes:
            _log_joints(tables, rows, block, posteriors, column, _TILE)
            column += _TILE * lanes
        else:
            _log_joints(tables, rows, block, posteriors, column, 1)
            column += lanes
    normalize(posteriors, len(block), tables.size, log_likelihoods)


@allocation_free
def _log_joints(
    tables: LogTables, rows: SparseRows, block: np.ndarray, out: np.ndarray, column: int, lines: int
) -> None:
    terms, starts, changes, values = tables.terms, rows.starts, rows.changes, rows.values
    typical = load(terms, len(terms) - 1, column, lines)
    for i in range(len(block)):
        row = block[i]
        joint = typical
        for change in range(starts[row], starts[row + 1]):
            joint += load(terms, changes[change], column, lines)
        for g in range(values.shape[1]):
            value = values[row, g]
            if value == value:
                z = load(tables.means, g, column, lines) - value
                z *= load(tables.scales, g, column, lines)
                joint -= z * z
        store(out, i, column, joint)


@allocation_free
def normalize(joints: np.ndarray, count: int, size: int, log_totals: np.ndarray) -> None:
    """Turn `count` rows of log P(row, c) into P(c | row), in place, and write each log P(row).

    An impossible row becomes zeros, with -inf for its total.
    """
    columns = range(0, size, LINE_BYTES // joints.itemsize)
    for i in range(count):
        peaks = load(joints, i, 0, 1)
        for c in columns:
            peaks = maximum(peaks, load(joints, i, c, 1))
        log_totals[i] = largest(peaks)
    for i in range(count):
        peak = log_totals[i]
        sums = exp(load(joints, i, 0, 1) - peak)
        store(joints, i, 0, sums)
        for c in range(columns.step, size, columns.step):
            shares = exp(load(joints, i, c, 1) - peak)
            store(joints, i, c, shares)
            sums += shares
        mass = total(sums)
        log_totals[i] += np.log(mass)
        scale = 1 / max(mass, 1)  # The peak alone gives 1, unless the row is impossible.
        for c in columns:
            store(joints, i, c, load(joints, i, c, 1) * scale)
