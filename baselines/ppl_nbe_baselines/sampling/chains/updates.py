"""The parts of one variable's update: weighing its states, and choosing among them.

The states that are weighed, the *candidates*, are `lowest + jump * j` for j below `count`: all of
them for Gibbs, and the current and the proposed one for Metropolis-Hastings. Candidate j's weight
is `memo[row + j]`.
"""

import math

import numpy as np

from ppl_nbe.runtime.jit import folded
from ppl_nbe_baselines.inference.compiling import unsigned
from ppl_nbe_baselines.inference.exponentials import quick_exp
from ppl_nbe_baselines.inference.graph import NONE, fork_of

Candidates = tuple[int, int, int]
"""`lowest`, `jump` and `count`."""


@folded
def weigh_by_tables(
    tables: np.ndarray,
    place: int,
    end: int,
    values: np.ndarray,
    in_logs: bool,
    state: np.ndarray,
    candidates: Candidates,
    memo: np.ndarray,
    row: int,
) -> None:
    """Set the weights to the product of the tables listed from `place` to `end`."""
    lowest, jump, count = candidates
    for j in range(count):
        memo[unsigned(row + j)] = 0.0 if in_logs else 1.0
    while place < end:
        cell, stride = tables[unsigned(place)], tables[unsigned(place + 1)]
        cell, place = cell + lowest * stride, place + 2
        while tables[unsigned(place)] != NONE:
            cell += state[unsigned(tables[unsigned(place)])] * tables[unsigned(place + 1)]
            place += 2
        place += 1
        for j in range(count):
            at, value = unsigned(row + j), values[unsigned(cell)]
            memo[at] = memo[at] + value if in_logs else memo[at] * value
            cell += jump * stride


@folded
def weigh_by_tree(
    nodes: np.ndarray,
    fork: int,
    current_leaf: int,
    values: np.ndarray,
    in_logs: bool,
    state: np.ndarray,
    variable: int,
    candidates: Candidates,
    memo: np.ndarray,
    row: int,
) -> None:
    """Multiply in a tree whose current path tests the variable, at `fork` or below it.

    `current_leaf` is where that path ends, or NONE if that is not known.
    """
    lowest, jump, count = candidates
    fork = fork_of(nodes, fork, state, variable)
    current, shared_branch, shared_leaf = state[unsigned(variable)], fork, 0
    for j in range(count):
        code = lowest + jump * j
        branch = node = nodes[unsigned(fork + 1 + code)]
        if code == current and current_leaf != NONE:
            leaf = current_leaf
        elif branch == shared_branch:
            leaf = shared_leaf
        else:
            while node >= 0:
                tested = nodes[unsigned(node)]
                # States that share a branch share a leaf, unless the variable is tested again.
                branch = fork if tested == variable else branch
                taken = code if tested == variable else state[unsigned(tested)]
                node = nodes[unsigned(node + 1 + taken)]
            leaf = ~node
            shared_branch, shared_leaf = branch, leaf
        at, value = unsigned(row + j), values[unsigned(leaf)]
        memo[at] = memo[at] + value if in_logs else memo[at] * value


@folded
def accumulate(memo: np.ndarray, row: int, count: int, in_logs: bool, power: float) -> None:
    """Turn weights into a cumulative distribution; if they are logarithms, at a power."""
    high, total = -math.inf, 0.0
    for j in range(count if in_logs else 0):
        high = max(high, memo[row + j])
    for j in range(count):
        at = unsigned(row + j)
        total += quick_exp(power * (memo[at] - high)) if in_logs else memo[at]
        memo[at] = total
    for j in range(count - 1):
        memo[unsigned(row + j)] /= total
    memo[unsigned(row + count - 1)] = 1.0


@folded
def choose(memo: np.ndarray, row: int, count: int, chance: float) -> int:
    """Invert a cumulative distribution, with no branch that depends on the random number."""
    code = 0 + (chance >= memo[unsigned(row)])
    if count > 2:  # Spelled out, since most variables have at most four states.
        code += (chance >= memo[unsigned(row + 1)]) + (chance >= memo[unsigned(row + 2)])
        for j in range(3, count - 1):
            code += chance >= memo[unsigned(row + j)]
    return code


@folded
def accepts(memo: np.ndarray, row: int, current: int, proposed: int, chance: float) -> bool:
    """The Metropolis test between two candidates of a cumulative distribution."""
    stay = memo[row + current] - (memo[row + current - 1] if current else 0.0)
    move = memo[row + proposed] - (memo[row + proposed - 1] if proposed else 0.0)
    return chance * stay < move


@folded
def add_partial_counts(
    memo: np.ndarray, row: int, count: int, tallies: np.ndarray, slot: int
) -> None:
    """Add a cumulative distribution to the tallies. Its last entry, always one, may be left out."""
    tallies[unsigned(slot)] += memo[unsigned(row)]
    if count > 2:
        tallies[unsigned(slot + 1)] += memo[unsigned(row + 1)]
        tallies[unsigned(slot + 2)] += memo[unsigned(row + 2)]
        for j in range(3, count - 1):
            tallies[unsigned(slot + j)] += memo[unsigned(row + j)]


@folded
def enter_path(
    nodes: np.ndarray, tree_uses: np.ndarray, node: int, state: np.ndarray, forks: np.ndarray
) -> int:
    """Note the first test of each variable on the way down from a test; return the leaf."""
    while node >= 0:
        use = unsigned(tree_uses[unsigned(node)])
        forks[use] = node if forks[use] == NONE else forks[use]
        node = nodes[unsigned(node + 1 + state[unsigned(nodes[unsigned(node)])])]
    return ~node


@folded
def leave_path(
    nodes: np.ndarray, tree_uses: np.ndarray, node: int, state: np.ndarray, forks: np.ndarray
) -> None:
    """Undo `enter_path`."""
    while node >= 0:
        use = unsigned(tree_uses[unsigned(node)])
        forks[use] = NONE if forks[use] == node else forks[use]
        node = nodes[unsigned(node + 1 + state[unsigned(nodes[unsigned(node)])])]
