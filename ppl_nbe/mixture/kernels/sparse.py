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
from ppl_nbe.tables.schema import Schema

NO_SLOT = -1
"""In place of a slot: the cell is unobserved."""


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


def sparsify(schema: Schema, rows: Rows, allowed: np.ndarray | None = None) -> SparseRows:
    """Take each column's commonest cell as typical.

    Args:
        allowed: (slots + continuous variables,) bool; the slots that may be typical. A term of
            -inf could not be taken back out of a sum.
    """
    codes = rows.codes
    if len(rows.values):
        codes = np.vstack([codes, np.isnan(rows.values) * np.int16(UNOBSERVED)])
    bounds = column_bounds(schema)
    if allowed is None:
        allowed = np.ones(bounds[-1], bool)
    differences = _differences(np.ascontiguousarray(codes), bounds, allowed)
    return SparseRows(*differences, np.ascontiguousarray(rows.values.T))


def column_bounds(schema: Schema) -> np.ndarray:
    """The first slot of each column, the categorical ones first, and then the number of slots."""
    after = schema.offsets[-1] + np.arange(1, len(schema.continuous) + 1)
    return np.concatenate([schema.bounds, after])


@kernel
def _differences(
    codes: np.ndarray, bounds: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    columns, rows = codes.shape
    # Each column has an entry for "unobserved" just before those of its states.
    origins = np.empty(columns, np.int64)
    counts = np.zeros(bounds[-1] + columns, np.int64)
    kind_of = np.empty(len(counts), np.int32)
    typical = np.empty(columns, np.int64)
    removed, added = np.empty(len(counts), np.int64), np.empty(len(counts), np.int64)
    varying = np.empty(columns, np.uint64)
    kinds = total = active = 0
    for column in range(columns):
        origin = origins[column] = bounds[column] + column + 1
        for row in range(rows):
            counts[np.uint64(origin + codes[column, row])] += 1
        states = bounds[column + 1] - bounds[column]
        common = UNOBSERVED
        for code in range(states):
            if allowed[bounds[column] + code] and counts[origin + code] > counts[origin + common]:
                common = code
        typical[column] = NO_SLOT if common == UNOBSERVED else bounds[column] + common
        for code in range(UNOBSERVED, states):
            kind_of[origin + code] = -1
            if code != common and counts[origin + code]:
                kind_of[origin + code] = kinds
                removed[kinds] = typical[column]
                added[kinds] = NO_SLOT if code == UNOBSERVED else bounds[column] + code
                kinds += 1
        total += rows - counts[origin + common]
        varying[active] = column
        active += counts[origin + common] < rows

    starts = np.zeros(rows + 1, np.uint64)
    changes = np.empty(total + 1, np.uint32)
    end = np.uint64(0)
    for row in range(rows):
        for position in range(active):
            column = varying[position]
            kind = kind_of[np.uint64(origins[column] + codes[column, row])]
            changes[end] = kind  # Written either way: a branch here could not be predicted.
            end += np.uint64(kind >= 0)
        starts[row + 1] = end
    return typical, removed[:kinds], added[:kinds], starts, changes
