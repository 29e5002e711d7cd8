"""Ruling out some of a graph's states, which leaves smaller tables."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_EXPANDED_TREE_CELLS
from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe_baselines.inference.compiling import ZERO, integers, unsigned
from ppl_nbe_baselines.inference.elimination.buckets import expanded_cells
from ppl_nbe_baselines.inference.feasibility import consistent_slots
from ppl_nbe_baselines.inference.graph import (
    NONE,
    FactorGraph,
    blank_graph,
    cell_of,
    first_slots,
    fork_of,
    leaf,
    next_configuration,
    set_strides,
    trimmed,
)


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
    return _narrow(graph, np.ones(graph.sizes.sum(), bool), drop=False).graph


def held(graph: FactorGraph, state: np.ndarray) -> Narrowed:
    """The graph with some variables held at their entry in `state`. The rest have NONE there."""
    return _narrow(graph, _slots_left(graph.sizes, state))


def held_outline(graph: FactorGraph, state: np.ndarray) -> FactorGraph:
    """The graph of `held` with no values, which is enough to plan on and far quicker to make."""
    return _outline(graph, _slots_left(graph.sizes, state), _all_edges(graph), True)[0].graph


def simplified(graph: FactorGraph, spared: np.ndarray) -> Narrowed:
    """The graph without the states that its zeros rule out, or the edges that make no difference.

    The variables in `spared` keep all their states.
    """
    tree_cells(graph)
    is_spared = np.zeros(len(graph.sizes), bool)
    is_spared[spared] = True
    simpler = _narrow(graph, consistent_slots(graph) | np.repeat(is_spared, graph.sizes))
    if not (read := _edges_that_matter(simpler.graph)).all():
        simpler = _narrow(simpler.graph, np.ones(len(simpler.slots), bool), read).within(simpler)
    if simpler.log_constant == -math.inf:
        raise ImpossibleEvidence
    return simpler


def _slots_left(sizes: np.ndarray, state: np.ndarray) -> np.ndarray:
    wanted = np.repeat(state, sizes)
    codes = np.arange(len(wanted)) - np.repeat(first_slots(sizes)[:-1], sizes)
    return (wanted == NONE) | (wanted == codes)


def _all_edges(graph: FactorGraph) -> np.ndarray:
    return np.ones(len(graph.scopes), bool)


def _narrow(
    graph: FactorGraph, allowed: np.ndarray, read: np.ndarray | None = None, drop: bool = True
) -> Narrowed:
    """Keep the slots that are `allowed` and the edges that are `read`, by default all.

    With `drop`, the edges of variables that have one state left go too.
    """
    outline, sources = _outline(graph, allowed, _all_edges(graph) if read is None else read, drop)
    new = outline.graph._replace(values=np.empty(outline.graph.starts[-1]))
    _fill_tables(graph, sources, outline.codes, new)
    return outline._replace(graph=new)


@kernel
def _outline(
    graph: FactorGraph, allowed: np.ndarray, read: np.ndarray, drop: bool
) -> tuple[Narrowed, np.ndarray]:
    """All of `_narrow` but the values, and the factor that each new one comes from."""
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

    new = blank_graph(new_sizes, len(roots), len(scopes), ZERO, ZERO)
    sources, made, log_constant = integers(len(roots), ZERO), ZERO, 0.0
    for factor in range(len(roots)):
        first = last = new.bounds[made]
        for edge in range(bounds[factor], bounds[factor + 1]):
            if read[edge] and (new_sizes[scopes[edge]] > 1 or not drop):
                new.scopes[last] = scopes[edge]
                last += 1
        if last == first:
            log_constant += math.log(values[cell_of(graph, factor, state)])
            continue
        sources[made], new.bounds[made + 1] = factor, last
        new.starts[made + 1] = new.starts[made] + set_strides(new, first, last)
        made += 1
    return Narrowed(trimmed(new, made, ZERO), slots[:count], codes[:count], log_constant), sources


@kernel
def _fill_tables(
    graph: FactorGraph, sources: np.ndarray, codes: np.ndarray, new: FactorGraph
) -> None:
    """Fill in each new table from its source, a run of its last variable at a time."""
    firsts, count = first_slots(new.sizes), len(new.sizes)
    state, new_state = integers(count, ZERO), integers(count, ZERO)
    for variable in range(count):
        state[variable] = codes[firsts[variable]]
    for factor in range(len(new.roots)):
        scope = new.scopes[new.bounds[factor] : new.bounds[factor + 1]]
        others, last = scope[:-1], scope[-1]
        own = codes[firsts[last] : firsts[last + 1]]
        for start in range(new.starts[factor], new.starts[factor + 1], len(own)):
            for variable in others:
                state[unsigned(variable)] = codes[unsigned(firsts[variable] + new_state[variable])]
            _fill_run(graph, sources[factor], state, last, own, new.values[start:])
            next_configuration(new.sizes, others, new_state)


@folded
def _fill_run(
    graph: FactorGraph,
    factor: int,
    state: np.ndarray,
    variable: int,
    codes: np.ndarray,
    run: np.ndarray,
) -> None:
    """A factor's values at a state, as one variable takes each of some codes."""
    if graph.roots[factor] == NONE:
        state[variable] = 1
        second, state[variable] = cell_of(graph, factor, state), 0
        first = cell_of(graph, factor, state)
        for index, code in enumerate(codes):
            run[index] = graph.values[unsigned(first + code * (second - first))]
    else:
        fork = fork_of(graph.nodes, graph.roots[factor], state, variable)
        for index, code in enumerate(codes):
            state[variable] = code
            run[index] = graph.values[unsigned(leaf(graph.nodes, fork, state))]
    state[variable] = codes[0]


@kernel
def _edges_that_matter(graph: FactorGraph) -> np.ndarray:
    """(edges,) whether a table's value ever changes with the variable."""
    matters = np.empty(len(graph.scopes), np.bool_)
    for factor in range(len(graph.roots)):
        table = graph.values[graph.starts[factor] : graph.starts[factor + 1]]
        for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
            matters[edge] = _varies(table, graph.strides[edge], graph.sizes[graph.scopes[edge]])
    return matters


@folded
def _varies(table: np.ndarray, stride: int, size: int) -> bool:
    """Whether two neighbours along an axis ever differ."""
    for block in range(0, len(table), stride * size):
        for cell in range(block + stride, block + stride * size):
            if table[unsigned(cell)] != table[unsigned(cell - stride)]:
                return True
    return False
