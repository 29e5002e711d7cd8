"""Sorting the factors of a graph into the steps of an elimination."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals, unsigned
from ppl_nbe_baselines.inference.elimination.ordering import Order, best_order
from ppl_nbe_baselines.inference.graph import (
    NONE,
    NOTHING,
    FactorGraph,
    fill_table,
    first_slots,
    set_strides,
    tree_end,
)

SUM, MAX = 1.0, 0.0

_KERNEL_CELLS = 2**19
"""A larger array is made by NumPy, which asks for huge pages and so saves most page faults."""


class Buckets(NamedTuple):
    """The factors that each step multiplies. Its message is one of the graph's last factors.

    Attributes:
        variables: (steps,) the variable summed out; NONE for a step that only multiplies.
        powers: (steps,) a step's message is (Σ product^(1 / power))^power. That is the sum for a
            power of `SUM`, and the maximum for `MAX`. Mini-buckets use the powers between.
        steps: (factors,) the step that takes each factor; the number of steps if none does.
        firsts: (steps + 2,) where each step's part of `inputs` begins.
        inputs: The factors, by step.
    """

    variables: np.ndarray
    powers: np.ndarray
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


def fill_buckets(
    graph: FactorGraph, order: Order, apart: np.ndarray = NOTHING, steps: np.ndarray = NOTHING
) -> tuple[FactorGraph, Buckets]:
    """Make room for the messages, and turn the trees that some step takes into tables.

    The factors go to their `steps` if those are given, and else to their `first_steps`. Every step
    sums, until its entry in the buckets' `powers` is changed.
    """
    extended, buckets = _extend(graph, order, apart, steps)
    if (cells := extended.starts[-1]) > _KERNEL_CELLS:
        extended = extended._replace(values=np.empty(cells))
        _copy_factors(graph, extended)
    return extended, buckets


@kernel
def first_steps(graph: FactorGraph, order: Order, apart: np.ndarray) -> np.ndarray:
    """`Buckets.steps`, with each factor and message in the bucket of its first variable to go.

    A factor whose entry in `apart`, if there is one, is not NONE goes into none. A last step with
    the variable NONE takes every factor that is left.
    """
    variables, given, step_count = order.variables, len(graph.roots), len(order.variables)
    takes_all = step_count > 0 and variables[-1] == NONE
    step_of = integers(len(graph.sizes), step_count - takes_all)
    for step in range(step_count - takes_all):
        step_of[variables[step]] = step
    steps, (bounds, scopes) = integers(given + step_count, step_count), _all_scopes(graph, order)
    for factor in range(given + step_count - takes_all):
        if factor >= len(apart) or apart[factor] == NONE:
            for edge in range(bounds[factor], bounds[factor + 1]):
                steps[factor] = min(steps[factor], step_of[scopes[edge]])
    return steps


@kernel
def _extend(
    graph: FactorGraph, order: Order, apart: np.ndarray, steps: np.ndarray
) -> tuple[FactorGraph, Buckets]:
    """`fill_buckets`, but with no values if there would be more than `_KERNEL_CELLS`."""
    steps = steps if len(steps) else first_steps(graph, order, apart)
    given, total, step_count = len(graph.roots), len(steps), len(order.variables)
    bounds, scopes = _all_scopes(graph, order)
    new = FactorGraph(
        graph.sizes, bounds, scopes, integers(len(scopes), ZERO), integers(total + 1, ZERO),
        integers(total, UNSET), integers(total, UNSET), integers(len(graph.nodes), ZERO),
        graph.values[:0],
    )  # fmt: skip
    counts = integers(step_count + 1, ZERO)
    for factor in range(total):
        counts[steps[factor]] += 1
        new.heads[factor] = graph.heads[factor] if factor < given else NONE
        if factor < given and graph.roots[factor] != NONE and steps[factor] == step_count:
            new.roots[factor] = graph.roots[factor]
            cells = graph.starts[factor + 1] - graph.starts[factor]
        else:
            cells = set_strides(new, bounds[factor], bounds[factor + 1])
        new.starts[factor + 1] = new.starts[factor] + cells
    if new.starts[total] <= _KERNEL_CELLS:
        new = FactorGraph(*new[:8], np.empty(new.starts[total], np.float64))
        _copy_factors(graph, new)

    firsts, inputs = first_slots(counts), integers(total, ZERO)
    for factor in range(total):
        inputs[firsts[steps[factor] + 1] - counts[steps[factor]]] = factor
        counts[steps[factor]] -= 1
    return new, Buckets(order.variables, reals(step_count, SUM), steps, firsts, inputs)


@kernel
def _all_scopes(graph: FactorGraph, order: Order) -> tuple[np.ndarray, np.ndarray]:
    """`bounds` and `scopes` for the graph's factors, followed by the steps' messages."""
    given, edges = len(graph.roots), len(graph.scopes)
    bounds = np.empty(given + len(order.bounds), np.int64)
    scopes = np.empty(edges + len(order.separators), np.int64)
    for factor in range(len(bounds)):
        bounds[factor] = (
            graph.bounds[factor] if factor < given else edges + order.bounds[factor - given]
        )
    for edge in range(len(scopes)):
        scopes[edge] = graph.scopes[edge] if edge < edges else order.separators[edge - edges]
    return bounds, scopes


@kernel
def _copy_factors(graph: FactorGraph, extended: FactorGraph) -> None:
    """Fill in the values and the tests of the factors that the two graphs share."""
    sizes, bounds, _, _, starts, roots, _, nodes, values = graph
    state, edges = integers(len(sizes), UNSET), integers(len(sizes), ZERO)
    for factor in range(len(roots)):
        start, shift = extended.starts[factor], extended.starts[factor] - starts[factor]
        if roots[factor] != extended.roots[factor]:
            arity = bounds[factor + 1] - bounds[factor]
            for axis in range(arity):
                edges[axis] = bounds[factor] + axis
            table = extended.values[start : extended.starts[factor + 1]]
            fill_table(graph, factor, edges[:arity], state, table)
            continue
        for cell in range(starts[factor], starts[factor + 1]):
            extended.values[unsigned(cell + shift)] = values[unsigned(cell)]
        for place in range(roots[factor], tree_end(sizes, nodes, roots[factor])):
            extended.nodes[place] = nodes[place] - (shift if nodes[place] < 0 else 0)
