"""Finding a state that no factor gives probability zero, or proving that there is none."""

import math

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_BLOCK_CELLS
from ppl_nbe.runtime.jit import borrowing, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers
from ppl_nbe_baselines.inference.elimination.buckets import affordable_order
from ppl_nbe_baselines.inference.elimination.ordering import MUST_GO
from ppl_nbe_baselines.inference.elimination.passes import eliminate
from ppl_nbe_baselines.inference.graph import (
    NONE,
    FactorGraph,
    extremes,
    first_slots,
    incidence,
    leaf,
    span,
)

_FOUND, _IMPOSSIBLE, _UNDECIDED = 0, 1, 2

_SEARCH_WORK = 30_000_000
"""Cells that a search may read before it gives up."""

_WIDEST_CHECK = 1 << 16
"""A factor is checked once its variables have at most this many configurations left."""


def require_possible(graph: FactorGraph) -> None:
    """Raise unless the graph is shown to have a state of positive probability."""
    if graph.values.all() or soon_fitted(graph):
        return
    # Summing out is quick on long chains of constraints, where search is slow.
    roles = np.full(len(graph.sizes), MUST_GO)
    order = affordable_order(graph, graph.bounds, graph.scopes, roles, MAX_BLOCK_CELLS)
    extended, buckets, _, in_logs = eliminate(graph, order)
    if in_logs:
        extended = extended._replace(values=(extended.values > -np.inf).astype(float))
    zeros = extremes(extended.starts, extended.values)[2]
    zeros[buckets.steps < len(order.variables)] = 0
    repair(extended, zeros, np.full(len(graph.sizes), NONE))


def repair(graph: FactorGraph, constraints: np.ndarray, state: np.ndarray) -> None:
    """Change `state` until it is positive under each factor that is non-zero in `constraints`.

    Raises:
        ImpossibleEvidence: There is no such state.
        Declined: The search gave up.
    """
    status = _search(graph, constraints, state, _SEARCH_WORK)
    if status == _IMPOSSIBLE:
        raise ImpossibleEvidence
    if status == _UNDECIDED:
        raise Declined(
            "no state that fits the evidence was found, and none was proved impossible; "
            "Exact can settle it if the network is small enough"
        )


