"""The kernel of belief propagation: passes of sum-product messages over a factor graph."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers, reals, unsigned
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, first_slots

_FLOOR = 1e-300
"""No message is quite zero, so that its logarithm can be taken off a belief again."""

_AT_FLOOR = math.log(2 * _FLOOR)

_NOISE = 1e-150
"""Beliefs below this may jump about as the floor is applied to one message or another."""


class Messages(NamedTuple):
    """The state of belief propagation.

    Attributes:
        offsets: (variables + 1,) each variable's first slot.
        log_beliefs: (slots,) the sum of the log messages to each variable.
        beliefs: (slots,) the same, as probabilities.
        places: (edges + 1,) where each edge's message begins.
        log_messages: From each factor to each of its variables.
        tests: The places of all trees' tests, each before those below it.
        first_tests: (factors + 1,) where each factor's part of `tests` begins.
        open_branches: Like the graph's `nodes`: 0 where an earlier test has ruled the state out.
    """

    offsets: np.ndarray
    log_beliefs: np.ndarray
    beliefs: np.ndarray
    places: np.ndarray
    log_messages: np.ndarray
    tests: np.ndarray
    first_tests: np.ndarray
    open_branches: np.ndarray


@kernel
def uniform_messages(graph: FactorGraph, fixed: np.ndarray) -> Messages:
    """The starting point. `fixed` holds pairs of a variable and the state it is held at."""
    sizes, _, scopes, _, _, roots, _, nodes, _ = graph
    offsets, places = first_slots(sizes), integers(len(scopes) + 1, ZERO)
    log_beliefs = reals(offsets[-1], 0.0)
    for pair in range(0, len(fixed), 2):
        for code in range(sizes[fixed[pair]]):
            log_beliefs[offsets[fixed[pair]] + code] = 0.0 if code == fixed[pair + 1] else -math.inf
    for edge in range(len(scopes)):
        places[edge + 1] = places[edge] + sizes[scopes[edge]]

    tests, first_tests = integers(len(nodes) // 2, ZERO), integers(len(roots) + 1, ZERO)
    above, open_branches = integers(len(nodes), UNSET), integers(len(nodes), ZERO + 1)
    count = 0
    for factor in range(len(roots)):
        node = last = roots[factor]
        while NONE < node <= last:
            tests[count] = node
            count += 1
            below, earlier = node, above[node]
            while earlier != NONE and nodes[earlier] != nodes[node]:
                below, earlier = earlier, above[earlier]
            for branch in range(1, 1 + sizes[nodes[node]]):
                if earlier != NONE:
                    leads_here = nodes[earlier + branch] == below
                    open_branches[node + branch] = open_branches[earlier + branch] * leads_here
                if nodes[node + branch] >= 0:
                    above[nodes[node + branch]], last = node, max(last, nodes[node + branch])
            node += 1 + sizes[nodes[node]]
        first_tests[factor + 1] = count
    beliefs, log_messages = reals(offsets[-1], 0.0), reals(places[-1], 0.0)
    return Messages(
        offsets, log_beliefs, beliefs, places, log_messages, tests, first_tests, open_branches
    )


@kernel
def propagate(
    graph: FactorGraph, messages: Messages, first: int, last: int, damping: float, tolerance: float
) -> float:
    """Make passes `first` to `last`, or until one moves no belief by more than `tolerance`.

    A factor f sends m(x_i) = Σ f(x) Π_{j≠i} n_j(x_j), where n_j is j's belief without f's own
    message. Passes run down and up the factors in turn, each using the newest beliefs.
    Returns how far the last pass moved a belief. Damping lets long odds in only by a factor a pass,
    so a tiny belief that rises at that pace may be on its way to one, and counts as unsettled.
    Returns NaN if the messages settle on beliefs that depend on the floor.
    """
    sizes, bounds, scopes, _, starts, roots, _, nodes, values = graph
    offsets, log_beliefs, beliefs, places, log_messages, tests, first_tests, open_branches = (
        messages
    )
    incoming, outgoing = reals(offsets[-1], 0.0), reals(offsets[-1], 0.0)
    largest = len(nodes)
    for factor in range(len(roots)):
        largest = max(largest, starts[factor + 1] - starts[factor] + len(sizes))
    scratch = np.empty(4 * largest, np.float64)
    change = math.inf
    for turn in range(first, last):
        change, soaring = 0.0, False
        for rank in range(len(roots)):
            factor = rank if turn % 2 else len(roots) - 1 - rank
            if turn and not damping and bounds[factor + 1] - bounds[factor] == 1 and first == 0:
                continue  # A factor of one variable always sends the same message.
            for edge in range(bounds[factor], bounds[factor + 1]):
                slots = range(offsets[scopes[edge]], offsets[scopes[edge] + 1])
                shift, high, total = places[edge] - slots.start, -math.inf, 0.0
                for slot in slots:
                    log_beliefs[unsigned(slot)] -= log_messages[unsigned(slot + shift)]
                    high = max(high, log_beliefs[unsigned(slot)])
                for slot in slots:
                    gap = log_beliefs[unsigned(slot)] = log_beliefs[unsigned(slot)] - high
                    incoming[unsigned(slot)] = max(math.exp(gap), _FLOOR) if gap else 1.0
                    total += incoming[unsigned(slot)]
                for slot in slots:
                    incoming[unsigned(slot)] /= total
                    outgoing[unsigned(slot)] = 0.0

            scope = scopes[bounds[factor] : bounds[factor + 1]]
            if roots[factor] == NONE:
                table = values[starts[factor] : starts[factor + 1]]
                _from_table(table, scope, offsets, incoming, outgoing, scratch)
            else:
                own = tests[first_tests[factor] : first_tests[factor + 1]]
                mean = _from_tree(
                    nodes, values, own, open_branches, offsets, incoming, outgoing, scratch
                )
                for variable in scope:
                    for slot in range(offsets[variable], offsets[variable + 1]):
                        # A zero comes out of a subtraction, and so as rounding error.
                        total = outgoing[slot] + mean
                        outgoing[slot] = total if total > 1e-13 * mean else 0.0

            for edge in range(bounds[factor], bounds[factor + 1]):
                slots = range(offsets[scopes[edge]], offsets[scopes[edge] + 1])
                shift, high, total = places[edge] - slots.start, _FLOOR, 0.0
                for slot in slots:
                    high = max(high, outgoing[unsigned(slot)])
                for slot in slots:
                    message = max(outgoing[unsigned(slot)] / high, _FLOOR)
                    if damping:
                        message += damping * (math.exp(log_messages[slot + shift]) - message)
                    log_message = math.log(message)
                    log_messages[unsigned(slot + shift)] = log_message
                    log_beliefs[unsigned(slot)] += log_message
                    incoming[unsigned(slot)] *= message
                    total += incoming[unsigned(slot)]
                for slot in slots:
                    belief = incoming[unsigned(slot)] / total
                    rise = belief - beliefs[unsigned(slot)]
                    change = max(change, abs(rise))
                    soaring |= rise > belief * (1 - damping) / 2 + _NOISE
                    beliefs[unsigned(slot)] = belief
        if damping and soaring:
            change = max(change, 2 * tolerance)
        if change <= tolerance * (1 - damping):
            return math.nan if _floor_matters(scopes, messages) else change / (1 - damping)
    return change / (1 - damping)


@folded
def _floor_matters(scopes: np.ndarray, messages: Messages) -> bool:
    """Whether a state is believed in although some message to it was raised to the floor."""
    offsets, places = messages.offsets, messages.places
    for edge in range(len(scopes)):
        shift = offsets[scopes[edge]] - places[edge]
        for place in range(places[edge], places[edge + 1]):
            if messages.log_messages[place] < _AT_FLOOR and messages.beliefs[place + shift] > 1e-3:
                return True
    return False


@folded
def _from_table(
    table: np.ndarray,
    scope: np.ndarray,
    offsets: np.ndarray,
    incoming: np.ndarray,
    outgoing: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """All of a table's messages, in time linear in its size whatever its number of axes.

    The axes are summed out from the last, each weighted by its incoming message. What is left just
    before an axis goes, weighted by the messages of the axes ahead of it, is that axis's message.
    """
    # The joint weights of the first 0, 1, 2, ... axes, one after another.
    scratch[0], start, rows = 1.0, 0, 1
    for axis in range(len(scope) - 1):
        first, size = offsets[scope[axis]], offsets[scope[axis] + 1] - offsets[scope[axis]]
        for row in range(rows):
            weight, place = scratch[unsigned(start + row)], start + rows + row * size
            for code in range(size):
                scratch[unsigned(place + code)] = weight * incoming[unsigned(first + code)]
        start, rows = start + rows, rows * size
    # Each row's sum takes the place of its weight, and is a cell of the next, smaller table.
    for axis in range(len(scope) - 1, -1, -1):
        first, size = offsets[scope[axis]], offsets[scope[axis] + 1] - offsets[scope[axis]]
        whole = axis == len(scope) - 1
        for row in range(rows):
            weight, total = scratch[unsigned(start + row)], 0.0
            for code in range(size):
                cell = row * size + code
                value = table[unsigned(cell)] if whole else scratch[unsigned(start + rows + cell)]
                outgoing[unsigned(first + code)] += weight * value
                total += incoming[unsigned(first + code)] * value
            scratch[unsigned(start + row)] = total
        if axis:
            rows //= offsets[scope[axis - 1] + 1] - offsets[scope[axis - 1]]
            start -= rows


@folded
def _from_tree(
    nodes: np.ndarray,
    values: np.ndarray,
    tests: np.ndarray,
    open_branches: np.ndarray,
    offsets: np.ndarray,
    incoming: np.ndarray,
    outgoing: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """A tree's mean under the incoming messages; `outgoing` gets what each state adds to it.

    Holding a variable at one state changes the mean only at the tests of that variable: by the
    chance of reaching the test, times the mean down that state's branch less the mean at the test.
    A test's mean, chance and open mass are kept at three times its place in `scratch`.
    """
    for index in range(len(tests) - 1, -1, -1):
        node = tests[index]
        first, mass, total = offsets[nodes[node]], _FLOOR, 0.0
        for code in range(offsets[nodes[node] + 1] - first):
            branch = nodes[unsigned(node + 1 + code)]
            weight = incoming[unsigned(first + code)] * open_branches[unsigned(node + 1 + code)]
            mass += weight
            total += weight * (values[unsigned(~branch)] if branch < 0 else scratch[3 * branch])
        scratch[3 * node], scratch[3 * node + 1], scratch[3 * node + 2] = total / mass, 0.0, mass
    scratch[3 * tests[0] + 1] = 1.0
    for node in tests:
        first, mean = offsets[nodes[node]], scratch[3 * node]
        reach = scratch[3 * node + 1] / scratch[3 * node + 2]
        for code in range(offsets[nodes[node] + 1] - first):
            branch = nodes[unsigned(node + 1 + code)]
            share = reach * open_branches[unsigned(node + 1 + code)]
            if branch < 0:
                outgoing[unsigned(first + code)] += share * (values[unsigned(~branch)] - mean)
            else:
                outgoing[unsigned(first + code)] += share * (scratch[3 * branch] - mean)
                scratch[3 * branch + 1] += share * incoming[unsigned(first + code)]
    return scratch[3 * tests[0]]


@kernel
def final_beliefs(messages: Messages) -> np.ndarray:
    """(slots,) the beliefs, taken from their logarithms, where long odds are not cut short."""
    offsets, log_beliefs = messages.offsets, messages.log_beliefs
    beliefs = reals(len(log_beliefs), 0.0)
    for variable in range(len(offsets) - 1):
        slots, high, total = range(offsets[variable], offsets[variable + 1]), -math.inf, 0.0
        for slot in slots:
            high = max(high, log_beliefs[slot])
        for slot in slots:
            beliefs[slot] = math.exp(log_beliefs[slot] - high)
            total += beliefs[slot]
        for slot in slots:
            beliefs[slot] /= total
    return beliefs
