"""Blocking: letting variables that are tied to their neighbours move together.

A chain that changes one variable at a time cannot cross a deterministic table, and seldom crosses
a nearly deterministic one. So tied variables are summed out, once for a query. A sweep resamples
each remaining variable with those summed out, and then draws them afresh in reverse order. In
effect every update moves one variable and the whole tied block, for the price of a single site.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals
from ppl_nbe_baselines.inference.elimination.buckets import affordable_order
from ppl_nbe_baselines.inference.elimination.ordering import KEEP, MAY_GO, MUST_GO
from ppl_nbe_baselines.inference.elimination.passes import eliminate
from ppl_nbe_baselines.inference.graph import LOG_TINY, NONE, FactorGraph, extremes

TIE = math.log(50)
"""A variable is tied if its neighbours may be able to change its odds more than 50-fold."""

_WALL = math.log(1e9)
"""A table whose values span more than this is as hard for a chain to cross as one with a zero."""

_NOTHING = np.empty(0, np.int64)


class Blocking(NamedTuple):
    """How each variable is resampled, and what that leaves in doubt.

    Attributes:
        graph: The conditioned graph, with the messages of the block as further factors.
        log_values: Its values as logarithms, if plain products might underflow; else empty.
        readers: (factors,) the one variable that is drawn from each factor. NONE marks the
            factors of the *walkers*: the variables outside the block, which form a Markov chain.
        block: The variables that are drawn afresh in each sweep, in the order of their drawing.
        constraints: (factors,) the number of zeros in each factor of the walkers.
        sways: (variables,) a bound on how far other walkers can move a walker's log odds;
            infinite if a zero or a near-zero joins it to them.
    """

    graph: FactorGraph
    log_values: np.ndarray
    readers: np.ndarray
    block: np.ndarray
    constraints: np.ndarray
    sways: np.ndarray


def form_block(graph: FactorGraph, block_cells: int) -> Blocking:
    """Block what can be summed out with tables of `block_cells` in all; nothing if that is 0."""
    readers, block, log_values = np.full(len(graph.roots), NONE), _NOTHING, np.empty(0)
    if block_cells:
        roles, bounds, scopes, block = _roles(graph, readers)
        if MUST_GO in roles.tolist():
            order = affordable_order(graph, bounds, scopes, roles, block_cells)
            graph, buckets, _, in_logs = eliminate(graph, order, readers).require_possible()
            summed = np.concatenate([order.variables, [NONE]])[buckets.steps]
            np.maximum(summed[: len(readers)], readers, out=summed[: len(readers)])
            readers, block = summed, np.concatenate([order.variables[::-1], block])
            if in_logs:
                log_values = graph.values
                plain = np.exp(np.maximum(log_values, LOG_TINY)) * (log_values > -np.inf)
                graph = graph._replace(values=plain)
    constraints, sways, may_underflow = _couplings(graph, readers)
    if may_underflow and not len(log_values):
        with np.errstate(divide="ignore"):
            log_values = np.log(graph.values)
    return Blocking(graph, log_values, readers, block, constraints, sways)


@kernel
def _couplings(graph: FactorGraph, readers: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Over the factors with no reader: their zeros, the sways, and whether a product is tiny."""
    bounds, scopes = graph.bounds, graph.scopes
    lows, highs, zeros = extremes(graph.starts, graph.values)
    sways, floors = reals(len(graph.sizes), 0.0), reals(len(graph.sizes), 0.0)
    may_underflow = False
    for factor in range(len(readers)):
        if readers[factor] != NONE:
            zeros[factor] = 0
            continue
        floor = math.log(lows[factor])
        sway = math.log(highs[factor]) - floor
        if zeros[factor] or sway > _WALL:
            sway = math.inf
        for variable in scopes[bounds[factor] : bounds[factor + 1]]:
            floors[variable] += floor
            may_underflow |= floors[variable] < LOG_TINY
            if bounds[factor + 1] - bounds[factor] > 1:
                sways[variable] += sway
    return zeros, sways, may_underflow


@kernel
def _roles(
    graph: FactorGraph, readers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Which variables must be summed out, and the `bounds` and `scopes` to do it over.

    A variable with no evidence at or below it sums out to one, at no cost. Those are returned
    last, parents first, and each is entered in `readers` for its own conditional.
    """
    sizes, bounds, scopes, _, _, _, heads, _, _ = graph
    own, others = integers(len(sizes), UNSET), integers(len(sizes), ZERO)
    for factor in range(len(heads)):
        for variable in scopes[bounds[factor] : bounds[factor + 1]]:
            if variable == heads[factor]:
                own[variable] = factor
            else:
                others[variable] += 1
    roles, barren, first = integers(len(sizes), ZERO), integers(len(sizes), ZERO), len(sizes)
    for variable in range(len(sizes) - 1, -1, -1):
        factor, roles[variable] = own[variable], MAY_GO
        if factor != NONE and not others[variable]:
            first -= 1
            barren[first], readers[factor], roles[variable] = variable, variable, KEEP
            for parent in scopes[bounds[factor] : bounds[factor + 1]]:
                others[parent] -= 1

    _, sways, _ = _couplings(graph, readers)
    for variable in range(len(sizes)):
        if sways[variable] > TIE:
            roles[variable] = MUST_GO
    new_bounds, new_scopes, end = integers(len(bounds), ZERO), integers(len(scopes), ZERO), 0
    for factor in range(len(heads)):
        for edge in range(bounds[factor], bounds[factor + 1] if readers[factor] == NONE else 0):
            new_scopes[end] = scopes[edge]
            end += 1
        new_bounds[factor + 1] = end
    return roles, new_bounds, new_scopes[:end], barren[first:]
