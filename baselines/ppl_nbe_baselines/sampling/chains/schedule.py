"""Laying out one sweep of a chain: which variables are resampled, and from what."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, incidence, tree_end

VARIABLE, STATES, ROW, REMEMBERED, BLANKET, TABLES, TREES, FIELDS = range(8)
"""The entries of one step in `Schedule.steps`.

VARIABLE is resampled and has STATES states. Its conditional distribution is kept in the memo at
ROW: if REMEMBERED, once for each configuration of its Markov blanket. BLANKET, TABLES and TREES
are where its part of those lists begins; the next step says where it ends.
"""

MEMO_CELLS = 1 << 15
"""The most that one variable has of the memo, by default."""

_ALL_MEMO_CELLS = 1 << 21


class Schedule(NamedTuple):
    """One sweep: first the sites, then as much of the block as the targets depend on.

    Attributes:
        steps: ((steps + 1) × FIELDS,).
        blankets: Pairs of a variable and its stride in the memo, each step's ended by NONE.
        tables: For each table of a step: its start, the stride of the step's variable, a pair of
            variable and stride for each other variable, and NONE.
        trees: The factor of each tree of a step. A place in this list is a *use*.
        tree_uses: Like the graph's `nodes`. At a test in a tree of sites: the use of that
            tree by the variable tested. Elsewhere NONE.
        targets: The steps whose states are recorded.
        sites: The number of steps that are sites.
        memo_cells: The length of the memo.
        cost: About how many table cells or tests one sweep reads.
    """

    steps: np.ndarray
    blankets: np.ndarray
    tables: np.ndarray
    trees: np.ndarray
    tree_uses: np.ndarray
    targets: np.ndarray
    sites: int
    memo_cells: int
    cost: int


@kernel
def lay_out(
    graph: FactorGraph,
    drawn_by: np.ndarray,
    block: np.ndarray,
    targets: np.ndarray,
    memo_cells: int,
) -> Schedule:
    """The schedule for a graph with `drawn_by` and `block` as in `Blocking`."""
    sizes, bounds, scopes, _, _, roots, _, _, _ = graph
    count, room = len(sizes), 0
    firsts, around, edges = incidence(count, bounds, scopes)
    variables = _resampled(graph, drawn_by, block, targets, firsts, around)
    for factor in range(len(roots)):
        arity = bounds[factor + 1] - bounds[factor]
        room += (2 * arity + 1) * arity if roots[factor] == NONE else 0
    steps, step_of = integers((len(variables) + 1) * FIELDS, ZERO), integers(count, UNSET)
    blankets, tables = integers(34 * count, UNSET), integers(room, UNSET)
    trees, use_of = integers(len(scopes), ZERO), integers(len(scopes), UNSET)
    seen_by, sites = integers(count, UNSET), count - len(block)
    blanket_end = table_end = use_end = memo_end = cost = ZERO
    for turn, variable in enumerate(variables):
        step, owner, size = turn * FIELDS, NONE if turn < sites else variable, sizes[variable]
        step_of[variable], seen_by[variable], cells, work = turn, variable, size, 0
        for place in range(firsts[variable], firsts[variable + 1]):
            factor = around[place]
            if drawn_by[factor] != owner:
                continue
            work += size + 8
            if roots[factor] == NONE:
                table_end = _list_table(graph, factor, edges[place], tables, table_end)
            else:
                trees[use_end], use_of[edges[place]] = factor, use_end
                use_end += 1
            for other in scopes[bounds[factor] : bounds[factor + 1]]:
                if seen_by[other] != variable and cells <= memo_cells and sizes[other] > 1:
                    blankets[blanket_end], blankets[blanket_end + 1] = other, cells
                    seen_by[other], blanket_end = variable, blanket_end + 2
                    cells *= sizes[other]
        remembered = cells <= memo_cells and memo_end + cells <= _ALL_MEMO_CELLS
        if not remembered:
            blanket_end, cells, cost = steps[step + BLANKET], max(size, 2), cost + work
        blankets[blanket_end] = NONE
        steps[step + VARIABLE], steps[step + STATES] = variable, size
        steps[step + ROW], steps[step + REMEMBERED] = memo_end, remembered
        memo_end, cost, blanket_end = memo_end + cells, cost + size + 4, blanket_end + 1
        step += FIELDS
        steps[step + BLANKET], steps[step + TABLES] = blanket_end, table_end
        steps[step + TREES] = use_end

    recorded = integers(len(targets), ZERO)
    for index in range(len(targets)):
        recorded[index] = step_of[targets[index]]
    tree_uses = _uses_at_tests(graph, drawn_by, use_of)
    return Schedule(
        steps, blankets, tables, trees[:use_end], tree_uses, recorded, sites, memo_end, cost
    )


@kernel
def _resampled(
    graph: FactorGraph,
    drawn_by: np.ndarray,
    block: np.ndarray,
    targets: np.ndarray,
    firsts: np.ndarray,
    around: np.ndarray,
) -> np.ndarray:
    """The variables of a sweep: every site, then those of the block that a target depends on."""
    count = len(graph.sizes)
    needed, in_block = integers(count, ZERO), integers(count, ZERO)
    for variable in targets:
        needed[variable] = 1
    for rank in range(len(block) - 1, -1, -1):
        variable = block[rank]
        in_block[variable] = 1
        for factor in around[firsts[variable] : firsts[variable + 1]]:
            if needed[variable] and drawn_by[factor] == variable:
                for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
                    needed[graph.scopes[edge]] = 1
    variables, end = integers(count, ZERO), 0
    for rank in range(count + len(block)):
        variable = rank if rank < count else block[rank - count]
        if not in_block[variable] if rank < count else needed[variable]:
            variables[end] = variable
            end += 1
    return variables[:end]


@folded
def _list_table(graph: FactorGraph, factor: int, own: int, tables: np.ndarray, end: int) -> int:
    """Add a table to `tables`, for the variable on its edge `own`; return where they now end."""
    tables[end], tables[end + 1] = graph.starts[factor], graph.strides[own]
    for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
        if edge != own:
            end += 2
            tables[end], tables[end + 1] = graph.scopes[edge], graph.strides[edge]
    return end + 3


@kernel
def _uses_at_tests(graph: FactorGraph, drawn_by: np.ndarray, use_of: np.ndarray) -> np.ndarray:
    """`Schedule.tree_uses`, from the use of each edge."""
    sizes, bounds, scopes, _, _, roots, _, nodes, _ = graph
    tree_uses, use_by = integers(len(nodes), UNSET), integers(len(sizes), UNSET)
    for factor in range(len(roots)):
        node = roots[factor] if drawn_by[factor] == NONE else UNSET
        end = tree_end(sizes, nodes, node)
        for edge in range(bounds[factor], bounds[factor + 1]):
            use_by[scopes[edge]] = use_of[edge]
        while node < end:
            tree_uses[node] = use_by[nodes[node]]
            node += 1 + sizes[nodes[node]]
    return tree_uses
