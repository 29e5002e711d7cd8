"""Training rows in the form that is quickest to count: each distinct row once, and only the cells
that differ from their column's commonest state."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.runtime.jit import kernel
from ppl_nbe.tables.schema import Schema


class SparseRows(NamedTuple):
    """Distinct rows. The indices are unsigned, which spares kernels a test for negative ones.

    Attributes:
        weights: (rows,) int32; how often each occurs.
        starts: (rows + 1,) uint64; row `r` is `slots[starts[r]:starts[r + 1]]`.
        slots: uint32; the slots of the cells that are not at their column's mode.
        modes: (variables,) int64; the slot of each column's commonest state.
        offsets: (variables + 1,) int64; the schema's.
    """

    weights: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    modes: np.ndarray
    offsets: np.ndarray


def compress(schema: Schema, codes: np.ndarray) -> tuple[np.ndarray, SparseRows]:
    """The distinct rows of a (variables, rows) array with no gaps: as uint16 codes, and sparse."""
    ids = _row_ids(codes, schema.sizes)
    weights = np.bincount(ids).astype(np.int32)
    examples = np.empty(len(weights), np.int64)
    examples[ids] = np.arange(len(ids))
    distinct = codes.take(examples, axis=1).view(np.uint16)

    modes = np.array([np.bincount(column).argmax() for column in distinct])
    starts = np.zeros(len(weights) + 1, np.uint64)
    starts[1:] = (distinct != modes.astype(np.uint16)[:, None]).sum(axis=0).cumsum()
    slots = np.empty(starts[-1], np.uint32)
    rows = SparseRows(weights, starts, slots, schema.offsets[:-1] + modes, schema.offsets)
    _fill_slots(distinct, rows)
    return distinct, rows


def _row_ids(codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Number the distinct rows, reading each as a mixed-radix number that is renumbered before it
    can overflow."""
    ids, bound = np.zeros(codes.shape[1], np.int64), 1
    for column, size in zip(codes, sizes.tolist(), strict=True):
        if bound * size >= 2**63:
            ids, seen = pd.factorize(ids)
            bound = len(seen)
        ids *= size
        ids += column
        bound *= size
    return pd.factorize(ids)[0]


@kernel
def _fill_slots(codes: np.ndarray, data: SparseRows) -> None:
    cell = 0
    for row in range(codes.shape[1]):
        for variable in range(codes.shape[0]):
            slot = data.offsets[variable] + codes[variable, row]
            if slot != data.modes[variable]:
                data.slots[cell] = slot
                cell += 1


@kernel
def tabulate(
    data: SparseRows, rows: np.ndarray, target: np.ndarray, totals: np.ndarray, counts: np.ndarray
) -> None:
    """Add to `counts[slot, y]`, which starts at zero, the rows in that slot whose target is `y`.

    Args:
        rows: uint32; the rows to count.
        target: The target's code in every row.
        totals: (states,) the target's counts in `rows`. What the other states of a variable
            leave of them is the count of its mode.
        counts: (slots, states) int32.
    """
    for row in rows:
        y, weight = target[row], data.weights[row]
        for cell in range(data.starts[row], data.starts[row + 1]):
            counts[data.slots[cell], y] += weight
    for variable, mode in enumerate(data.modes):
        for state in range(len(totals)):
            left = totals[state]
            for slot in range(data.offsets[variable], data.offsets[variable + 1]):
                left -= counts[slot, state]
            counts[mode, state] = left


@kernel
def partition(
    rows: np.ndarray,
    tested: np.ndarray,
    branch_of: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> np.ndarray:
    """Sort `rows` in place by the branch that each takes, and return where each branch ends.

    Args:
        tested, target: The two variables' codes in every row.
        branch_of: The branch for each state of the tested variable.
        totals: (branches, target's states), at zero; receives the target's counts in each branch.
    """
    unsorted = np.empty(len(rows), np.uint32)
    cursors = np.zeros(len(totals) + 1, np.int64)
    for i, row in enumerate(rows):
        unsorted[i] = row
        branch = branch_of[tested[row]]
        cursors[branch + 1] += 1
        totals[branch, target[row]] += weights[row]
    for branch in range(len(totals)):
        cursors[branch + 1] += cursors[branch]
    for row in unsorted:
        branch = branch_of[tested[row]]
        rows[cursors[branch]] = row
        cursors[branch] += 1
    return cursors
