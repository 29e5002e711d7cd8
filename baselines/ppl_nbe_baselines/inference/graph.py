"""A product of tables and decision trees in flat arrays: the form that every kernel reads."""

import math
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals, unsigned
from ppl_nbe_baselines.networks.conditionals import Table, Tree
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.networks.network import Network

NONE = -1
"""No state, no variable or no tree, according to the array that holds it."""

NOTHING, NO_VALUES = np.empty(0, np.int64), np.empty(0)

LOG_TINY = -650.0
"""A product whose logarithm may fall below this is taken in logarithms. Floats end near -708."""

_ONE: Any = np.float64(1).view(np.int64)


class FactorGraph(NamedTuple):
    """P(x) ∝ Π factor(x), each factor a table or a tree with values from 0 to 1.

    An *edge* joins a factor to one variable of its scope. A table's value at x is
    `values[starts[f] + Σ strides[edge] * x[scopes[edge]]]`. A tree's test is a variable in `nodes`
    followed by a branch for each state: a later test if not negative, else the leaf
    `values[~branch]`. The tree of a conditional tests the child last.

    Attributes:
        sizes: (variables,) the number of states.
        bounds: (factors + 1,) each factor's first edge.
        scopes: (edges,) the variable.
        strides: (edges,) its stride in the table; 0 in a tree.
        starts: (factors + 1,) each factor's first value.
        roots: (factors,) a tree's first test; NONE for a table.
        heads: (factors,) the variable whose conditional distribution this is, else NONE.
        nodes: The tests of all trees.
        values: float64; the cells of all tables and the leaves of all trees.
    """

    sizes: np.ndarray
    bounds: np.ndarray
    scopes: np.ndarray
    strides: np.ndarray
    starts: np.ndarray
    roots: np.ndarray
    heads: np.ndarray
    nodes: np.ndarray
    values: np.ndarray


def flatten(network: Network | MarkovNetwork) -> FactorGraph:
    """The factor graph of a whole network, with parents' factors before their children's."""
    sizes = network.schema.sizes
    factors: list[tuple[tuple[int, ...], np.ndarray | Tree]]
    if isinstance(network, MarkovNetwork):
        factors = [(scope, part) for scope, values in network.factors for part in _scaled(values)]
        heads = np.full(len(factors), NONE)
    else:
        conditionals = [network.conditionals[child] for child in network.order]
        factors = [
            ((*c.parents, child), c.probabilities if isinstance(c, Table) else c)
            for child, c in zip(network.order, conditionals, strict=True)
        ]
        heads = np.array(network.order)

    bounds, starts, roots, node_count = [0], [0], [], 0
    scopes: list[int] = []
    strides, nodes, values = [], [np.empty(0, int)], [np.empty(0)]
    for scope, factor in factors:
        scopes += scope
        if isinstance(factor, Tree):
            roots.append(node_count)
            strides += [0] * len(scope)
            nodes.append(_tree_nodes(factor, scope[-1], sizes, node_count, starts[-1]))
            values.append(factor.distributions.ravel())
            node_count += len(nodes[-1])
        else:
            roots.append(NONE)
            strides += table_strides(factor.shape)
            values.append(factor.ravel())
        bounds.append(len(scopes))
        starts.append(starts[-1] + len(values[-1]))
    indices = (sizes, bounds, scopes, strides, starts, roots, heads, np.concatenate(nodes))
    return FactorGraph._make([*(np.array(a, np.int64) for a in indices), np.concatenate(values)])


def log_scale(network: Network | MarkovNetwork) -> float:
    """The log of what `flatten` divides the network's product by."""
    if isinstance(network, MarkovNetwork):
        return math.fsum(math.log(values.max()) for _, values in network.factors)
    return 0.0


def with_unaries(graph: FactorGraph, variables: np.ndarray, values: np.ndarray) -> FactorGraph:
    """The graph with a further factor for each of some variables, whose `values` lie end to end."""
    ones = np.ones(len(variables), np.int64)
    bounds = graph.bounds[-1] + ones.cumsum()
    starts = graph.starts[-1] + graph.sizes[variables].cumsum()
    added = ones[:0], bounds, variables, ones, starts, NONE * ones, NONE * ones, ones[:0], values
    return FactorGraph._make(map(np.concatenate, zip(graph, added, strict=True)))


