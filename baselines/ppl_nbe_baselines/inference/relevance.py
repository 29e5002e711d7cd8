"""Which variables and factors can affect the answer to a query."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import allocation_free, folded, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph

BARREN, SEPARATED, RELEVANT = 0, 1, 2
"""What a variable or a factor is to a query.

Barren: it has no target and no evidence at or below it, so it sums to one. Separated: the evidence
cuts it off from the targets, so it can only rule the evidence out. Relevant: the rest.
"""


class Topology(NamedTuple):
    """What is worked out once for a whole network.

    Attributes:
        order: (variables,) parents before children.
        firsts, factors: The factors around each variable, as from `incidence`.
        zeros: (factors,) the number of zeros in each.
        owners, codes: (slots,) the variable and the state that each slot stands for.
    """

    order: np.ndarray
    firsts: np.ndarray
    factors: np.ndarray
    zeros: np.ndarray
    owners: np.ndarray
    codes: np.ndarray


class Relevance(NamedTuple):
    """A network's parts, sorted for one query.

    Attributes:
        state: (variables,) the observed states; NONE elsewhere.
        variables: (variables,) BARREN, SEPARATED or RELEVANT; observed ones count as barren.
        factors: (factors,) likewise; a separated factor with no zero counts as barren.
        live: (edges,) for factors that are not barren: 1 if the variable is free and, under the
            evidence, still read.
    """

    state: np.ndarray
    variables: np.ndarray
    factors: np.ndarray
    live: np.ndarray


@kernel
def sort_parts(
    graph: FactorGraph,
    topology: Topology,
    slots: np.ndarray,
    weighted: np.ndarray,
    targets: np.ndarray,
    whole: bool,
) -> tuple[Relevance, bool]:
    """Sort a network's parts for some targets, given observed slots and weighted variables.

    With `whole`, what the evidence separates counts as relevant too. Also says whether any factor
    is separated.
    """
    sizes, _, scopes, _, _, roots, heads, nodes, _ = graph
    state, variables = integers(len(sizes), UNSET), integers(len(sizes), ZERO)
    for slot in slots:
        state[topology.owners[slot]] = topology.codes[slot]
        variables[topology.owners[slot]] = SEPARATED
    for variable in weighted:
        variables[variable] = SEPARATED
    for variable in targets:
        variables[variable] = RELEVANT
    _mark_ancestors(heads, topology, variables)

    factors, live = integers(len(roots), ZERO), np.empty(len(scopes), np.int64)
    relevance = Relevance(state, variables, factors, live)
    read_by, stack = integers(len(sizes), UNSET), np.empty(len(nodes), np.int64)
    if whole:
        for variable in range(len(sizes)):
            variables[variable] = RELEVANT if variables[variable] else BARREN
    else:
        _spread(graph, topology, relevance, targets, read_by, stack)
    separated = False
    for factor in range(len(roots)):
        barren = heads[factor] != NONE and variables[heads[factor]] == BARREN
        if (whole or topology.zeros[factor]) and not (factors[factor] or barren):
            factors[factor], separated = RELEVANT if whole else SEPARATED, not whole
            _mark_live(graph, factor, relevance, read_by, stack)
    for slot in slots:
        variables[topology.owners[slot]] = BARREN
    return relevance, separated


@folded
def _mark_ancestors(heads: np.ndarray, topology: Topology, variables: np.ndarray) -> None:
    """Mark as separated each barren variable that is in a factor which does not sum to one."""
    order, firsts, around = topology.order, topology.firsts, topology.factors
    for rank in range(len(order) - 1, -1, -1):
        variable = order[rank]
        for place in range(firsts[variable], firsts[variable + 1]):
            if variables[variable] != BARREN:
                break
            head = heads[around[place]]
            if head == NONE or variables[head] != BARREN:
                variables[variable] = SEPARATED


@kernel
def _spread(
    graph: FactorGraph,
    topology: Topology,
    relevance: Relevance,
    targets: np.ndarray,
    read_by: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Mark as relevant all that can be reached from the targets through free variables."""
    bounds, scopes, roots, heads = graph.bounds, graph.scopes, graph.roots, graph.heads
    _, variables, factors, live = relevance
    queue, reached, done = np.empty(len(variables), np.int64), len(targets), 0
    for place in range(reached):
        queue[place] = targets[place]
    while done < reached:
        variable = queue[done]
        done += 1
        for place in range(topology.firsts[variable], topology.firsts[variable + 1]):
            factor = topology.factors[place]
            if factors[factor] or (heads[factor] != NONE and variables[heads[factor]] == BARREN):
                continue
            _mark_live(graph, factor, relevance, read_by, stack)
            if roots[factor] != NONE and read_by[variable] != factor:
                continue
            factors[factor] = RELEVANT
            for edge in range(bounds[factor], bounds[factor + 1]):
                if live[edge] and variables[scopes[edge]] != RELEVANT:
                    variables[scopes[edge]], queue[reached] = RELEVANT, scopes[edge]
                    reached += 1


@folded
def _mark_live(
    graph: FactorGraph, factor: int, relevance: Relevance, read_by: np.ndarray, stack: np.ndarray
) -> None:
    """Fill in `live` for one factor's edges."""
    root, state = graph.roots[factor], relevance.state
    if root != NONE:
        _mark_tested(graph.sizes, graph.nodes, root, state, read_by, factor, stack)
    for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
        variable = graph.scopes[edge]
        read = root == NONE or read_by[variable] == factor
        relevance.live[edge] = read and state[variable] == NONE


@allocation_free
def _mark_tested(
    sizes: np.ndarray,
    nodes: np.ndarray,
    root: int,
    state: np.ndarray,
    marks: np.ndarray,
    mark: int,
    stack: np.ndarray,
) -> None:
    """Mark the free variables that a tree tests on the paths that the evidence leaves open."""
    stack[0], height = root, 1
    while height:
        height -= 1
        node = skip_observed(nodes, stack[height], state)
        if node >= 0:
            marks[nodes[node]] = mark
            for code in range(sizes[nodes[node]]):
                if nodes[node + 1 + code] >= 0 and first_twin(nodes, node, code) == code:
                    stack[height] = nodes[node + 1 + code]
                    height += 1


@folded
def skip_observed(nodes: np.ndarray, node: int, state: np.ndarray) -> int:
    """Follow the evidence down a tree, to a leaf or to a test of a free variable."""
    while node >= 0 and state[nodes[node]] != NONE:
        node = nodes[node + 1 + state[nodes[node]]]
    return node


@folded
def first_twin(nodes: np.ndarray, node: int, code: int) -> int:
    """The first state that takes the same branch of a test as `code` does."""
    twin = 0
    while nodes[node + 1 + twin] != nodes[node + 1 + code]:
        twin += 1
    return twin
