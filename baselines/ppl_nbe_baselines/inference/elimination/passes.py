"""Summing variables out of a factor graph, and passing back for marginals."""

import math
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.runtime.jit import allocation_free, kernel
from ppl_nbe_baselines.inference.compiling import ZERO, integers
from ppl_nbe_baselines.inference.elimination.buckets import Buckets, fill_buckets
from ppl_nbe_baselines.inference.elimination.inputs import (
    credit_inputs,
    credit_steady,
    map_inputs,
    multiply_inputs,
    multiply_steady,
    sort_inputs,
)
from ppl_nbe_baselines.inference.elimination.ordering import Order
from ppl_nbe_baselines.inference.elimination.tiles import (
    TILE,
    inner_axes,
    next_tile,
    reduce_tile,
    weigh_tile,
)
from ppl_nbe_baselines.inference.graph import (
    LOG_TINY,
    NO_VALUES,
    NONE,
    NOTHING,
    FactorGraph,
    logarithms,
    span,
)

_WORK_A_CALL = 200_000_000
_DONE, _PAUSED, _UNDERFLOW = 0, 1, 2


class Elimination(NamedTuple):
    """A graph with the message of every step added as a table.

    Attributes:
        graph: Its values are logarithms if `in_logs`. Each message is scaled to a maximum of one.
        buckets: Which factors went into which message.
        scales: (steps,) the log of what each message was divided by. If one is all zero, that is
            -inf, and the later messages are not filled in.
        in_logs: Whether plain products might have underflowed.
    """

    graph: FactorGraph
    buckets: Buckets
    scales: np.ndarray
    in_logs: bool

    @property
    def log_total(self) -> float:
        """The log of the constant that was taken out: of the whole sum, if no variable is left."""
        return sum(self.scales.tolist())

    @property
    def given_cells(self) -> int:
        """How many of the graph's values are those of the factors that it started with."""
        return self.graph.starts[-1 - len(self.scales)]

    def require_possible(self) -> "Elimination":
        if self.log_total == -math.inf:
            raise ImpossibleEvidence
        return self


class Beliefs(NamedTuple):
    """What a pass back through a complete elimination adds up.

    Attributes:
        places: (steps,) where each step's part of `marginals` begins.
        marginals: The posterior of each step's variable.
        entropies: (steps,) its entropy given the variables of the step's message, if in logs.
        separators: The posterior of every cell of every message.
    """

    places: np.ndarray
    marginals: np.ndarray
    entropies: np.ndarray
    separators: np.ndarray


_FORWARD = Beliefs(NOTHING, NO_VALUES, NO_VALUES, NO_VALUES)


def eliminate(graph: FactorGraph, order: Order, apart: np.ndarray = NOTHING) -> Elimination:
    """Sum out the variables of `order`. Only factors with NONE in `apart` take part."""
    return send_messages(*fill_buckets(graph, order, apart), False)


def send_messages(
    graph: FactorGraph, buckets: Buckets, in_logs: bool, fixed: np.ndarray = NOTHING
) -> Elimination:
    """Fill in the messages: as plain numbers while that is safe, else in logarithms.

    If there is a `fixed`, it has an entry for each variable: the one state to count, or NONE.
    """
    elimination = Elimination(graph, buckets, np.zeros(len(buckets.variables)), in_logs)
    if _run(elimination, fixed, _FORWARD) != _UNDERFLOW:
        return elimination
    inputs = graph.values[: elimination.given_cells]
    inputs[:] = logarithms(inputs)
    return send_messages(graph, buckets, True, fixed)


def empty_beliefs(elimination: Elimination, places: np.ndarray) -> Beliefs:
    """Room for `pass_back`, with each step's marginal at its entry in `places`."""
    graph, steps = elimination.graph, elimination.buckets.variables
    slots, cells = graph.sizes[steps].sum(), len(graph.values) - elimination.given_cells
    return Beliefs(places, np.empty(slots), np.empty(len(steps)), np.empty(cells))


def pass_back(elimination: Elimination, beliefs: Beliefs) -> None:
    """Fill `beliefs`, by one pass back through a complete elimination."""
    beliefs.marginals[:] = beliefs.entropies[:] = beliefs.separators[:] = 0
    if len(beliefs.places):
        _run(elimination, NOTHING, beliefs)