def logarithms(values: np.ndarray) -> np.ndarray:
    """`np.log`, with no warning for the zeros."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def _scaled(values: np.ndarray) -> list[np.ndarray]:
    """Tables with values up to one, whose product is in proportion to `values`."""
    scaled = values / values.max()
    if scaled[values > 0].min() > 1e-300:
        return [scaled]
    return [np.sqrt(values) / np.sqrt(values.max())] * 2  # Else a tiny value might become zero.


def table_strides(shape: tuple[int, ...] | list[int]) -> list[int]:
    """The strides of a table whose last axis varies fastest.

    Examples:
        >>> table_strides((4, 2, 3))
        [6, 3, 1]
    """
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


def _tree_nodes(tree: Tree, child: int, sizes: np.ndarray, root: int, start: int) -> np.ndarray:
    """The tree's tests, and then for each leaf a test of the child."""
    leaves, states = tree.distributions.shape
    widths = sizes[tree.tested]
    firsts = np.cumsum(widths) - widths
    branches = tree.branches[np.repeat(tree.starts - firsts, widths) + np.arange(widths.sum())]
    leaf_places = len(widths) + len(branches) + (1 + states) * np.arange(leaves)
    # With the leaves reversed at the end, the branch ~leaf indexes its own place.
    places = root + np.concatenate([firsts + np.arange(len(widths)), leaf_places[::-1]])
    cells = start + np.arange(leaves * states).reshape(leaves, states)
    child_tests = np.column_stack([np.full(leaves, child), ~cells])
    return np.concatenate([np.insert(places[branches], firsts, tree.tested), child_tests.ravel()])


@folded
def leaf(nodes: np.ndarray, node: int, state: np.ndarray) -> int:
    """The place in `values` that a full state reaches from a test."""
    while node >= 0:
        node = nodes[unsigned(node + 1 + state[unsigned(nodes[unsigned(node)])])]
    return ~node


@folded
def fork_of(nodes: np.ndarray, node: int, state: np.ndarray, variable: int) -> int:
    """Follow a state down from a test, to the first test of a variable or else to a leaf."""
    while node >= 0 and nodes[unsigned(node)] != variable:
        node = nodes[unsigned(node + 1 + state[unsigned(nodes[unsigned(node)])])]
    return node


@folded
def cell_of(graph: FactorGraph, factor: int, state: np.ndarray) -> int:
    """The place in `values` of a factor's value at a full state."""
    if graph.roots[factor] != NONE:
        return leaf(graph.nodes, graph.roots[factor], state)
    cell = graph.starts[factor]
    for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
        cell += graph.strides[unsigned(edge)] * state[unsigned(graph.scopes[unsigned(edge)])]
    return cell


@folded
def tree_end(sizes: np.ndarray, nodes: np.ndarray, root: int) -> int:
    """Where a tree's tests end in `nodes`. They lie end to end from its root, if it has one."""
    node = last = root
    while NONE < node <= last:
        for place in range(node + 1, node + 1 + sizes[nodes[node]]):
            last = max(last, nodes[place])
        node += 1 + sizes[nodes[node]]
    return node


@folded
def next_configuration(sizes: np.ndarray, variables: np.ndarray, state: np.ndarray) -> None:
    """Count on by one, the last of the variables fastest. After the end comes the start."""
    for axis in range(len(variables) - 1, -1, -1):
        variable = variables[axis]
        state[variable] += 1
        if state[variable] < sizes[variable]:
            return
        state[variable] = 0


@folded
def set_strides(graph: FactorGraph, first: int, last: int) -> int:
    """Lay out a table over these edges, the last varying fastest; return its cells."""
    cells = 1
    for edge in range(last - 1, first - 1, -1):
        graph.strides[edge] = cells
        cells *= graph.sizes[graph.scopes[edge]]
    return cells


@kernel
def blank_graph(sizes: np.ndarray, factors: int, edges: int, nodes: int, cells: int) -> FactorGraph:
    """Room for a graph. Each factor is a table with no head until it is set otherwise."""
    return FactorGraph(
        sizes, integers(factors + 1, ZERO), np.empty(edges, np.int64), integers(edges, ZERO),
        integers(factors + 1, ZERO), integers(factors, UNSET), integers(factors, UNSET),
        np.empty(nodes, np.int64), np.empty(cells, np.float64),
    )  # fmt: skip


@kernel
def trimmed(graph: FactorGraph, factors: int, nodes: int) -> FactorGraph:
    """A graph without the room that is left over after its first factors and tests."""
    edges = graph.bounds[factors]
    return FactorGraph(
        graph.sizes, graph.bounds[: factors + 1], graph.scopes[:edges], graph.strides[:edges],
        graph.starts[: factors + 1], graph.roots[:factors], graph.heads[:factors],
        graph.nodes[:nodes], graph.values[: graph.starts[factors]],
    )  # fmt: skip


