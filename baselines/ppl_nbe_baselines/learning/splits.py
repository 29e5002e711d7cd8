"""The Bayesian score of a leaf, and the search for the split that raises it most.

A leaf whose n rows have the target's r states n_1, ..., n_r times scores the log marginal
likelihood under a symmetric Dirichlet prior with α counts a state:

    log Γ(rα) − log Γ(n + rα) + Σ_y [log Γ(n_y + α) − log Γ(α)]

Each leaf that a split adds costs (r − 1) log κ, for its free parameters.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel

EVERY_STATE = -1
"""In place of the state that a split sets against the rest: a branch for each state."""

# Gains closer than this are ties, which go to the first variable whatever the rounding.
_TIE = 1e-7


class LeafScore(NamedTuple):
    """The terms of the score, tabulated by count.

    Attributes:
        cell: log Γ(n + α) − log Γ(α).
        leaf: log Γ(n + rα) − log Γ(rα).
        penalty: (r − 1) log κ.
        min_rows: The fewest rows in a leaf.
    """

    cell: np.ndarray
    leaf: np.ndarray
    penalty: float
    min_rows: int


@kernel
def log_rising(start: float, terms: int) -> np.ndarray:
    """log Γ(n + start) − log Γ(start), for n up to `terms`."""
    table = np.empty(terms + 1)
    for n in range(terms + 1):
        table[n] = math.lgamma(n + start) - math.lgamma(start)
    return table


@kernel
def best_split(
    counts: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
    forbidden: np.ndarray,
    score: LeafScore,
) -> tuple[float, int, int]:
    """The best split of a leaf as (gain, variable, state); the variable is -1 if none gains.

    In a split on every state, the states with too few rows share a branch. If that still has too
    few, they join the branch of the commonest state.

    Args:
        counts: (slots, states) the target's counts in each slot.
        totals: (states,) the target's counts in the leaf.
        forbidden: (variables,) bool; those that the leaf may not test.
    """
    cell, leaf, penalty, min_rows = score
    present = np.empty(len(totals), np.uint32)  # Deep leaves hold few of a target's states.
    rare = np.empty(len(totals), np.int64)
    states, rows, unsplit = 0, 0, 0.0
    for state, total in enumerate(totals):
        if total:
            present[states] = state
            states += 1
            rows += total
            unsplit += cell[total]
    unsplit -= leaf[rows]
    present = present[:states]

    best_gain, best_variable, best_state = 0.0, -1, 0
    for variable in range(len(forbidden)):
        if forbidden[variable]:
            continue
        first, last = offsets[variable], offsets[variable + 1]
        branches, own_rows, own_score = 0, 0, 0.0
        commonest, commonest_rows, commonest_score = first, 0, 0.0
        for slot in range(first, last if last - first > 2 else first + 1):
            n = _size(counts, slot, present)
            if n < min_rows or rows - n < min_rows:
                continue
            inside, outside = -leaf[np.uint64(n)], -leaf[np.uint64(rows - n)]
            for y in present:
                inside += cell[np.uint32(counts[slot, y])]
                outside += cell[np.uint32(totals[y] - counts[slot, y])]
            gain = inside + outside - unsplit + penalty
            if gain > best_gain + _TIE:
                best_gain, best_variable, best_state = gain, variable, slot - first
            branches += 1
            own_rows += n
            own_score += inside
            if n > commonest_rows:
                commonest, commonest_rows, commonest_score = slot, n, inside
        if branches < 2:
            continue

        rare_rows = rows - own_rows
        if rare_rows:
            merged = rare_rows < min_rows
            for y in present:
                rare[y] = counts[commonest, y] if merged else 0
            for slot in range(first, last):
                if 0 < _size(counts, slot, present) < min_rows:
                    for y in present:
                        rare[y] += counts[slot, y]
            for y in present:
                own_score += cell[rare[y]]
            if merged:
                own_score -= leaf[rare_rows + commonest_rows] + commonest_score
            else:
                own_score -= leaf[rare_rows]
                branches += 1
        gain = own_score - unsplit + (branches - 1) * penalty
        if gain > best_gain + _TIE:
            best_gain, best_variable, best_state = gain, variable, EVERY_STATE
    return best_gain, best_variable, best_state


@folded
def _size(counts: np.ndarray, slot: int, present: np.ndarray) -> int:
    rows = 0
    for y in present:
        rows += counts[np.uint64(slot), y]
    return rows


def a_branch_a_state(state_rows: np.ndarray, min_rows: int) -> np.ndarray:
    """The branch that each state takes in a split on every state, given its rows in the leaf.

    Examples:
        >>> a_branch_a_state(np.array([20, 30, 4, 15]), min_rows=10)
        array([0, 1, 1, 2])
        >>> a_branch_a_state(np.array([20, 30, 4, 8]), min_rows=10)
        array([0, 1, 2, 2])
    """
    own = state_rows >= min_rows
    branches = own.cumsum() - 1
    enough = state_rows[~own].sum() >= min_rows
    branches[~own] = own.sum() if enough else branches[state_rows.argmax()]
    return branches
