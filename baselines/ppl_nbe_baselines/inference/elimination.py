"""Variable elimination: summing variables out of a factor graph, and passing back for marginals."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.graph import (
    LOG_TINY,
    NONE,
    UNSET,
    ZERO,
    FactorGraph,
    first_slots,
    integers,
    reals,
    span,
    tabulate,
    unsigned,
)
from ppl_nbe_baselines.inference.ordering import Order

_TILE = 512
"""Products are formed about this many cells at a time, to stay in the fastest cache."""

_WORK_A_CALL = 100_000_000
_DONE, _PAUSED, _UNDERFLOW = 0, 1, 2
_NOTHING, _NO_VALUES = np.empty(0, np.int64), np.empty(0)


class Buckets(NamedTuple):
    """The factors that each step multiplies. Its message is one of the graph's last factors.

    Attributes:
        variables: (steps,) the variable summed out; NONE for a step that only multiplies.
        steps: (factors,) the step that takes each factor; the number of steps if none does.
        firsts: (steps + 2,) where each step's part of `inputs` begins.
        inputs: The factors, by step.
    """

    variables: np.ndarray
    steps: np.ndarray
    firsts: np.ndarray
    inputs: np.ndarray


class Elimination(NamedTuple):
    """A graph with the message of every step added as a table.

    Attributes:
        graph: Its values are logarithms if `in_logs`. Each message is scaled to a maximum of one.
        buckets: Which factors went into which message.
        scales: (steps,) the log of what each message was divided by; -inf if it is all zero.
        in_logs: Whether plain products might have underflowed.
    """

    graph: FactorGraph
    buckets: Buckets
    scales: np.ndarray
    in_logs: bool


def eliminate(graph: FactorGraph, order: Order, apart: np.ndarray = _NOTHING) -> Elimination:
    """Sum out the variables of `order`. A factor with anything but NONE in `apart` takes no part."""
    extended, buckets = _add_messages(graph, *order[:3], apart)
    return _send_messages(extended, buckets, _NOTHING, False)


def log_probability(elimination: Elimination, fixed: np.ndarray) -> float:
    """log P(the states in `fixed`), by redoing a complete elimination, which this overwrites.

    `fixed` has an entry for each variable: a state, or NONE.
    """
    graph, buckets, scales, in_logs = elimination
    return sum(_send_messages(graph, buckets, fixed, in_logs).scales.tolist()) - sum(
        scales.tolist()
    )


def all_marginals(elimination: Elimination) -> np.ndarray:
    """(slots,) every variable's posterior, by one pass back through a complete elimination."""
    graph, buckets, scales, in_logs = elimination
    slots = int(graph.sizes.sum())
    posteriors = np.zeros(slots + len(graph.values) - graph.starts[-1 - len(scales)])
    _run(graph, buckets, scales, _NOTHING, posteriors, in_logs)
    return posteriors[:slots].copy()


def _send_messages(
    graph: FactorGraph, buckets: Buckets, fixed: np.ndarray, in_logs: bool
) -> Elimination:
    """Fill in the messages: as plain numbers if that is safe, else in logarithms."""
    scales = np.zeros(len(buckets.variables))
    if _run(graph, buckets, scales, fixed, _NO_VALUES, in_logs) != _UNDERFLOW:
        return Elimination(graph, buckets, scales, in_logs)
    inputs = graph.values[: graph.starts[-1 - len(scales)]]
    with np.errstate(divide="ignore"):
        np.log(inputs, out=inputs)
    return _send_messages(graph, buckets, fixed, True)


def _run(
    graph: FactorGraph,
    buckets: Buckets,
    scales: np.ndarray,
    fixed: np.ndarray,
    posteriors: np.ndarray,
    in_logs: bool,
) -> int:
    """Call the kernel until it is through: it pauses now and then so that Ctrl-C is heard."""
    status, step, tile = _PAUSED, 0, 0
    while status == _PAUSED:
        status, step, tile = _pass(graph, buckets, scales, fixed, posteriors, in_logs, step, tile)
    return status


