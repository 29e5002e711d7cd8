"""Rows stored as their differences from a typical row.

A row's log likelihood under a component is a sum with a term a column. Summing the typical row's
terms once leaves a term only where a row differs, which on sparse tables is almost nowhere.

A continuous column takes part as a variable with one state, "observed", in a slot after the
schema's own. Its term is the Gaussian's normalising constant.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe.tables.encoding import UNOBSERVED, Rows

NO_SLOT = -1
"""In place of a slot: the cell is unobserved."""

_SAMPLE = 256


class SparseRows(NamedTuple):
    """Row `r` is the typical row, changed by `changes[starts[r]:starts[r + 1]]`.

    Attributes:
        typical: (columns,) the typical row's slots.
        removed: (kinds of change,) the typical slot that each kind of change replaces.
        added: (kinds of change,) the slot that it puts there.
        starts: (rows + 1,).
        changes: the kinds of change in each row.
        values: (rows, continuous variables), in the precision that kernels are to work in.
    """

    typical: np.ndarray
    removed: np.ndarray
    added: np.ndarray
    starts: np.ndarray
    changes: np.ndarray
    values: np.ndarray


def sparsify(bounds: np.ndarray, rows: Rows, allowed: np.ndarray | None = None) -> SparseRows:
    """Take each column's commonest cell as typical.

    Args:
        bounds: The first slot of each row of `rows.codes`, and then the number of slots.
        allowed: (slots + continuous variables,) bool; the slots that may be typical. A term of
            -inf could not be taken back out of a sum.
    """
    codes = rows.codes
    if len(rows.values):
        codes = np.vstack([codes, np.isnan(rows.values) * np.int16(UNOBSERVED)])
    bounds = np.concatenate([bounds, bounds[-1] + np.arange(1, len(rows.values) + 1)])
    if allowed is None:
        allowed = np.ones(bounds[-1], bool)
    codes = np.ascontiguousarray(codes)
    differences = _differences(codes, bounds, _typical_codes(codes, bounds, allowed))
    return SparseRows(*differences, np.ascontiguousarray(rows.values.T))


@kernel
def _typical_codes(codes: np.ndarray, bounds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Each column's commonest allowed code in a sample of the rows. Any choice gives equal sums."""
    columns, rows = codes.shape
    typical, counts = np.empty(columns, np.int16), np.zeros(bounds[-1] + columns, np.int64)
    for column in range(columns):
        origin, common = bounds[column] + column + 1, UNOBSERVED
        for row in range(0, rows, 1 + rows // _SAMPLE):
            counts[origin + codes[column, row]] += 1
        for code in range(bounds[column + 1] - bounds[column]):
            if allowed[bounds[column] + code] and counts[origin + code] > counts[origin + common]:
                common = code
        typical[column] = common
    return typical


@kernel
def _differences(
    codes: np.ndarray, bounds: np.ndarray, typical: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    columns, rows = codes.shape
    # Each column has an entry for "unobserved" just before those of its states.
    entries = bounds[-1] + columns
    origins, varying = np.empty(columns, np.int64), np.empty(columns, np.uint64)
    total = active = 0
    for column in range(columns):
        origins[column], differing = bounds[column] + column + 1, 0
        for row in range(rows):
            differing += codes[column, row] != typical[column]
        varying[active] = column
        active += differing > 0
        total += differing

    starts, changes = np.zeros(rows + 1, np.uint64), np.empty(total + 1, np.uint32)
    end = np.uint64(0)
    for row in range(rows):
        for position in range(active):
            column = varying[position]
            code = codes[column, row]
            changes[end] = origins[column] + code  # Either way: a branch could not be predicted.
            end += np.uint64(code != typical[column])
        starts[row + 1] = end

    # Number the kinds of change that occur, so that tables need no rows for the others.
    kind_of = np.zeros(entries, np.uint32)
    for change in range(total):
        kind_of[changes[change]] = 1
    slots = np.empty(columns, np.int64)
    removed, added, kinds = np.empty(entries, np.int64), np.empty(entries, np.int64), 0
    for column in range(columns):
        first = bounds[column]
        slots[column] = NO_SLOT if typical[column] == UNOBSERVED else first + typical[column]
        for code in range(UNOBSERVED, bounds[column + 1] - first):
            if kind_of[origins[column] + code]:
                kind_of[origins[column] + code] = kinds
                removed[kinds] = slots[column]
                added[kinds] = NO_SLOT if code == UNOBSERVED else first + code
                kinds += 1
    for change in range(total):
        changes[change] = kind_of[changes[change]]
    return slots, removed[:kinds], added[:kinds], starts, changes