@kernel
def _search(graph: FactorGraph, constraints: np.ndarray, state: np.ndarray, budget: int) -> int:
    """Backtracking that keeps every constraint arc consistent, with restarts.

    It branches on the variable with the fewest states for the conflicts it has been in, and tries
    that variable's entry in `state` first.
    """
    sizes, bounds, scopes = graph.sizes, graph.bounds, graph.scopes
    count, factors = len(sizes), len(constraints)
    firsts, around, _ = incidence(count, bounds, scopes)
    offsets = first_slots(sizes)
    allowed, supported = integers(offsets[count], ZERO + 1), integers(offsets[count], ZERO)
    left, conflicts, trial = integers(count, ZERO), integers(count, ZERO), integers(count, ZERO)
    # The trail lists the states struck out; a decision is a variable and the trail's length then.
    struck, struck_from = integers(offsets[count], ZERO), integers(offsets[count], ZERO)
    decided, heights = integers(count, ZERO), integers(count, ZERO)
    pending, is_pending = integers(factors, ZERO), integers(factors, ZERO)
    height = depth = waiting = announced = failures = cursor = 0
    for variable in range(count):
        left[variable] = sizes[variable]
    for factor in range(factors):
        if constraints[factor]:
            pending[waiting], is_pending[factor] = factor, 1
            waiting += 1
            for edge in range(bounds[factor], bounds[factor + 1]):
                conflicts[scopes[edge]] += 1

    patience = 20
    while budget > 0:
        failed = False
        while not failed and (waiting or announced < height):
            for variable in struck_from[announced:height]:
                for factor in around[firsts[variable] : firsts[variable + 1]]:
                    if constraints[factor] and not is_pending[factor]:
                        pending[waiting], is_pending[factor] = factor, 1
                        waiting += 1
            announced = height
            if not waiting:
                break
            waiting -= 1
            factor = pending[waiting]
            is_pending[factor] = 0
            work, failed = _support(graph, factor, offsets, allowed, left, supported, trial)
            budget -= work + 20
            for edge in range(bounds[factor], bounds[factor + 1] if work else 0):
                variable = scopes[edge]
                conflicts[variable] += failed
                for slot in range(offsets[variable], offsets[variable + 1]):
                    if allowed[slot] and not supported[slot] and not failed:
                        allowed[slot], struck[height], struck_from[height] = 0, slot, variable
                        left[variable] -= 1
                        height += 1

        if failed:
            if depth == 0:
                return _IMPOSSIBLE
            while waiting:
                waiting -= 1
                is_pending[pending[waiting]] = 0
            failures += 1
            restart = failures % patience == 0
            depth = 0 if restart else depth - 1
            while height > heights[depth]:
                height -= 1
                allowed[struck[height]] = 1
                left[struck_from[height]] += 1
            announced = height
            if restart:
                patience += patience // 4
                continue
            chosen = decided[depth]
        else:
            chosen, best = UNSET, math.inf
            if failures:
                budget -= count // 4
            for variable in range(0 if failures else cursor, count):
                if left[variable] > 1 and conflicts[variable]:
                    if left[variable] / conflicts[variable] < best:
                        chosen, best = variable, left[variable] / conflicts[variable]
                    if not failures:  # Until something fails, the given order will do.
                        cursor = variable
                        break
            for variable in range(count) if chosen == NONE else range(chosen, chosen + 1):
                state[variable] = max(state[variable], 0)
                while not allowed[offsets[variable] + state[variable]]:
                    state[variable] = (state[variable] + 1) % sizes[variable]
            if chosen == NONE:
                return _FOUND
            decided[depth], heights[depth] = chosen, height
            depth += 1
        # A decision strikes out all the other states; its failure strikes out the state itself.
        for code in range(sizes[chosen]):
            slot = offsets[chosen] + code
            if allowed[slot] and (code == state[chosen]) == failed:
                allowed[slot], struck[height], struck_from[height] = 0, slot, chosen
                left[chosen] -= 1
                height += 1
    return _UNDECIDED


@borrowing
def _support(
    graph: FactorGraph,
    factor: int,
    offsets: np.ndarray,
    allowed: np.ndarray,
    left: np.ndarray,
    supported: np.ndarray,
    trial: np.ndarray,
) -> tuple[int, bool]:
    """Mark the allowed states that appear in some positive, allowed configuration of a factor.

    Returns the work done, which is 0 if the factor is still too wide, and whether it has none.
    """
    sizes, bounds, scopes, strides, starts, roots, _, nodes, values = graph
    first, last = bounds[factor], bounds[factor + 1]
    configurations, unsupported, cell = 1.0, 0, starts[factor]
    for edge in range(first, last):
        variable = scopes[edge]
        configurations *= left[variable]
        unsupported += left[variable]
        for code in range(sizes[variable] - 1, -1, -1):
            supported[offsets[variable] + code] = 0
            if allowed[offsets[variable] + code]:
                trial[variable] = code
        cell += strides[edge] * trial[variable]
    if configurations > _WIDEST_CHECK:
        return 0, False
    work, failed = 0, True
    while work < configurations and (unsupported or failed):
        work += 1
        if values[cell if roots[factor] == NONE else leaf(nodes, roots[factor], trial)] > 0:
            failed = False
            for edge in range(first, last):
                slot = offsets[scopes[edge]] + trial[scopes[edge]]
                unsupported -= 1 - supported[slot]
                supported[slot] = 1
        for edge in range(last - 1, first - 1, -1):
            variable = scopes[edge]
            old = code = trial[variable]
            while True:
                code = code + 1 if code + 1 < sizes[variable] else 0
                if allowed[offsets[variable] + code]:
                    break
            trial[variable] = code
            cell += strides[edge] * (code - old)
            if code > old:
                break
    return work, failed


@kernel
def soon_fitted(graph: FactorGraph) -> bool:
    """Whether a short search finds a state of positive probability."""
    if not span(graph.values, ZERO, len(graph.values))[2]:
        return True
    zeros, state = extremes(graph.starts, graph.values)[2], integers(len(graph.sizes), UNSET)
    return _search(graph, zeros, state, _SEARCH_WORK // 30) == _FOUND
