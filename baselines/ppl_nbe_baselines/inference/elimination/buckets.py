"""Sorting the factors of a graph into the steps of an elimination."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, unsigned
from ppl_nbe_baselines.inference.elimination.ordering import Order, best_order
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, first_slots, tabulate


class Buckets(NamedTuple):
    """The factors that each step multiplies. Its message is one of the graph's last factors.

    Attributes:
        variables: (steps,) the variable summed out; NONE for a step that only multiplies.
        steps: (factors,) the step that takes each factor; the number of steps if none does.
        firsts: (steps + 2,) where each step's part of `inputs` begins.
        inputs: The factors, by step.
    """

    variables: np.ndarray
    steps: np.ndarray
    firsts: np.ndarray
    inputs: np.ndarray


def expanded_cells(graph: FactorGraph, variables: np.ndarray) -> float:
    """The cells of the tables that trees must become if these variables are summed out."""
    summed = np.zeros(len(graph.sizes), bool)
    summed[variables] = True
    taken = np.logical_or.reduceat(summed[graph.scopes], graph.bounds[:-1]) & (graph.roots != NONE)
    log_cells = np.add.reduceat(np.log(graph.sizes)[graph.scopes], graph.bounds[:-1])
    return float(np.exp(np.minimum(log_cells[taken], 600)).sum())


def affordable_order(
    graph: FactorGraph, bounds: np.ndarray, scopes: np.ndarray, roles: np.ndarray, cells: float
) -> Order:
    """As much of an elimination as keeps both its products and its expanded trees within `cells`.

    `bounds` and `scopes` are the graph's own, less any factors that take no part.
    """
    limit = float(cells)
    while True:
        order = best_order(graph.sizes, bounds, scopes, roles, limit)
        if not len(graph.nodes):
            return order
        taking_part = graph._replace(roots=np.where(np.diff(bounds), graph.roots, NONE))
        if expanded_cells(taking_part, order.variables) <= cells:
            return order
        limit /= 4


@kernel
def add_messages(
    graph: FactorGraph,
    variables: np.ndarray,
    separator_bounds: np.ndarray,
    separators: np.ndarray,
    apart: np.ndarray,
) -> tuple[FactorGraph, Buckets]:
    """Make room for the messages, sort factors into buckets, and turn trees there into tables.

    A last step with the variable NONE takes every factor that is left.
    """
    sizes, bounds, scopes, _, starts, roots, heads, nodes, values = graph
    given, step_count = len(roots), len(variables)
    total, edge_count = given + step_count, len(scopes) + len(separators)
    step_of = integers(len(sizes), step_count)
    if step_count and variables[-1] == NONE:
        step_of = integers(len(sizes), step_count - 1)
    for step in range(step_count):
        if variables[step] != NONE:
            step_of[variables[step]] = step

    new_bounds, new_starts = integers(total + 1, ZERO), integers(total + 1, ZERO)
    new_scopes, new_strides = integers(edge_count, ZERO), integers(edge_count, ZERO)
    new_roots, new_heads = integers(total, UNSET), integers(total, UNSET)
    steps, counts = integers(total, step_count), integers(step_count + 1, ZERO)
    for factor in range(total):
        first = new_bounds[factor]
        if factor < given:
            scope = scopes[bounds[factor] : bounds[factor + 1]]
            new_heads[factor] = heads[factor]
            takes_part = not len(apart) or apart[factor] == NONE
        else:
            step = factor - given
            scope = separators[separator_bounds[step] : separator_bounds[step + 1]]
            takes_part = variables[step] != NONE
        if takes_part:
            for variable in scope:
                steps[factor] = min(steps[factor], step_of[variable])
        counts[steps[factor]] += 1
        stays_tree = factor < given and roots[factor] != NONE and steps[factor] == step_count
        cells = 0 if stays_tree else 1
        for axis in range(len(scope) - 1, -1, -1):
            new_scopes[first + axis], new_strides[first + axis] = scope[axis], cells
            cells *= sizes[scope[axis]]
        if stays_tree:
            new_roots[factor], cells = roots[factor], starts[factor + 1] - starts[factor]
        new_bounds[factor + 1] = first + len(scope)
        new_starts[factor + 1] = new_starts[factor] + cells

    new_values, new_nodes = np.empty(new_starts[total], np.float64), integers(len(nodes), ZERO)
    state, edges = integers(len(sizes), UNSET), integers(len(sizes), ZERO)
    for factor in range(given):
        start, shift = new_starts[factor], new_starts[factor] - starts[factor]
        if roots[factor] != new_roots[factor]:
            arity = bounds[factor + 1] - bounds[factor]
            for axis in range(arity):
                edges[axis] = bounds[factor] + axis
            table = new_values[start : new_starts[factor + 1]]
            tabulate(graph, factor, edges[:arity], state, table)
            continue
        for cell in range(starts[factor], starts[factor + 1]):
            new_values[unsigned(cell + shift)] = values[unsigned(cell)]
        node = last = roots[factor]
        while NONE < node <= last:
            new_nodes[node] = nodes[node]
            for place in range(node + 1, node + 1 + sizes[nodes[node]]):
                new_nodes[place] = nodes[place] - (shift if nodes[place] < 0 else 0)
                last = max(last, nodes[place])
            node += 1 + sizes[nodes[node]]

    firsts, inputs = first_slots(counts), integers(total, ZERO)
    for factor in range(total):
        inputs[firsts[steps[factor] + 1] - counts[steps[factor]]] = factor
        counts[steps[factor]] -= 1
    extended = FactorGraph(
        sizes, new_bounds, new_scopes, new_strides, new_starts, new_roots, new_heads, new_nodes,
        new_values,
    )  # fmt: skip
    return extended, Buckets(variables, steps, firsts, inputs)
