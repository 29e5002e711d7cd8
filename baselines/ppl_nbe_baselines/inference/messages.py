"""The kernel of belief propagation: passes of messages over a factor graph."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
from ppl_nbe_baselines.inference.compiling import FALSE, UNSET, ZERO, integers, reals, unsigned
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, first_slots, incidence, tree_end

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
        schedule: The factors in the order of a pass. With no loop, each is before those that it
            separates from the first, so that one pass back and one forward are exact.
        loop_free: Whether there is no loop.
    """

    offsets: np.ndarray
    log_beliefs: np.ndarray
    beliefs: np.ndarray
    places: np.ndarray
    log_messages: np.ndarray
    tests: np.ndarray
    first_tests: np.ndarray
    open_branches: np.ndarray
    schedule: np.ndarray
    loop_free: bool


@kernel
def uniform_messages(graph: FactorGraph) -> Messages:
    """The starting point."""
    offsets, places = first_slots(graph.sizes), integers(len(graph.scopes) + 1, ZERO)
    for edge in range(len(graph.scopes)):
        places[edge + 1] = places[edge] + graph.sizes[graph.scopes[edge]]
    tests, first_tests, open_branches = _list_tests(graph)
    schedule, loop_free = _schedule(graph)
    return Messages(
        offsets, reals(offsets[-1], 0.0), reals(offsets[-1], 0.0), places, reals(places[-1], 0.0),
        tests, first_tests, open_branches, schedule, loop_free,
    )  # fmt: skip