@kernel
def _add_messages(
    graph: FactorGraph,
    variables: np.ndarray,
    separator_bounds: np.ndarray,
    separators: np.ndarray,
    apart: np.ndarray,
) -> tuple[FactorGraph, Buckets]:
    """Make room for the messages, sort factors into buckets, and turn trees there into tables."""
    sizes, bounds, scopes, _, starts, roots, heads, nodes, values = graph
    given, step_count = len(roots), len(variables)
    total, edge_count = given + step_count, len(scopes) + len(separators)
    step_of = integers(len(sizes), step_count)
    if step_count and variables[-1] == NONE:
        step_of = integers(len(sizes), step_count - 1)
    for step in range(step_count):
        if variables[step] != NONE:
            step_of[variables[step]] = step

    new_bounds, new_starts = integers(total + 1, ZERO), integers(total + 1, ZERO)
    new_scopes, new_strides = integers(edge_count, ZERO), integers(edge_count, ZERO)
    new_roots, new_heads = integers(total, UNSET), integers(total, UNSET)
    steps, counts = integers(total, step_count), integers(step_count + 1, ZERO)
    for factor in range(total):
        first = new_bounds[factor]
        if factor < given:
            scope = scopes[bounds[factor] : bounds[factor + 1]]
            new_heads[factor] = heads[factor]
            takes_part = not len(apart) or apart[factor] == NONE
        else:
            step = factor - given
            scope = separators[separator_bounds[step] : separator_bounds[step + 1]]
            takes_part = variables[step] != NONE
        if takes_part:
            for variable in scope:
                steps[factor] = min(steps[factor], step_of[variable])
        counts[steps[factor]] += 1
        stays_tree = factor < given and roots[factor] != NONE and steps[factor] == step_count
        cells = 0 if stays_tree else 1
        for axis in range(len(scope) - 1, -1, -1):
            new_scopes[first + axis], new_strides[first + axis] = scope[axis], cells
            cells *= sizes[scope[axis]]
        if stays_tree:
            new_roots[factor], cells = roots[factor], starts[factor + 1] - starts[factor]
        new_bounds[factor + 1] = first + len(scope)
        new_starts[factor + 1] = new_starts[factor] + cells

    new_values, new_nodes = np.empty(new_starts[total], np.float64), integers(len(nodes), ZERO)
    state, edges = integers(len(sizes), UNSET), integers(len(sizes), ZERO)
    for factor in range(given):
        start, shift = new_starts[factor], new_starts[factor] - starts[factor]
        if roots[factor] != new_roots[factor]:
            arity = bounds[factor + 1] - bounds[factor]
            for axis in range(arity):
                edges[axis] = bounds[factor] + axis
            table = new_values[start : new_starts[factor + 1]]
            tabulate(graph, factor, edges[:arity], state, table)
            continue
        for cell in range(starts[factor], starts[factor + 1]):
            new_values[unsigned(cell + shift)] = values[unsigned(cell)]
        node = last = roots[factor]
        while NONE < node <= last:
            new_nodes[node] = nodes[node]
            for place in range(node + 1, node + 1 + sizes[nodes[node]]):
                new_nodes[place] = nodes[place] - (shift if nodes[place] < 0 else 0)
                last = max(last, nodes[place])
            node += 1 + sizes[nodes[node]]

    firsts, inputs = first_slots(counts), integers(total, ZERO)
    for factor in range(total):
        inputs[firsts[steps[factor] + 1] - counts[steps[factor]]] = factor
        counts[steps[factor]] -= 1
    extended = FactorGraph(
        sizes, new_bounds, new_scopes, new_strides, new_starts, new_roots, new_heads, new_nodes,
        new_values,
    )  # fmt: skip
    return extended, Buckets(variables, steps, firsts, inputs)


