"""Fixing the evidence in some of a network's factors, to leave a smaller factor graph."""

import math

import numpy as np

from ppl_nbe.runtime.jit import borrowing, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals
from ppl_nbe_baselines.inference.graph import LOG_TINY, NONE, FactorGraph, first_slots, tabulate
from ppl_nbe_baselines.inference.relevance import Relevance, first_twin, skip_observed


@kernel
def restrict(
    graph: FactorGraph,
    order: np.ndarray,
    relevance: Relevance,
    kind: int,
    log_weights: np.ndarray,
    table_cells: int,
) -> tuple[FactorGraph, np.ndarray, bool]:
    """The graph over the variables and factors of one kind, with the evidence fixed.

    Variables are numbered afresh, parents first. All the evidence that bears on one variable alone
    is merged, so a class with a thousand observed children is left with two small factors.

    Args:
        log_weights: (slots,) the log likelihood that the evidence gives each state; may be empty.
        table_cells: A tree that is left with at most this many cells becomes a table.

    Returns:
        The graph; each old variable's new number, or NONE; and False if some factor is all zero.
    """
    sizes, bounds, scopes, _, _, roots, heads, nodes, _ = graph
    state, variables, factors, live = relevance
    numbers, new_sizes, count = integers(len(sizes), UNSET), integers(len(sizes), ZERO), 0
    for variable in order:
        if variables[variable] == kind:
            numbers[variable], new_sizes[count] = count, sizes[variable]
            count += 1
    new_sizes = new_sizes[:count]
    offsets = first_slots(new_sizes)
    unary = reals(offsets[count], 0.0)
    if len(log_weights):
        slot = 0
        for variable in range(len(sizes)):
            for code in range(sizes[variable] if numbers[variable] != NONE else 0):
                unary[offsets[numbers[variable]] + code] = log_weights[slot + code]
            slot += sizes[variable]

    # Room for the result. A variable's merged evidence is one factor, or more if it is extreme:
    # up to three for a likelihood, and two more for each factor that is merged into it.
    room, edge_room, value_room, node_room = 3 * count + 1, 3 * count, 3 * offsets[count] + 1, 0
    for factor in range(len(roots)):
        if factors[factor] == kind:
            cells, widest = 1.0, 1
            for edge in range(bounds[factor], bounds[factor + 1]):
                if live[edge]:
                    cells *= sizes[scopes[edge]]
                    widest = max(widest, sizes[scopes[edge]])
                    edge_room += 1
            if roots[factor] != NONE and cells > max(table_cells, widest):
                cells = _tree_length(roots, factor, len(nodes))
                node_room += int(cells)
            room, edge_room, value_room = room + 2, edge_room + 1, value_room + int(cells) + widest
    new_bounds, new_starts = integers(room + 1, ZERO), integers(room + 1, ZERO)
    new_roots, new_heads = integers(room, UNSET), integers(room, UNSET)
    new_scopes, new_strides = integers(edge_room, ZERO), integers(edge_room, ZERO)
    new_nodes, new_values = np.empty(node_room, np.int64), np.empty(value_room, np.float64)

    made, node_end, possible = 0, ZERO, True
    for factor in range(len(roots)):
        if factors[factor] != kind:
            continue
        first, start = new_bounds[made], new_starts[made]
        last, cells, widest = first, 1.0, 1
        for edge in range(bounds[factor], bounds[factor + 1]):
            if live[edge]:
                new_scopes[last] = edge
                cells *= sizes[scopes[edge]]
                widest = max(widest, sizes[scopes[edge]])
                last += 1
        head = NONE if heads[factor] == NONE else numbers[heads[factor]]
        if roots[factor] != NONE and cells > max(table_cells, widest):
            new_roots[made] = node_end
            node_end, end = _copy_tree(
                graph, factor, state, numbers, new_nodes, node_end, new_values, start
            )
        else:
            end = start + int(cells)
            tabulate(graph, factor, new_scopes[first:last], state, new_values[start:end])
        if last == first:
            possible &= new_values[start] > 0
        elif last == first + 1 and head == NONE:
            slot = offsets[numbers[scopes[new_scopes[first]]]]
            for code in range(end - start):
                unary[slot + code] += math.log(new_values[start + code])
        else:
            stride = 1 if new_roots[made] == NONE else 0
            for edge in range(last - 1, first - 1, -1):
                new_scopes[edge], new_strides[edge] = numbers[scopes[new_scopes[edge]]], stride
                stride *= new_sizes[new_scopes[edge]]
            new_heads[made] = head
            made += 1
            new_bounds[made], new_starts[made] = last, end

    for variable in range(count):
        high, low, constant = -math.inf, math.inf, True
        for slot in range(offsets[variable], offsets[variable + 1]):
            high = max(high, unary[slot])
            low = min(low, unary[slot] if unary[slot] > -math.inf else low)
            constant &= unary[slot] == unary[offsets[variable]]
        possible &= high > -math.inf
        # Odds too long for a float are kept as the product of several equal factors.
        copies = 0 if constant else 1 + int((low - high) / LOG_TINY)
        for _ in range(copies):
            first, start = new_bounds[made], new_starts[made]
            new_scopes[first], new_strides[first] = variable, 1
            for code in range(new_sizes[variable]):
                new_values[start + code] = math.exp(
                    (unary[offsets[variable] + code] - high) / copies
                )
            made += 1
            new_bounds[made], new_starts[made] = first + 1, start + new_sizes[variable]

    restricted = FactorGraph(
        new_sizes,
        new_bounds[: made + 1],
        new_scopes[: new_bounds[made]],
        new_strides[: new_bounds[made]],
        new_starts[: made + 1],
        new_roots[:made],
        new_heads[:made],
        new_nodes[:node_end],
        new_values[: new_starts[made]],
    )
    return restricted, numbers, possible


@borrowing
def _tree_length(roots: np.ndarray, factor: int, total: int) -> int:
    """The entries that a tree takes in `nodes`, which is also a bound on its leaves."""
    for later in range(factor + 1, len(roots)):
        if roots[later] != NONE:
            return roots[later] - roots[factor]
    return total - roots[factor]


@borrowing
def _copy_tree(
    graph: FactorGraph,
    factor: int,
    state: np.ndarray,
    numbers: np.ndarray,
    new_nodes: np.ndarray,
    node: int,
    new_values: np.ndarray,
    value_end: int,
) -> tuple[int, int]:
    """Copy a tree without its tests of observed variables; return where the two arrays now end.

    The copy is breadth first. Until its turn comes, a new test holds the place of its original.
    """
    sizes, nodes = graph.sizes, graph.nodes
    new_nodes[node] = skip_observed(nodes, graph.roots[factor], state)
    node_end = node + 1 + sizes[nodes[new_nodes[node]]]
    while node < node_end:
        original = new_nodes[node]
        new_nodes[node] = numbers[nodes[original]]
        for code in range(sizes[nodes[original]]):
            branch = nodes[original + 1 + code]
            twin = first_twin(nodes, original, code) if branch >= 0 else code
            if twin < code:
                new_nodes[node + 1 + code] = new_nodes[node + 1 + twin]
                continue
            branch = skip_observed(nodes, branch, state)
            if branch < 0:
                new_nodes[node + 1 + code], new_values[value_end] = (
                    ~value_end,
                    graph.values[~branch],
                )
                value_end += 1
            else:
                new_nodes[node + 1 + code], new_nodes[node_end] = node_end, branch
                node_end += 1 + sizes[nodes[branch]]
        node += 1 + sizes[nodes[original]]
    return node_end, value_end
