"""Finding a state that no factor gives probability zero, or proving that there is none."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_BLOCK_CELLS
from ppl_nbe.runtime.jit import allocation_free, folded, kernel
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
    log_weights,
    span,
)

_FOUND, _IMPOSSIBLE, _UNDECIDED = 0, 1, 2

_SEARCH_WORK = 30_000_000
"""Cells that a search may read before it gives up."""

_WIDEST_CHECK = 1 << 16
"""A factor is checked once its variables have at most this many configurations left."""


_STRUCK, _ANNOUNCED, _WAITING, _BUDGET = range(4)
"""The entries of `_Domains.counts`."""


class _Domains(NamedTuple):
    """The states that are left to each variable, and what is needed to strike out and restore them.

    Attributes:
        offsets, firsts, around: As from `first_slots` and `incidence`.
        constraints: (factors,) non-zero for the factors that take part.
        allowed, supported: (slots,) whether a state is left; scratch for `_support`.
        left, conflicts, trial: (variables,) the states left; the failures shared in; scratch.
        struck, struck_from: The trail: the slots struck out so far, and their variables.
        pending, is_pending: The factors that wait to be checked.
        counts: The trail's length, how much of it the factors have been told, the factors that
            wait, and the cells that may still be read.
    """

    offsets: np.ndarray
    firsts: np.ndarray
    around: np.ndarray
    constraints: np.ndarray
    allowed: np.ndarray
    supported: np.ndarray
    left: np.ndarray
    conflicts: np.ndarray
    trial: np.ndarray
    struck: np.ndarray
    struck_from: np.ndarray
    pending: np.ndarray
    is_pending: np.ndarray
    counts: np.ndarray


def consistent_slots(graph: FactorGraph) -> np.ndarray:
    """(slots,) False for the states that arc consistency shows to be impossible."""
    domains = _full_domains(graph, extremes(graph.starts, graph.values)[2], _SEARCH_WORK)
    if not _make_consistent(graph, domains):
        raise ImpossibleEvidence
    return domains.allowed.astype(bool)


def require_possible(graph: FactorGraph) -> None:
    """Raise unless the graph is shown to have a state of positive probability."""
    if graph.values.all() or quickly_possible(graph):
        return
    # Summing out is quick on long chains of constraints, where search is slow.
    roles = np.full(len(graph.sizes), MUST_GO)
    order = affordable_order(graph, graph.bounds, graph.scopes, roles, MAX_BLOCK_CELLS)
    extended, buckets, _, in_logs = eliminate(graph, order).require_possible()
    if in_logs:
        extended = extended._replace(values=(extended.values > -np.inf).astype(float))
    zeros = extremes(extended.starts, extended.values)[2]
    zeros[buckets.steps < len(order.variables)] = 0
    repair(extended, zeros, np.full(len(graph.sizes), NONE))


def made_possible(graph: FactorGraph, state: np.ndarray) -> np.ndarray:
    """The state if it has positive probability, and else one near it that has."""
    state = state.copy()
    if log_weights(graph, state[None])[0] == -math.inf:
        repair(graph, extremes(graph.starts, graph.values)[2], state)
    return state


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
    domains, count = _full_domains(graph, constraints, budget), len(graph.sizes)
    offsets, allowed, counts = domains.offsets, domains.allowed, domains.counts
    # A decision is a variable, and the trail's length before it.
    decided, heights = integers(count, ZERO), integers(count, ZERO)
    depth, failures, cursor, patience = 0, 0, ZERO, 20
    while counts[_BUDGET] > 0:
        failed = not _make_consistent(graph, domains)
        if failed:
            if depth == 0:
                return _IMPOSSIBLE
            failures += 1
            restart = failures % patience == 0
            depth = 0 if restart else depth - 1
            _restore(domains, heights[depth])
            if restart:
                patience += patience // 4
                continue
            chosen = decided[depth]
        else:
            chosen = cursor = _next_variable(domains, cursor, failures > 0)
            for variable in range(count) if chosen == NONE else range(chosen, chosen + 1):
                state[variable] = max(state[variable], 0)
                while not allowed[offsets[variable] + state[variable]]:
                    state[variable] = (state[variable] + 1) % graph.sizes[variable]
            if chosen == NONE:
                return _FOUND
            decided[depth], heights[depth] = chosen, counts[_STRUCK]
            depth += 1
        # A decision strikes out all the other states; its failure strikes out the state itself.
        for code in range(graph.sizes[chosen]):
            if allowed[offsets[chosen] + code] and (code == state[chosen]) == failed:
                _strike(domains, chosen, offsets[chosen] + code)
    return _UNDECIDED


@kernel
def _full_domains(graph: FactorGraph, constraints: np.ndarray, budget: int) -> _Domains:
    """Every state allowed, and every constraint waiting to be checked."""
    count, factors, offsets = len(graph.sizes), len(constraints), first_slots(graph.sizes)
    firsts, around, _ = incidence(count, graph.bounds, graph.scopes)
    slots = offsets[count]
    domains = _Domains(
        offsets, firsts, around, constraints, integers(slots, ZERO + 1), integers(slots, ZERO),
        integers(count, ZERO), integers(count, ZERO), integers(count, ZERO), integers(slots, ZERO),
        integers(slots, ZERO), integers(factors, ZERO), integers(factors, ZERO),
        integers(ZERO + 4, ZERO),
    )  # fmt: skip
    domains.counts[_BUDGET] = budget
    for variable in range(count):
        domains.left[variable] = graph.sizes[variable]
    for factor in range(factors):
        _enqueue(domains, factor)
        for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
            domains.conflicts[graph.scopes[edge]] += constraints[factor] != 0
    return domains


@folded
def _enqueue(domains: _Domains, factor: int) -> None:
    if domains.constraints[factor] and not domains.is_pending[factor]:
        domains.pending[domains.counts[_WAITING]], domains.is_pending[factor] = factor, 1
        domains.counts[_WAITING] += 1


@folded
def _strike(domains: _Domains, variable: int, slot: int) -> None:
    height = domains.counts[_STRUCK]
    domains.allowed[slot], domains.struck[height], domains.struck_from[height] = 0, slot, variable
    domains.left[variable] -= 1
    domains.counts[_STRUCK] += 1


@folded
def _restore(domains: _Domains, height: int) -> None:
    """Go back to when the trail had this length, and no factor waited."""
    counts = domains.counts
    for place in range(counts[_WAITING]):
        domains.is_pending[domains.pending[place]] = 0
    for place in range(height, counts[_STRUCK]):
        domains.allowed[domains.struck[place]] = 1
        domains.left[domains.struck_from[place]] += 1
    counts[_STRUCK], counts[_ANNOUNCED], counts[_WAITING] = height, height, 0


@folded
def _next_variable(domains: _Domains, cursor: int, has_failed: bool) -> int:
    """The variable to decide next, or NONE. Until something has failed, the given order will do."""
    left, conflicts = domains.left, domains.conflicts
    chosen, best = UNSET, math.inf
    domains.counts[_BUDGET] -= has_failed * len(left) // 4
    for variable in range(0 if has_failed else cursor, len(left)):
        if left[variable] > 1 and conflicts[variable]:
            if not has_failed:
                return variable
            if left[variable] / conflicts[variable] < best:
                chosen, best = variable, left[variable] / conflicts[variable]
    return chosen


@allocation_free
def _make_consistent(graph: FactorGraph, domains: _Domains) -> bool:
    """Strike out states until each has support in each factor; False if a factor has none."""
    offsets, firsts, counts = domains.offsets, domains.firsts, domains.counts
    while True:
        for height in range(counts[_ANNOUNCED], counts[_STRUCK]):
            variable = domains.struck_from[height]
            for place in range(firsts[variable], firsts[variable + 1]):
                _enqueue(domains, domains.around[place])
        counts[_ANNOUNCED] = counts[_STRUCK]
        if not counts[_WAITING]:
            return True
        counts[_WAITING] -= 1
        factor = domains.pending[counts[_WAITING]]
        domains.is_pending[factor] = 0
        work, failed = _support(graph, factor, domains)
        counts[_BUDGET] -= work + 20
        for edge in range(graph.bounds[factor], graph.bounds[factor + 1] if work else 0):
            variable = graph.scopes[edge]
            domains.conflicts[variable] += failed
            for slot in range(offsets[variable], offsets[variable + 1]):
                if domains.allowed[slot] and not (domains.supported[slot] or failed):
                    _strike(domains, variable, slot)
        if failed:
            return False


@folded
def _support(graph: FactorGraph, factor: int, domains: _Domains) -> tuple[int, bool]:
    """Mark the allowed states that appear in some positive, allowed configuration of a factor.

    Returns the work done, which is 0 if the factor is still too wide, and whether it has none.
    """
    sizes, bounds, scopes, strides, starts, roots, _, nodes, values = graph
    offsets, allowed, supported = domains.offsets, domains.allowed, domains.supported
    left, trial = domains.left, domains.trial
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
def quickly_possible(graph: FactorGraph) -> bool:
    """Whether a short search finds a state of positive probability."""
    if not span(graph.values, ZERO, len(graph.values))[2]:
        return True
    zeros, state = extremes(graph.starts, graph.values)[2], integers(len(graph.sizes), UNSET)
    return _search(graph, zeros, state, _SEARCH_WORK // 30) == _FOUND
