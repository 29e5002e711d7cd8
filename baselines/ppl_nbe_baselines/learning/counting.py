"""Counting the rows of a tree's leaf, and sharing them among its branches."""

import numpy as np

from ppl_nbe.mixture.kernels.sparse import SparseRows
from ppl_nbe.runtime.jit import kernel


@kernel
def count_states(
    sparse: SparseRows,
    offsets: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    target: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts[slot, y]`, which starts at zero, the rows in that slot whose target is `y`.

    Args:
        rows: uint32; the rows to count.
        target: The target's code in every row.
        totals: (states,) the target's counts in `rows`. What the other states of a variable
            leave of them is the count of its typical state.
        counts: (slots, states) int32.
    """
    starts, changes, added = sparse.starts, sparse.changes, sparse.added
    for row in rows:
        y, weight = target[row], weights[row]
        for change in range(starts[row], starts[row + 1]):
            counts[np.uint64(added[changes[change]]), y] += weight
    for variable, typical in enumerate(sparse.typical):
        for state in range(len(totals)):
            left = totals[state]
            for slot in range(offsets[variable], offsets[variable + 1]):
                left -= counts[slot, state]
            counts[typical, state] = left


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
