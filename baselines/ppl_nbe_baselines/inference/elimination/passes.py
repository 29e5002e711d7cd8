"""Summing variables out of a factor graph, and passing back for marginals."""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.runtime.jit import borrowing, kernel
from ppl_nbe_baselines.inference.compiling import ZERO, integers, unsigned
from ppl_nbe_baselines.inference.elimination.buckets import Buckets, add_messages
from ppl_nbe_baselines.inference.elimination.ordering import Order
from ppl_nbe_baselines.inference.elimination.tiles import (
    TILE,
    inner_axes,
    map_tile,
    multiply_tile,
    sum_tile,
    tile_shift,
    weigh_tile,
)
from ppl_nbe_baselines.inference.graph import LOG_TINY, NONE, FactorGraph, first_slots, span

_WORK_A_CALL = 100_000_000
_DONE, _PAUSED, _UNDERFLOW = 0, 1, 2
_NOTHING, _NO_VALUES = np.empty(0, np.int64), np.empty(0)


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
    """Sum out the variables of `order`. Only factors with NONE in `apart` take part."""
    extended, buckets = add_messages(graph, *order[:3], apart)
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
    status, turn, tile = _PAUSED, 0, 0
    while status == _PAUSED:
        status, turn, tile = _pass(
            graph, buckets, scales, fixed, posteriors, in_logs, turn, tile, _WORK_A_CALL
        )
    return status


@kernel
def _pass(
    graph: FactorGraph,
    buckets: Buckets,
    scales: np.ndarray,
    fixed: np.ndarray,
    posteriors: np.ndarray,
    in_logs: bool,
    first_turn: int,
    first_tile: int,
    quota: int,
) -> tuple[int, int, int]:
    """Go through the buckets from a given place, for about `quota` cells; say how far it got.

    Forward, with no `posteriors`: message(s) = Σ_v Π inputs(v, s).
    Backward: P(v, s) = P(s) Π inputs(v, s) / message(s), which is added to the posterior of v and
    to that of each message among the inputs. `posteriors` has all slots, then all messages' cells.
    """
    sizes, bounds, scopes, strides, starts, _, _, _, values = graph
    variables, _, firsts, inputs = buckets
    given, backward = len(starts) - 1 - len(variables), len(posteriors) > 0
    offsets, stride_of = first_slots(sizes), integers(len(sizes) + 1, ZERO)
    to_posterior, digits, work = offsets[-1] - starts[given], integers(len(sizes), ZERO), 0
    tile_room, map_room = np.empty(TILE, np.float64), np.empty(4 * TILE, np.int64)
    for turn in range(first_turn, len(variables)):
        step = len(variables) - 1 - turn if backward else turn
        variable, bucket = variables[step], inputs[firsts[step] : firsts[step + 1]]
        scope = scopes[bounds[given + step] : bounds[given + step + 1]]
        start, end = starts[given + step], starts[given + step + 1]
        lowest, states = 0, 1 if variable == NONE else sizes[variable]
        if len(fixed) and fixed[variable] != NONE:
            lowest, states = fixed[variable], 1
        if not (in_logs or backward or first_tile) and _may_underflow(starts, values, bucket):
            return _UNDERFLOW, 0, 0
        if backward and not len(scope):
            posteriors[start + to_posterior] = 1.0

        outer, width = inner_axes(sizes, scope, states)
        cells, length = width * states, width * states + outer
        if cells > len(tile_room):
            tile_room = np.empty(cells, np.float64)
        if length * len(bucket) > len(map_room):
            map_room = np.empty(2 * length * len(bucket), np.int64)
        product, outer_states = tile_room[:cells], digits[:outer]
        for index, factor in enumerate(bucket):
            for edge in range(bounds[factor], bounds[factor + 1]):
                stride_of[scopes[edge]] = strides[edge]
            places = map_room[index * length :]
            places[0] = starts[factor] + lowest * stride_of[variable]
            map_tile(sizes, scope, outer, variable, states, stride_of, places)
            for edge in range(bounds[factor], bounds[factor + 1]):
                stride_of[scopes[edge]] = 0

        for tile in range(first_tile, (end - start) // width):
            if work > quota:
                return _PAUSED, turn, tile
            work += cells * (len(bucket) + 1) * (8 if in_logs else 1)
            rest, out = tile, start + tile * width
            for axis in range(outer - 1, -1, -1):
                rest, outer_states[axis] = divmod(rest, sizes[scope[axis]])
            for cell in range(cells):
                product[cell] = 0.0 if in_logs else 1.0
            for index in range(len(bucket)):
                places = map_room[index * length :]
                shift = tile_shift(places, cells, outer_states)
                multiply_tile(product, values, places, shift, in_logs)
            message = values[out : out + width]
            if not backward:
                sum_tile(product, states, message, in_logs)
                continue
            marginal = posteriors[offsets[variable] : offsets[variable + 1]]
            posterior = posteriors[out + to_posterior :]
            weigh_tile(product, message, scales[step], posterior, marginal, in_logs)
            for index in range(len(bucket)):
                places = map_room[index * length :]
                shift = tile_shift(places, cells, outer_states) + to_posterior
                for cell in range(cells if bucket[index] >= given else 0):
                    posteriors[unsigned(places[cell] + shift)] += product[cell]
        first_tile = 0
        if not backward:
            scales[step] = _rescale(values[start:end], in_logs)
    return _DONE, 0, 0


@borrowing
def _may_underflow(starts: np.ndarray, values: np.ndarray, factors: np.ndarray) -> bool:
    """Whether the product of the factors' least positive values is too small to be safe."""
    bound = 1.0
    for factor in factors:
        bound *= span(values, starts[factor], starts[factor + 1])[0]
    return bound < math.exp(LOG_TINY)


@borrowing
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
