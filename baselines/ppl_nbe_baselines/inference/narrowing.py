"""Ruling out some of a graph's states, which leaves smaller tables."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_EXPANDED_TREE_CELLS
from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers
from ppl_nbe_baselines.inference.elimination.buckets import expanded_cells
from ppl_nbe_baselines.inference.feasibility import consistent_slots
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, cell_of, first_slots


class Narrowed(NamedTuple):
    """A graph of tables over the same variables as a wider one, with fewer of their states.

    Attributes:
        graph: A variable that is left with one state is in no factor.
        slots: For each of its slots, the wider graph's.
        codes: For each of its slots, the state of its variable in the wider graph.
        log_constant: The log of the product of the factors that are left with no variable.
    """

    graph: FactorGraph
    slots: np.ndarray
    codes: np.ndarray
    log_constant: float

    def widened(self, states: np.ndarray) -> np.ndarray:
        """(..., variables) states of this graph as states of the wider one."""
        return self.codes[first_slots(self.graph.sizes)[:-1] + states]

    def within(self, wider: "Narrowed") -> "Narrowed":
        """This narrowing of `wider.graph`, as one of the graph which that came from."""
        log_constant = self.log_constant + wider.log_constant
        return Narrowed(self.graph, wider.slots[self.slots], wider.codes[self.slots], log_constant)


def tree_cells(graph: FactorGraph) -> float:
    """The cells that the graph's trees take as tables; `Declined` if that is past the limit."""
    cells = expanded_cells(graph, np.arange(len(graph.sizes))) if len(graph.nodes) else 0
    if cells > MAX_EXPANDED_TREE_CELLS:
        raise Declined(
            f"this method would expand the query's trees to {cells:.3g} cells, "
            f"and the limit is {MAX_EXPANDED_TREE_CELLS:,}; use Auto, Gibbs or LoopyBP"
        )
    return cells


def as_tables(graph: FactorGraph) -> FactorGraph:
    """The same product with no trees."""
    if not len(graph.nodes):
        return graph
    tree_cells(graph)
    everything = np.ones(graph.sizes.sum(), bool), np.ones(len(graph.scopes), bool)
    return _narrow(graph, *everything, False).graph


def held(graph: FactorGraph, state: np.ndarray) -> Narrowed:
    """The graph with some variables held at their entry in `state`. The rest have NONE there."""
    wanted = np.repeat(state, graph.sizes)
    codes = np.arange(len(wanted)) - np.repeat(first_slots(graph.sizes)[:-1], graph.sizes)
    allowed = (wanted == NONE) | (wanted == codes)
    return _narrow(graph, allowed, np.ones(len(graph.scopes), bool), True)


def simplified(graph: FactorGraph, spared: np.ndarray) -> Narrowed:
    """The graph without the states that its zeros rule out, or the edges that make no difference.

    The variables in `spared` keep all their states.
    """
    tree_cells(graph)
    allowed, is_spared = consistent_slots(graph), np.zeros(len(graph.sizes), bool)
    is_spared[spared] = True
    allowed |= np.repeat(is_spared, graph.sizes)
    first = _narrow(graph, allowed, np.ones(len(graph.scopes), bool), True)
    every_slot = np.ones(len(first.slots), bool)
    second = _narrow(first.graph, every_slot, _edges_that_matter(first.graph), True).within(first)
    if second.log_constant == -math.inf:
        raise ImpossibleEvidence
    return second


@kernel
def _narrow(graph: FactorGraph, allowed: np.ndarray, read: np.ndarray, drop: bool) -> Narrowed:
    """Keep the slots that are `allowed` and the edges that are `read`.

    With `drop`, the edges of variables that have one state left go too.
    """
    sizes, bounds, scopes, _, _, roots, _, _, values = graph
    offsets, new_sizes = first_slots(sizes), integers(len(sizes), ZERO)
    slots, codes, count = integers(len(allowed), ZERO), integers(len(allowed), ZERO), 0
    state = integers(len(sizes), ZERO)
    for variable in range(len(sizes)):
        for code in range(sizes[variable]):
            if allowed[offsets[variable] + code]:
                slots[count], codes[count] = offsets[variable] + code, code
                new_sizes[variable] += 1
                count += 1
        state[variable] = codes[count - new_sizes[variable]]

    new_bounds, new_starts = integers(len(bounds), ZERO), integers(len(bounds), ZERO)
    new_scopes, new_strides = integers(len(scopes), ZERO), integers(len(scopes), ZERO)
    sources, made, log_constant = integers(len(roots), ZERO), 0, 0.0
    for factor in range(len(roots)):
        last, cells = new_bounds[made], 1
        for edge in range(bounds[factor], bounds[factor + 1]):
            if read[edge] and (new_sizes[scopes[edge]] > 1 or not drop):
                new_scopes[last] = scopes[edge]
                last += 1
        for edge in range(last - 1, new_bounds[made] - 1, -1):
            new_strides[edge] = cells
            cells *= new_sizes[new_scopes[edge]]
        if last == new_bounds[made]:
            log_constant += math.log(values[cell_of(graph, factor, state)])
        else:
            sources[made], made = factor, made + 1
            new_bounds[made], new_starts[made] = last, new_starts[made - 1] + cells

    firsts, new_values = first_slots(new_sizes), np.empty(new_starts[made], np.float64)
    for factor in range(made):
        for cell in range(new_starts[factor + 1] - new_starts[factor]):
            for edge in range(new_bounds[factor], new_bounds[factor + 1]):
                variable = new_scopes[edge]
                place = cell // new_strides[edge] % new_sizes[variable]
                state[variable] = codes[firsts[variable] + place]
            new_values[new_starts[factor] + cell] = values[cell_of(graph, sources[factor], state)]
    edges, none = new_bounds[made], integers(made, UNSET)
    narrowed = FactorGraph(
        new_sizes, new_bounds[: made + 1], new_scopes[:edges], new_strides[:edges],
        new_starts[: made + 1], none, none, none[:0], new_values,
    )  # fmt: skip
    return Narrowed(narrowed, slots[:count], codes[:count], log_constant)


@kernel
def _edges_that_matter(graph: FactorGraph) -> np.ndarray:
    """(edges,) whether a table's value ever changes with the variable."""
    sizes, bounds, scopes, strides, starts, _, _, _, values = graph
    matters = np.zeros(len(scopes), np.bool_)
    for factor in range(len(bounds) - 1):
        for edge in range(bounds[factor], bounds[factor + 1]):
            for cell in range(starts[factor], starts[factor + 1]):
                code = (cell - starts[factor]) // strides[edge] % sizes[scopes[edge]]
                if values[cell] != values[cell - code * strides[edge]]:
                    matters[edge] = True
                    break
    return matters