@kernel
def log_products(
    graph: FactorGraph, log_values: np.ndarray, factors: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """(rows,) the sum of some factors' `log_values` at each of (rows, variables) states."""
    totals = reals(len(states), 0.0)
    for row in range(len(states)):
        state, total = states[row], 0.0
        for factor in factors:
            total += log_values[unsigned(cell_of(graph, factor, state))]
        totals[row] = total
    return totals


def log_weights(graph: FactorGraph, states: np.ndarray) -> np.ndarray:
    """(rows,) the log of the graph's product at each of (rows, variables) states."""
    states = np.ascontiguousarray(states, np.int64)
    return log_products(graph, logarithms(graph.values), np.arange(len(graph.roots)), states)


@kernel
def first_slots(sizes: np.ndarray) -> np.ndarray:
    """(variables + 1,) where each variable's states begin in an array with all states."""
    offsets = integers(len(sizes) + 1, ZERO)
    for variable in range(len(sizes)):
        offsets[variable + 1] = offsets[variable] + sizes[variable]
    return offsets


@kernel
def incidence(
    variables: int, bounds: np.ndarray, scopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges by variable: (variables + 1,) each one's first, then each edge's factor and id."""
    degrees = integers(variables, ZERO)
    for edge in range(len(scopes)):
        degrees[scopes[edge]] += 1
    firsts = first_slots(degrees)
    factors, edges = integers(len(scopes), ZERO), integers(len(scopes), ZERO)
    for factor in range(len(bounds) - 1):
        for edge in range(bounds[factor], bounds[factor + 1]):
            variable = scopes[edge]
            place = firsts[variable + 1] - degrees[variable]
            degrees[variable] -= 1
            factors[place], edges[place] = factor, edge
    return firsts, factors, edges


@allocation_free
def span(values: np.ndarray, first: int, last: int) -> tuple[float, float, int]:
    """Among some non-negative values: the least positive, the greatest, and the number of zeros."""
    # Such floats sort as their bits do, and only comparisons of integers get vectorised.
    low, high, zeros = _ONE, ZERO, 0
    for cell in range(first, last):
        bits: Any = np.float64(values[unsigned(cell)]).view(np.int64)
        low, high, zeros = (
            min(low, bits if bits > 0 else _ONE),
            max(high, bits),
            zeros + (bits <= 0),
        )
    return np.int64(low).view(np.float64), np.int64(high).view(np.float64), zeros


@kernel
def extremes(starts: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `span` of each factor, as three arrays."""
    count = len(starts) - 1
    lows, highs, zeros = reals(count, 1.0), reals(count, 0.0), integers(count, ZERO)
    for factor in range(count):
        lows[factor], highs[factor], zeros[factor] = span(
            values, starts[factor], starts[factor + 1]
        )
    return lows, highs, zeros


@allocation_free
def fill_table(
    graph: FactorGraph, factor: int, edges: np.ndarray, state: np.ndarray, table: np.ndarray
) -> None:
    """Fill `table` with a factor's values as the variables on some of its edges vary.

    The rest of its scope is read from `state`, where the varying variables are left as NONE.
    """
    sizes, bounds, scopes, strides, starts, roots, _, nodes, values = graph
    root, cell = roots[factor], starts[factor]
    for edge in edges:
        state[scopes[edge]] = 0
    for edge in range(bounds[factor], bounds[factor + 1]):
        cell += strides[edge] * state[scopes[edge]]
    # The last variable is a loop of its own, which for a table is a plain copy.
    varying = scopes[edges[-1]] if len(edges) else NONE
    run, stride = (sizes[varying], strides[edges[-1]]) if len(edges) else (1, 0)
    for first in range(0, len(table), run):
        if root == NONE:
            for code in range(run):
                table[unsigned(first + code)] = values[unsigned(cell + code * stride)]
        else:
            fork = fork_of(nodes, root, state, varying)
            for code in range(run):
                if varying != NONE:
                    state[varying] = code
                table[unsigned(first + code)] = values[unsigned(leaf(nodes, fork, state))]
        for axis in range(len(edges) - 2, -1, -1):
            variable = scopes[edges[axis]]
            state[variable] += 1
            cell += strides[edges[axis]]
            if state[variable] < sizes[variable]:
                break
            state[variable] = 0
            cell -= strides[edges[axis]] * sizes[variable]
    for edge in edges:
        state[scopes[edge]] = NONE
