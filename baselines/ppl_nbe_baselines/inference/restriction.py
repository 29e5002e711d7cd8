"""Fixing the evidence in some of a network's factors, to leave a smaller factor graph."""

import math
from typing import Any

import numpy as np

from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals
from ppl_nbe_baselines.inference.graph import (
    LOG_TINY,
    NONE,
    FactorGraph,
    blank_graph,
    fill_table,
    first_slots,
    set_strides,
    span,
    trimmed,
)
from ppl_nbe_baselines.inference.relevance import (
    RELEVANT,
    SEPARATED,
    Relevance,
    Topology,
    first_twin,
    skip_observed,
    sort_parts,
)

_SEPARATED = ZERO + SEPARATED


@kernel
def conditioned_graph(
    graph_fields: Any,
    topology_fields: Any,
    slots: np.ndarray,
    weighted: np.ndarray,
    log_weights: np.ndarray,
    targets: np.ndarray,
    whole: bool,
    table_cells: int,
    kind: int,
) -> tuple[FactorGraph, np.ndarray, np.ndarray, float, bool]:
    """`sort_parts`, and then `restrict` to one kind, in a single call from Python.

    Returns:
        The graph, the new numbers, the observed states and the log of the constant; and whether
        the separated part has zeros left, so that it is still to be shown possible.
    """
    graph, topology = FactorGraph(*graph_fields), Topology(*topology_fields)
    relevance, separated = sort_parts(graph, topology, slots, weighted, targets, whole)
    order, doubtful = topology.order, False
    part, numbers, log_constant = restrict(graph, order, relevance, kind, log_weights, table_cells)
    if separated and kind == RELEVANT:
        rest, _, log_rest = restrict(graph, order, relevance, _SEPARATED, log_weights, table_cells)
        log_constant = log_constant if log_rest > -math.inf else log_rest
        doubtful = span(rest.values, ZERO, len(rest.values))[2] > 0
    return part, numbers, relevance.state, log_constant, doubtful


@kernel
def restrict(
    graph: FactorGraph,
    order: np.ndarray,
    relevance: Relevance,
    kind: int,
    log_weights: np.ndarray,
    table_cells: int,
) -> tuple[FactorGraph, np.ndarray, float]:
    """The graph over the variables and factors of one kind, with the evidence fixed.

    Variables are numbered afresh, parents first. All the evidence that bears on one variable alone
    is merged, so a class with a thousand observed children is left with two small factors.

    Args:
        log_weights: (slots,) the log likelihood that the evidence gives each state; may be empty.
        table_cells: A tree that is left with at most this many cells becomes a table.

    Returns:
        The graph; each old variable's new number, or NONE; and the log of the constant that the
        graph's product leaves out, which is -inf if some factor is all zero.
    """
    numbers, sizes = _renumber(graph.sizes, order, relevance.variables, kind)
    offsets = first_slots(sizes)
    unary = _renumbered_weights(graph.sizes, numbers, offsets, log_weights)
    new = _with_room(graph, relevance, kind, sizes, offsets[-1], table_cells)
    made, node_end, log_constant = ZERO, ZERO, 0.0
    for factor in range(len(graph.roots)):
        if relevance.factors[factor] != kind:
            continue
        first, start = new.bounds[made], new.starts[made]
        last, node_end, end = _copy_factor(
            graph, factor, relevance, numbers, table_cells, new, made, node_end
        )
        head = NONE if graph.heads[factor] == NONE else numbers[graph.heads[factor]]
        if last == first:
            log_constant += math.log(new.values[start])
        elif last == first + 1 and head == NONE:
            for code in range(end - start):
                unary[offsets[new.scopes[first]] + code] += math.log(new.values[start + code])
        else:
            if new.roots[made] == NONE:
                set_strides(new, first, last)
            new.heads[made], new.bounds[made + 1], new.starts[made + 1] = head, last, end
            made += 1

    for variable in range(len(sizes)):
        own = unary[offsets[variable] : offsets[variable + 1]]
        made, high = _add_unary(new, made, variable, own)
        log_constant += high
    return trimmed(new, made, node_end), numbers, log_constant