@kernel
def _pass(
    graph: FactorGraph,
    buckets: Buckets,
    scales: np.ndarray,
    fixed: np.ndarray,
    posteriors: np.ndarray,
    in_logs: bool,
    first_step: int,
    first_tile: int,
) -> tuple[int, int, int]:
    """Go through the buckets from a given place; return a status and the place reached.

    Forward, with no `posteriors`: message(s) = Σ_v Π inputs(v, s).
    Backward: P(v, s) = P(s) Π inputs(v, s) / message(s), which is added to the posterior of v and
    to that of each message among the inputs. `posteriors` has all slots, then all messages' cells.
    """
    sizes, bounds, scopes, strides, starts, _, _, _, values = graph
    variables, _, firsts, inputs = buckets
    given, backward = len(starts) - 1 - len(variables), len(posteriors) > 0
    offsets, stride_of = first_slots(sizes), integers(len(sizes) + 1, ZERO)
    to_posterior = offsets[-1] - starts[given]
    product, places = reals(_TILE, 0.0), integers(4 * _TILE, ZERO)
    work = 0
    for turn in range(first_step, len(variables)):
        step = len(variables) - 1 - turn if backward else turn
        variable, message = variables[step], given + step
        bucket = inputs[firsts[step] : firsts[step + 1]]
        lowest, states = 0, 1 if variable == NONE else sizes[variable]
        if len(fixed) and fixed[variable] != NONE:
            lowest, states = fixed[variable], 1
        if not (in_logs or backward or first_tile) and _may_underflow(starts, values, bucket):
            return _UNDERFLOW, 0, 0

        # A tile is every state of the variable, by every state of the message's last few axes.
        split, width = bounds[message + 1], 1
        while split > bounds[message] and (
            width * states < 16 or width * states * sizes[scopes[split - 1]] <= _TILE
        ):
            split -= 1
            width *= sizes[scopes[split]]
        cells, outer = width * states, split - bounds[message]
        length = cells + outer
        if cells > len(product):
            product = np.empty(cells, np.float64)
        if length * len(bucket) + outer > len(places):
            places = np.empty(2 * length * (len(bucket) + 1), np.int64)
        # For each input: its place at each cell of the first tile, then its outer strides.
        for index in range(len(bucket)):
            factor, row = bucket[index], index * length
            for edge in range(bounds[factor], bounds[factor + 1]):
                stride_of[scopes[edge]] = strides[edge]
            places[row], filled = starts[factor] + lowest * stride_of[variable], 1
            for edge in range(bounds[message + 1] - 1, split - 2, -1):
                axis = scopes[edge] if edge >= split else variable
                size, stride = sizes[axis] if edge >= split else states, stride_of[axis]
                for cell in range(row, row + filled * (size - 1)):
                    places[unsigned(cell + filled)] = places[unsigned(cell)] + stride
                filled *= size
            for axis in range(outer):
                places[row + cells + axis] = stride_of[scopes[bounds[message] + axis]]
            for edge in range(bounds[factor], bounds[factor + 1]):
                stride_of[scopes[edge]] = 0

        digits = len(bucket) * length
        for tile in range(first_tile, (starts[message + 1] - starts[message]) // width):
            work += cells * (len(bucket) + 1) * (8 if in_logs else 1)
            if work > _WORK_A_CALL and tile > first_tile:
                return _PAUSED, turn, tile
            rest = tile
            for axis in range(outer - 1, -1, -1):
                size = sizes[scopes[bounds[message] + axis]]
                places[digits + axis], rest = rest % size, rest // size
            for cell in range(cells):
                product[cell] = 0.0 if in_logs else 1.0
            out = starts[message] + tile * width
            for visit in range(len(bucket) * (2 if backward else 1) + 1):
                if visit == len(bucket):
                    if not backward:
                        _sum_tile(product, states, values[out : out + width], in_logs)
                        continue
                    if bounds[message] == bounds[message + 1]:
                        posteriors[out + to_posterior] = 1.0
                    _weigh_tile(
                        product,
                        values[out : out + width],
                        scales[step],
                        posteriors[out + to_posterior : out + to_posterior + width],
                        posteriors[offsets[variable] : offsets[variable + 1]],
                        in_logs,
                    )
                    continue
                index = visit if visit < len(bucket) else visit - len(bucket) - 1
                row, shift = index * length, 0
                for axis in range(outer):
                    shift += places[digits + axis] * places[row + cells + axis]
                if visit < len(bucket):
                    for cell in range(cells):
                        value = values[unsigned(places[unsigned(row + cell)] + shift)]
                        product[cell] = product[cell] + value if in_logs else product[cell] * value
                elif bucket[index] >= given:
                    shift += to_posterior
                    for cell in range(cells):
                        posteriors[unsigned(places[unsigned(row + cell)] + shift)] += product[cell]
        first_tile = 0
        if not backward:
            scales[step] = _rescale(values[starts[message] : starts[message + 1]], in_logs)
        if work > _WORK_A_CALL:
            return _PAUSED, turn + 1, 0
    return _DONE, 0, 0


@kernel
def _may_underflow(starts: np.ndarray, values: np.ndarray, factors: np.ndarray) -> bool:
    """Whether the product of the factors' least positive values is too small to be safe."""
    bound = 1.0
    for factor in factors:
        bound *= span(values, starts[factor], starts[factor + 1])[0]
    return bound < math.exp(LOG_TINY)


@kernel
def _sum_tile(product: np.ndarray, states: int, message: np.ndarray, in_logs: bool) -> None:
    """Sum a (states, width) tile over its first axis."""
    width = len(message)
    for cell in range(width):
        message[cell] = product[cell]
    for code in range(1, states):
        for cell in range(width):
            total, term = message[cell], product[unsigned(code * width + cell)]
            if not in_logs:
                message[cell] = total + term
            elif term > -math.inf:
                message[cell] = max(total, term) + math.log1p(math.exp(-abs(total - term)))


@kernel
def _weigh_tile(
    product: np.ndarray,
    message: np.ndarray,
    scale: float,
    posterior: np.ndarray,
    marginal: np.ndarray,
    in_logs: bool,
) -> None:
    """Turn a tile of products into posteriors, and add them to the variable's marginal."""
    width, divisor = len(message), math.exp(scale)
    for code in range(len(marginal)):
        total = 0.0
        for cell in range(width):
            place = unsigned(code * width + cell)
            if in_logs:
                share = math.exp(product[place] - message[cell] - scale)
            else:
                share = product[place] / (message[cell] * divisor)
            product[place] = posterior[cell] * share if posterior[cell] > 0 else 0.0
            total += product[place]
        marginal[code] += total


@kernel
def _rescale(message: np.ndarray, in_logs: bool) -> float:
    """Scale a message to a maximum of one, and return the log of the divisor."""
    if not in_logs:
        high = span(message, ZERO, len(message))[1]
        for cell in range(len(message) if high else 0):
            message[cell] /= high
        return math.log(high)
    high = -math.inf
    for cell in range(len(message)):
        high = max(high, message[cell])
    for cell in range(len(message) if high > -math.inf else 0):
        message[cell] -= high
    return high
