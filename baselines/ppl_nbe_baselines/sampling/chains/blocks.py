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
from ppl_nbe_baselines.inference.graph import (
    LOG_TINY,
    NO_VALUES,
    NONE,
    NOTHING,
    FactorGraph,
    extremes,
    logarithms,
)

TIE = math.log(50)
"""A variable is tied if its neighbours may be able to change its odds more than 50-fold."""

_WALL = math.log(1e9)
"""A table whose values span more than this is as hard for a chain to cross as one with a zero."""


class Blocking(NamedTuple):
    """How each variable is resampled, and what that leaves in doubt.

    Attributes:
        graph: The conditioned graph, with the messages of the block as further factors.
        log_values: Its values as logarithms, if plain products might underflow; else empty.
        drawn_by: (factors,) the one variable that is drawn from each factor. NONE marks the
            factors of the *sites*: the variables outside the block, which form a Markov chain.
        block: The variables that are drawn afresh in each sweep, in the order of their drawing.
        constraints: (factors,) the number of zeros in each factor of the sites.
        couplings: (variables,) a bound on how far other sites can move a site's log odds;
            infinite if a zero or a near-zero joins it to them.
        strongest: The greatest of those.
        log_constant: The log of what the messages were divided by.
    """

    graph: FactorGraph
    log_values: np.ndarray
    drawn_by: np.ndarray
    block: np.ndarray
    constraints: np.ndarray
    couplings: np.ndarray
    strongest: float
    log_constant: float


def form_block(graph: FactorGraph, block_cells: int) -> Blocking:
    """Block what can be summed out with tables of `block_cells` in all; nothing if that is 0."""
    drawn_by, block, log_values = np.full(len(graph.roots), NONE), NOTHING, NO_VALUES
    log_constant = 0.0
    if block_cells:
        roles, bounds, scopes, block = _roles(graph, drawn_by)
        if MUST_GO in roles.tolist():
            order = affordable_order(graph, bounds, scopes, roles, block_cells)
            elimination = eliminate(graph, order, drawn_by).require_possible()
            (graph, buckets, _, in_logs), log_constant = elimination, elimination.log_total
            summed = np.concatenate([order.variables, [NONE]])[buckets.steps]
            np.maximum(summed[: len(drawn_by)], drawn_by, out=summed[: len(drawn_by)])
            drawn_by, block = summed, np.concatenate([order.variables[::-1], block])
            if in_logs:
                log_values = graph.values
                plain = np.exp(np.maximum(log_values, LOG_TINY)) * (log_values > -np.inf)
                graph = graph._replace(values=plain)
    constraints, couplings, may_underflow = _measure_couplings(graph, drawn_by)
    if may_underflow and not len(log_values):
        log_values = logarithms(graph.values)
    strongest = max(couplings.tolist(), default=0.0)
    return Blocking(
        graph, log_values, drawn_by, block, constraints, couplings, strongest, log_constant
    )


@kernel
def _measure_couplings(
    graph: FactorGraph, drawn_by: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Over the sites' factors: their zeros, the couplings, and whether a product is tiny."""
    bounds, scopes = graph.bounds, graph.scopes
    lows, highs, zeros = extremes(graph.starts, graph.values)
    couplings, floors = reals(len(graph.sizes), 0.0), reals(len(graph.sizes), 0.0)
    may_underflow = False
    for factor in range(len(drawn_by)):
        if drawn_by[factor] != NONE:
            zeros[factor] = 0
            continue
        floor = math.log(lows[factor])
        coupling = math.log(highs[factor]) - floor
        if zeros[factor] or coupling > _WALL:
            coupling = math.inf
        for variable in scopes[bounds[factor] : bounds[factor + 1]]:
            floors[variable] += floor
            may_underflow |= floors[variable] < LOG_TINY
            if bounds[factor + 1] - bounds[factor] > 1:
                couplings[variable] += coupling
    return zeros, couplings, may_underflow


@kernel
def _roles(
    graph: FactorGraph, drawn_by: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Which variables must be summed out, and the `bounds` and `scopes` to do it over.

    A variable with no evidence at or below it sums out to one, at no cost. Those are returned
    last, parents first, and each is entered in `drawn_by` for its own conditional.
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
            barren[first], drawn_by[factor], roles[variable] = variable, variable, KEEP
            for parent in scopes[bounds[factor] : bounds[factor + 1]]:
                others[parent] -= 1

    _, couplings, _ = _measure_couplings(graph, drawn_by)
    for variable in range(len(sizes)):
        if couplings[variable] > TIE:
            roles[variable] = MUST_GO
    new_bounds, new_scopes, end = integers(len(bounds), ZERO), integers(len(scopes), ZERO), 0
    for factor in range(len(heads)):
        for edge in range(bounds[factor], bounds[factor + 1] if drawn_by[factor] == NONE else 0):
            new_scopes[end] = scopes[edge]
            end += 1
        new_bounds[factor + 1] = end
    return roles, new_bounds, new_scopes[:end], barren[first:]