def _run(elimination: Elimination, fixed: np.ndarray, beliefs: Beliefs) -> int:
    """Call the kernel until it is through: it pauses now and then so that Ctrl-C is heard."""
    graph, buckets, scales, in_logs = elimination
    fields, status, turn, tile = (graph[:], buckets[:], beliefs[:]), _PAUSED, 0, 0
    while status == _PAUSED:
        status, turn, tile = _pass(fields, scales, in_logs, fixed, turn, tile, _WORK_A_CALL)
    return status


@kernel
def _pass(
    fields: Any,
    scales: np.ndarray,
    in_logs: bool,
    fixed: np.ndarray,
    first_turn: int,
    first_tile: int,
    quota: int,
) -> tuple[int, int, int]:
    """Go through the buckets from a given place, for about `quota` cells; say how far it got.

    Forward, with empty `beliefs`: message(s) = Σ_v Π inputs(v, s).
    Backward: P(v, s) = P(s) Π inputs(v, s) / message(s), which is added to the posterior of v and
    to that of each message among the inputs. With a power, see `Buckets`.

    `fields` are the graph, its buckets and the beliefs as plain tuples, which come in more quickly.
    """
    graph, (variables, powers, _, firsts, inputs) = FactorGraph(*fields[0]), fields[1]
    (sizes, bounds, scopes, _, starts, _, _, _, values), beliefs = graph, Beliefs(*fields[2])
    given, backward = len(starts) - 1 - len(variables), len(beliefs.places) > 0
    stride_of, digits, work = integers(len(sizes) + 1, ZERO), integers(len(sizes), ZERO), 0
    tile_room, map_room = np.empty(3 * TILE, np.float64), np.empty(4 * TILE, np.int64)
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
            beliefs.separators[start - starts[given]] = 1.0

        outer, width = inner_axes(sizes, scope, states)
        cells, length = width * states, width * states + outer + 1
        if 3 * cells > len(tile_room):
            tile_room = np.empty(3 * cells, np.float64)
        if length * len(bucket) > len(map_room):
            map_room = np.empty(2 * length * len(bucket), np.int64)
        product, steady, summed = tile_room[:cells], tile_room[cells:], tile_room[2 * cells :]
        maps, outer_states = map_room[: length * len(bucket)].reshape(-1, length), digits[:outer]
        map_inputs(graph, bucket, scope, outer, variable, lowest, states, stride_of, maps)
        kept = cells * sort_inputs(maps, cells, width)
        steady, summed, tile = steady[:kept], summed[:kept], first_tile
        multiply_steady(steady, summed, values, maps, in_logs)

        while tile < (end - start) // width and work <= quota:
            work += cells * (len(bucket) + 4)
            next_tile(sizes, scope, tile, tile == first_tile, outer_states)
            multiply_inputs(product, steady, width, values, maps, outer_states, in_logs)
            message, tile = values[start + tile * width :][:width], tile + 1
            if not backward:
                reduce_tile(product, states, powers[step], message, in_logs)
                continue
            marginal = beliefs.marginals[beliefs.places[step] :][:states]
            posterior = beliefs.separators[start + (tile - 1) * width - starts[given] :]
            beliefs.entropies[step] += weigh_tile(
                product, message, scales[step], powers[step], posterior, marginal, in_logs
            )
            credit_inputs(
                product, summed, width, maps, outer_states, starts[given], beliefs.separators
            )
        if backward:
            credit_steady(summed, maps, starts[given], beliefs.separators)
        if tile < (end - start) // width:
            return _PAUSED, turn, tile
        first_tile = 0
        if not backward:
            scales[step] = _rescale(values[start:end], in_logs)
            if scales[step] == -math.inf:
                break
    return _DONE, 0, 0


@allocation_free
def _may_underflow(starts: np.ndarray, values: np.ndarray, factors: np.ndarray) -> bool:
    """Whether the product of the factors' least positive values is too small to be safe."""
    bound = 1.0
    for factor in factors:
        bound *= span(values, starts[factor], starts[factor + 1])[0]
    return bound < math.exp(LOG_TINY)


@allocation_free
def _rescale(message: np.ndarray, in_logs: bool) -> float:
    """Scale a message to a maximum of one, and return the log of the divisor."""
    if not in_logs:
        high = span(message, ZERO, len(message))[1]
        for cell in range(len(message) if high else 0):
            message[cell] /= high
        return math.log(high)
    high = -math.inf
    for cell in range(len(message)):
        if message[cell] > high:
            high = message[cell]
    for cell in range(len(message) if high > -math.inf else 0):
        message[cell] -= high
    return high