@folded
def _copy_factor(
    graph: FactorGraph,
    factor: int,
    relevance: Relevance,
    numbers: np.ndarray,
    table_cells: int,
    new: FactorGraph,
    made: int,
    node_end: int,
) -> tuple[int, int, int]:
    """Write a factor under the evidence after `made` others; return where it ends in each array.

    Those are `scopes`, `nodes` and `values`.
    """
    first = last = new.bounds[made]
    for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
        if relevance.live[edge]:
            new.scopes[last] = edge
            last += 1
    edges, start, state = new.scopes[first:last], new.starts[made], relevance.state
    cells, _, stays_tree = _shape(graph, relevance, factor, table_cells)
    if stays_tree:
        new.roots[made] = node_end
        node_end, end = _copy_tree(
            graph, factor, state, numbers, new.nodes, node_end, new.values, start
        )
    else:
        end = start + int(cells)
        fill_table(graph, factor, edges, state, new.values[start:end])
    for axis in range(len(edges)):
        edges[axis] = numbers[graph.scopes[edges[axis]]]
    return last, node_end, end


@kernel
def _renumbered_weights(
    sizes: np.ndarray, numbers: np.ndarray, offsets: np.ndarray, log_weights: np.ndarray
) -> np.ndarray:
    """The log weights of the new graph's slots; zeros if none were given."""
    renumbered, slot = reals(offsets[-1], 0.0), 0
    for variable in range(len(numbers) if len(log_weights) else 0):
        for code in range(sizes[variable] if numbers[variable] != NONE else 0):
            renumbered[offsets[numbers[variable]] + code] = log_weights[slot + code]
        slot += sizes[variable]
    return renumbered


@kernel
def _renumber(
    sizes: np.ndarray, order: np.ndarray, kinds: np.ndarray, kind: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's number among those of one kind, or NONE; and the sizes of those."""
    numbers, new_sizes, count = integers(len(sizes), UNSET), integers(len(sizes), ZERO), 0
    for variable in order:
        if kinds[variable] == kind:
            numbers[variable], new_sizes[count] = count, sizes[variable]
            count += 1
    return numbers, new_sizes[:count]


@folded
def _shape(
    graph: FactorGraph, relevance: Relevance, factor: int, table_cells: int
) -> tuple[float, int, bool]:
    """Over a factor's live edges: the cells, the most states, and whether it stays a tree."""
    cells, widest = 1.0, 1
    for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
        if relevance.live[edge]:
            cells *= graph.sizes[graph.scopes[edge]]
            widest = max(widest, graph.sizes[graph.scopes[edge]])
    return cells, widest, graph.roots[factor] != NONE and cells > max(table_cells, widest)


@kernel
def _with_room(
    graph: FactorGraph,
    relevance: Relevance,
    kind: int,
    sizes: np.ndarray,
    slots: int,
    table_cells: int,
) -> FactorGraph:
    """An empty graph with room for the result.

    A variable's merged evidence is one factor, or more if it is extreme: up to three for a
    likelihood, and two more for each factor that is merged into it.
    """
    factors, edges, values, nodes = 3 * len(sizes) + 1, 3 * len(sizes), 3 * slots + 1, ZERO
    for factor in range(len(graph.roots)):
        if relevance.factors[factor] == kind:
            cells, widest, stays_tree = _shape(graph, relevance, factor, table_cells)
            if stays_tree:
                cells = _tree_length(graph.roots, factor, len(graph.nodes))
                nodes += int(cells)
            factors, values = factors + 2, values + int(cells) + widest
            edges += 1 + graph.bounds[factor + 1] - graph.bounds[factor]
    return blank_graph(sizes, factors, edges, nodes, values)


@folded
def _add_unary(
    new: FactorGraph, made: int, variable: int, log_values: np.ndarray
) -> tuple[int, float]:
    """Add a variable's merged evidence, scaled to a maximum of one, after `made` factors.

    Returns the factors now made, and the log of the divisor.
    """
    high, low, constant = -math.inf, math.inf, True
    for value in log_values:
        high, low = max(high, value), min(low, value if value > -math.inf else low)
        constant &= value == log_values[0]
    # Odds too long for a float are kept as the product of several equal factors.
    copies = 0 if constant else 1 + int((low - high) / LOG_TINY)
    for _ in range(copies):
        first, start = new.bounds[made], new.starts[made]
        new.scopes[first], new.strides[first] = variable, 1
        for code in range(len(log_values)):
            new.values[start + code] = math.exp((log_values[code] - high) / copies)
        made += 1
        new.bounds[made], new.starts[made] = first + 1, start + len(log_values)
    return made, high


@allocation_free
def _tree_length(roots: np.ndarray, factor: int, total: int) -> int:
    """The entries that a tree takes in `nodes`, which is also a bound on its leaves."""
    for later in range(factor + 1, len(roots)):
        if roots[later] != NONE:
            return roots[later] - roots[factor]
    return total - roots[factor]


@allocation_free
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
