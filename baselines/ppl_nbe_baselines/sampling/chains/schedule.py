"""Laying out one sweep of a chain: which variables are resampled, and from what."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, incidence

VARIABLE, STATES, ROW, REMEMBERED, BLANKET, TABLES, TREES, FIELDS = range(8)
"""The entries of one step in `Schedule.steps`.

VARIABLE is resampled and has STATES states. Its conditional distribution is kept in the memo at
ROW: if REMEMBERED, once for each configuration of its Markov blanket. BLANKET, TABLES and TREES
are where its part of those lists begins; the next step says where it ends.
"""

_MEMO_CELLS = 1 << 15
_ALL_MEMO_CELLS = 1 << 21


class Schedule(NamedTuple):
    """One sweep: first the walkers, then as much of the block as the targets depend on.

    Attributes:
        steps: ((steps + 1) × FIELDS,).
        blankets: Pairs of a variable and its stride in the memo, each step's ended by NONE.
        tables: For each table of a step: its start, the stride of the step's variable, a pair of
            variable and stride for each other variable, and NONE.
        trees: The factor of each tree of a step. A place in this list is a *reading*.
        readings: Like the graph's `nodes`. At a test in a tree of walkers: the reading of that
            tree by the variable tested. Elsewhere NONE.
        targets: The steps whose states are recorded.
        walkers: The number of steps that are walkers.
        memo_cells: The length of the memo.
        cost: About how many table cells or tests one sweep reads.
    """

    steps: np.ndarray
    blankets: np.ndarray
    tables: np.ndarray
    trees: np.ndarray
    readings: np.ndarray
    targets: np.ndarray
    walkers: int
    memo_cells: int
    cost: int


@kernel
def lay_out(
    graph: FactorGraph, readers: np.ndarray, block: np.ndarray, targets: np.ndarray
) -> Schedule:
    """The schedule for a graph with `readers` and `block` as in `Blocking`."""
    sizes, bounds, scopes, strides, starts, roots, _, nodes, _ = graph
    count = len(sizes)
    firsts, around, edges = incidence(count, bounds, scopes)
    needed, in_block = integers(count, ZERO), integers(count, ZERO)
    for variable in targets:
        needed[variable] = 1
    for rank in range(len(block) - 1, -1, -1):
        variable = block[rank]
        in_block[variable] = 1
        for place in range(firsts[variable], firsts[variable + 1]):
            if needed[variable] and readers[around[place]] == variable:
                for edge in range(bounds[around[place]], bounds[around[place] + 1]):
                    needed[scopes[edge]] = 1

    room = 0
    for factor in range(len(roots)):
        arity = bounds[factor + 1] - bounds[factor]
        room += (2 * arity + 1) * arity if roots[factor] == NONE else 0
    steps, step_of = integers((count + 1) * FIELDS, ZERO), integers(count, UNSET)
    blankets, tables = integers(34 * count, UNSET), integers(room, UNSET)
    trees, reading_of = integers(len(scopes), ZERO), integers(len(scopes), UNSET)
    seen_by = integers(count, UNSET)
    step = blanket_end = table_end = tree_end = memo_end = cost = 0
    for rank in range(count + len(block)):
        variable = rank if rank < count else block[rank - count]
        if in_block[variable] if rank < count else not needed[variable]:
            continue
        reader, size = variable if in_block[variable] else NONE, sizes[variable]
        step_of[variable], seen_by[variable], cells, work = step // FIELDS, variable, size, 0
        for place in range(firsts[variable], firsts[variable + 1]):
            factor = around[place]
            if readers[factor] != reader:
                continue
            is_table = roots[factor] == NONE
            work += size + 8
            if is_table:
                tables[table_end], tables[table_end + 1] = starts[factor], strides[edges[place]]
                table_end += 2
            else:
                trees[tree_end], reading_of[edges[place]] = factor, tree_end
                tree_end += 1
            for edge in range(bounds[factor], bounds[factor + 1]):
                other = scopes[edge]
                if is_table and other != variable:
                    tables[table_end], tables[table_end + 1] = other, strides[edge]
                    table_end += 2
                if seen_by[other] != variable and cells <= _MEMO_CELLS and sizes[other] > 1:
                    blankets[blanket_end], blankets[blanket_end + 1] = other, cells
                    seen_by[other], blanket_end = variable, blanket_end + 2
                    cells *= sizes[other]
            table_end += is_table
        remembered = cells <= _MEMO_CELLS and memo_end + cells <= _ALL_MEMO_CELLS
        if not remembered:
            blanket_end, cells, cost = steps[step + BLANKET], max(size, 2), cost + work
        blankets[blanket_end] = NONE
        steps[step + VARIABLE], steps[step + STATES] = variable, size
        steps[step + ROW], steps[step + REMEMBERED] = memo_end, remembered
        memo_end, cost, blanket_end = memo_end + cells, cost + size + 4, blanket_end + 1
        step += FIELDS
        steps[step + BLANKET], steps[step + TABLES] = blanket_end, table_end
        steps[step + TREES] = tree_end

    readings, reading_by = integers(len(nodes), UNSET), seen_by
    for factor in range(len(roots)):
        node = last = roots[factor] if readers[factor] == NONE else NONE
        for edge in range(bounds[factor], bounds[factor + 1]):
            reading_by[scopes[edge]] = reading_of[edge]
        while NONE < node <= last:
            readings[node] = reading_by[nodes[node]]
            for place in range(node + 1, node + 1 + sizes[nodes[node]]):
                last = max(last, nodes[place])
            node += 1 + sizes[nodes[node]]
    recorded = integers(len(targets), ZERO)
    for index in range(len(targets)):
        recorded[index] = step_of[targets[index]]
    return Schedule(
        steps[: step + FIELDS], blankets, tables, trees[:tree_end], readings, recorded,
        count - len(block), memo_end, cost,
    )  # fmt: skip
