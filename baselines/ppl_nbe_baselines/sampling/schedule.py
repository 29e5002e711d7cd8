"""Laying out one sweep of a chain: which variables are resampled, and from what."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.graph import NONE, UNSET, ZERO, FactorGraph, incidence, integers

VARIABLE, STATES, MEMO, BLANKET, TABLES, TREES, TALLY, VISITS, FIELDS = range(9)
"""The columns of `Schedule.steps`.

VARIABLE is resampled and has STATES states. Its conditional given each configuration of its Markov
blanket is remembered from MEMO onward, unless that is NONE. BLANKET, TABLES and TREES are where
its part of those lists begins; the next row says where it ends. TALLY is the first of its slots
among the targets', and VISITS among the walkers'; either may be NONE.
"""

_MEMO_CELLS = 1 << 14
_ALL_MEMO_CELLS = 1 << 21


class Schedule(NamedTuple):
    """One sweep.

    Attributes:
        steps: (steps + 1, FIELDS).
        blankets: Pairs of a variable and its stride in the memo.
        tables: For each table of a step: its start, the stride of the step's variable and the
            number of other variables; then a pair of variable and stride for each of those.
        trees: The factor of each tree of a step.
        targets: The variables whose states are recorded.
        memo_cells: The length of the memo. It opens with room for one conditional.
        cost: About how many table cells or tests one sweep reads.
    """

    steps: np.ndarray
    blankets: np.ndarray
    tables: np.ndarray
    trees: np.ndarray
    targets: np.ndarray
    memo_cells: int
    cost: int


@kernel
def lay_out(
    graph: FactorGraph, readers: np.ndarray, block: np.ndarray, targets: np.ndarray
) -> Schedule:
    """The walkers in order, then as much of the block as the targets depend on."""
    sizes, bounds, scopes, strides, starts, roots, _, _, _ = graph
    count = len(sizes)
    firsts, around, edges = incidence(count, bounds, scopes)
    tallies, needed, in_block = integers(count, UNSET), integers(count, ZERO), integers(count, ZERO)
    slot = 0
    for variable in targets:
        tallies[variable], needed[variable] = slot, 1
        slot += sizes[variable]
    for rank in range(len(block) - 1, -1, -1):
        variable = block[rank]
        in_block[variable] = 1
        for factor in around[firsts[variable] : firsts[variable + 1]]:
            if needed[variable] and readers[factor] == variable:
                for edge in range(bounds[factor], bounds[factor + 1]):
                    needed[scopes[edge]] = 1

    room, memo_end = 0, 0
    for factor in range(len(roots)):
        arity = bounds[factor + 1] - bounds[factor]
        room += (2 * arity + 1) * arity if roots[factor] == NONE else 0
    for size in sizes:
        memo_end = max(memo_end, size, 2)
    steps = integers((count + 1) * FIELDS, ZERO).reshape((count + 1, FIELDS))
    blankets, tables = integers(32 * count, ZERO), integers(room, ZERO)
    trees, seen_by = integers(len(scopes), ZERO), integers(count, UNSET)
    step = blanket_end = table_end = tree_end = walker_slots = cost = 0
    for rank in range(count + len(block)):
        variable = rank if rank < count else block[rank - count]
        if in_block[variable] if rank < count else not needed[variable]:
            continue
        reader, cells, reading = variable if in_block[variable] else NONE, sizes[variable], 0
        seen_by[variable] = variable
        for place in range(firsts[variable], firsts[variable + 1]):
            factor = around[place]
            if readers[factor] != reader:
                continue
            is_table = roots[factor] == NONE
            reading += sizes[variable] + 8
            if is_table:
                tables[table_end], tables[table_end + 1] = starts[factor], strides[edges[place]]
                tables[table_end + 2] = bounds[factor + 1] - bounds[factor] - 1
                table_end += 3
            else:
                trees[tree_end] = factor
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
        row = steps[step]
        row[VARIABLE], row[STATES], row[TALLY] = variable, sizes[variable], tallies[variable]
        row[VISITS] = NONE if in_block[variable] else walker_slots
        walker_slots += 0 if in_block[variable] else sizes[variable]
        if cells <= _MEMO_CELLS and memo_end + cells <= _ALL_MEMO_CELLS:
            row[MEMO], memo_end, reading = memo_end, memo_end + cells, 0
        else:
            row[MEMO], blanket_end = NONE, row[BLANKET]
        cost += 8 + sizes[variable] + reading
        step += 1
        row = steps[step]
        row[BLANKET], row[TABLES], row[TREES] = blanket_end, table_end, tree_end
    steps[step, TALLY], steps[step, VISITS] = slot, walker_slots
    return Schedule(steps[: step + 1], blankets, tables, trees, targets, memo_end, cost)