@kernel
def _list_tests(graph: FactorGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`tests`, `first_tests` and `open_branches`."""
    sizes, roots, nodes = graph.sizes, graph.roots, graph.nodes
    tests, first_tests = integers(len(nodes) // 2, ZERO), integers(len(roots) + 1, ZERO)
    above, open_branches = integers(len(nodes), UNSET), integers(len(nodes), ZERO + 1)
    count = 0
    for factor in range(len(roots)):
        node, end = roots[factor], tree_end(sizes, nodes, roots[factor])
        while node < end:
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
                    above[nodes[node + branch]] = node
            node += 1 + sizes[nodes[node]]
        first_tests[factor + 1] = count
    return tests, first_tests, open_branches


@kernel
def _schedule(graph: FactorGraph) -> tuple[np.ndarray, bool]:
    """The factors breadth first, if that meets no loop; else in their own order."""
    bounds, scopes, count = graph.bounds, graph.scopes, len(graph.roots)
    firsts, around, _ = incidence(len(graph.sizes), bounds, scopes)
    queue, is_queued = integers(count, ZERO), integers(count, ZERO)
    reached_by = integers(count, UNSET)
    done = end = 0
    for root in range(count):
        if not is_queued[root]:
            queue[end], is_queued[root] = root, 1
            end += 1
        while done < end:
            factor, done = queue[done], done + 1
            for variable in scopes[bounds[factor] : bounds[factor + 1]]:
                if variable == reached_by[factor] or graph.sizes[variable] == 1:
                    continue
                for other in around[firsts[variable] : firsts[variable + 1]]:
                    if other != factor and is_queued[other]:
                        for rank in range(count):
                            queue[rank] = rank
                        return queue, False
                    if other != factor:
                        queue[end], is_queued[other], reached_by[other] = other, 1, variable
                        end += 1
    return queue, True


@kernel
def scratch_for(graph: FactorGraph) -> np.ndarray:
    """The room that `from_factor` needs."""
    largest = len(graph.nodes)
    for factor in range(len(graph.roots)):
        largest = max(largest, graph.starts[factor + 1] - graph.starts[factor] + len(graph.sizes))
    return np.empty(4 * largest, np.float64)


@kernel
def propagate(
    graph: FactorGraph,
    messages: Messages,
    first: int,
    last: int,
    damping: float,
    tolerance: float,
    maximise: bool,
) -> float:
    """Make passes `first` to `last`, or until one moves no belief by more than `tolerance`.

    A factor f sends m(x_i) = Σ f(x) Π_{j≠i} n_j(x_j), where n_j is j's belief without f's own
    message; or the maximum, in a graph with no trees. Passes run down and up the factors in turn,
    each using the newest beliefs. With no loop, two passes are all that it makes and needs.

    Returns how far the last pass moved a belief. Damping lets long odds in only by a factor a pass,
    so a tiny belief that rises at that pace may be on its way to one, and counts as unsettled.
    Returns NaN if the messages settle on beliefs that depend on the floor.
    """
    bounds, scopes, schedule = graph.bounds, graph.scopes, messages.schedule
    slots = messages.offsets[-1]
    incoming, outgoing, scratch = reals(slots, 0.0), reals(slots, 0.0), scratch_for(graph)
    if messages.loop_free:
        first, last, damping = 0, 2, 0.0
    change = math.inf
    for turn in range(first, last):
        change, soaring = 0.0, False
        for rank in range(len(schedule)):
            factor = schedule[rank if turn % 2 else len(schedule) - 1 - rank]
            if turn and not damping and bounds[factor + 1] - bounds[factor] == 1 and first == 0:
                continue  # A factor of one variable always sends the same message.
            for edge in range(bounds[factor], bounds[factor + 1]):
                _take_back(messages, scopes[edge], edge, incoming)
            mean = from_factor(graph, messages, factor, incoming, outgoing, scratch, maximise)
            for edge in range(bounds[factor], bounds[factor + 1]):
                if graph.roots[factor] != NONE:
                    _add_mean(messages.offsets, scopes[edge], mean, outgoing)
                moved, soars = _deliver(messages, scopes[edge], edge, incoming, outgoing, damping)
                change, soaring = max(change, moved), soaring or soars
        if messages.loop_free:
            change = 0.0 if turn else math.inf
        elif damping and soaring:
            change = max(change, 2 * tolerance)
        if change <= tolerance * (1 - damping):
            return math.nan if _floor_matters(scopes, messages) else change / (1 - damping)
    return change / (1 - damping)


@folded
def _take_back(messages: Messages, variable: int, edge: int, incoming: np.ndarray) -> None:
    """Take an edge's message off its variable's belief, and put what is left in `incoming`."""
    log_beliefs = messages.log_beliefs
    slots = range(messages.offsets[variable], messages.offsets[variable + 1])
    shift, high, total = messages.places[edge] - slots.start, -math.inf, 0.0
    for slot in slots:
        log_beliefs[unsigned(slot)] -= messages.log_messages[unsigned(slot + shift)]
        high = max(high, log_beliefs[unsigned(slot)])
    for slot in slots:
        gap = log_beliefs[unsigned(slot)] = log_beliefs[unsigned(slot)] - high
        incoming[unsigned(slot)] = max(math.exp(gap), _FLOOR) if gap else 1.0
        total += incoming[unsigned(slot)]
    for slot in slots:
        incoming[unsigned(slot)] /= total


@folded
def from_factor(
    graph: FactorGraph,
    messages: Messages,
    factor: int,
    incoming: np.ndarray,
    outgoing: np.ndarray,
    scratch: np.ndarray,
    maximise: bool,
) -> float:
    """A factor's mean under the incoming messages. `outgoing` gets its mean given each state.

    From a tree, those are less the mean itself.
    """
    offsets, scope = messages.offsets, graph.scopes[graph.bounds[factor] : graph.bounds[factor + 1]]
    for variable in scope:
        for slot in range(offsets[variable], offsets[variable + 1]):
            outgoing[unsigned(slot)] = 0.0
    if graph.roots[factor] == NONE:
        table = graph.values[graph.starts[factor] : graph.starts[factor + 1]]
        _from_table(table, scope, offsets, incoming, outgoing, scratch, maximise)
        return scratch[0]
    own = messages.tests[messages.first_tests[factor] : messages.first_tests[factor + 1]]
    return _from_tree(
        graph.nodes, graph.values, own, messages.open_branches, offsets, incoming, outgoing, scratch
    )


@folded
def _add_mean(offsets: np.ndarray, variable: int, mean: float, outgoing: np.ndarray) -> None:
    for slot in range(offsets[variable], offsets[variable + 1]):
        total = outgoing[slot] + mean  # A zero comes out of a subtraction, as rounding error.
        outgoing[slot] = total if total > 1e-13 * mean else 0.0


@folded
def _deliver(
    messages: Messages,
    variable: int,
    edge: int,
    incoming: np.ndarray,
    outgoing: np.ndarray,
    damping: float,
) -> tuple[float, bool]:
    """Put an edge's new message into its variable's belief; say how far that moved, and if fast."""
    offsets, log_beliefs, beliefs, places, log_messages = messages[:5]
    slots = range(offsets[variable], offsets[variable + 1])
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
    change, soaring = 0.0, False
    for slot in slots:
        belief = incoming[unsigned(slot)] / total
        rise = belief - beliefs[unsigned(slot)]
        change = max(change, abs(rise))
        soaring |= rise > belief * (1 - damping) / 2 + _NOISE
        beliefs[unsigned(slot)] = belief
    return change, soaring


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
    maximise: bool,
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
                slot = unsigned(first + code)
                if maximise:
                    outgoing[slot] = max(outgoing[slot], weight * value)
                    total = max(total, incoming[slot] * value)
                else:
                    outgoing[slot] += weight * value
                    total += incoming[slot] * value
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
        softmax(log_beliefs, offsets[variable], offsets[variable + 1], beliefs)
    return beliefs


@folded
def softmax(logs: np.ndarray, first: int, last: int, shares: np.ndarray) -> float:
    """Over some slots, fill `shares` with exp(logs) / total; return the log of the total."""
    high, total = -math.inf, 0.0
    for slot in range(first, last):
        high = max(high, logs[slot])
    for slot in range(first, last):
        shares[slot] = math.exp(logs[slot] - high)
        total += shares[slot]
    for slot in range(first, last):
        shares[slot] /= total
    return high + math.log(total)


@kernel
def likeliest(messages: Messages) -> np.ndarray:
    """(variables,) the state that each believes in most."""
    offsets, log_beliefs = messages.offsets, messages.log_beliefs
    state = integers(len(offsets) - 1, ZERO)
    for variable in range(len(state)):
        for code in range(offsets[variable + 1] - offsets[variable]):
            first = offsets[variable]
            if log_beliefs[first + code] > log_beliefs[first + state[variable]]:
                state[variable] = code
    return state


@kernel
def bethe_log_partition(graph: FactorGraph, messages: Messages) -> float:
    """Σ_f log Σ f Π n + Σ_i log Σ Π m - Σ_edges log Σ n m, in the terms of `propagate`.

    At a fixed point, that is the negative of the Bethe free energy.
    """
    offsets, log_beliefs, _, places, log_messages = messages[:5]
    incoming, outgoing = reals(offsets[-1], 0.0), reals(offsets[-1], 0.0)
    scratch, products, total = scratch_for(graph), reals(offsets[-1], 0.0), 0.0
    for factor in range(len(graph.roots)):
        for edge in range(graph.bounds[factor], graph.bounds[factor + 1]):
            variable, overlap = graph.scopes[edge], 0.0
            _take_back(messages, variable, edge, incoming)
            for slot in range(offsets[variable], offsets[variable + 1]):
                log_message = log_messages[places[edge] + slot - offsets[variable]]
                log_beliefs[slot] += log_message
                products[slot] += log_message
                overlap += incoming[slot] * math.exp(log_message)
            total -= math.log(overlap)
        mean = from_factor(graph, messages, factor, incoming, outgoing, scratch, FALSE)
        total += math.log(max(mean, _FLOOR))
    for variable in range(len(graph.sizes)):
        total += softmax(products, offsets[variable], offsets[variable + 1], incoming)
    return total
