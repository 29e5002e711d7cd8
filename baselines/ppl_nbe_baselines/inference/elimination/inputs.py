"""Reading a bucket's inputs into a tile, and handing the tile's posterior back to them.

Each input has a row of `maps`: its place for each cell of the first tile, its stride along each
outer axis, and its kind. Small factors are mostly of two simple kinds, and cost almost nothing.
"""

import numpy as np

from ppl_nbe.runtime.jit import folded
from ppl_nbe_baselines.inference.compiling import FALSE, ZERO, unsigned
from ppl_nbe_baselines.inference.graph import FactorGraph

_STEADY, _LEVEL, _MIXED = range(3)
"""An input is the same in every tile; or has one value in each row of a tile; or neither."""


@folded
def map_inputs(
    graph: FactorGraph,
    bucket: np.ndarray,
    scope: np.ndarray,
    outer: int,
    variable: int,
    lowest: int,
    states: int,
    stride_of: np.ndarray,
    maps: np.ndarray,
) -> None:
    """Fill a row of `maps` for each input, as `_map_tile` does. `stride_of` is left as zeros."""
    for index, factor in enumerate(bucket):
        edges = range(graph.bounds[factor], graph.bounds[factor + 1])
        for edge in edges:
            stride_of[graph.scopes[edge]] = graph.strides[edge]
        maps[index, 0] = graph.starts[factor] + lowest * stride_of[variable]
        _map_tile(graph.sizes, scope, outer, variable, states, stride_of, maps[index])
        for edge in edges:
            stride_of[graph.scopes[edge]] = 0


@folded
def _map_tile(
    sizes: np.ndarray,
    scope: np.ndarray,
    outer: int,
    variable: int,
    states: int,
    stride_of: np.ndarray,
    places: np.ndarray,
) -> None:
    """From `places[0]` and a factor's strides by variable, fill in the rest of `places`.

    That is where the factor has each cell of the first tile, and then its outer strides.
    """
    filled = 1
    for axis in range(len(scope) - 1, outer - 2, -1):
        size = sizes[scope[axis]] if axis >= outer else states
        stride = stride_of[scope[axis] if axis >= outer else variable]
        for code in range(1, size):
            for cell in range(filled):
                places[unsigned(code * filled + cell)] = places[cell] + code * stride
        filled *= size
    for axis in range(outer):
        places[filled + axis] = stride_of[scope[axis]]


@folded
def sort_inputs(maps: np.ndarray, cells: int, width: int) -> bool:
    """End each row of `maps` with its input's kind; say whether any is not `_MIXED`."""
    outer, any_simple = maps.shape[1] - cells - 1, False
    for index in range(len(maps)):
        places = maps[index]
        moves = 0
        for axis in range(outer):
            moves += places[cells + axis]
        if not outer or (moves and places[width - 1] != places[0]):
            places[-1] = _MIXED
        else:
            places[-1], any_simple = _LEVEL if moves else _STEADY, True
    return any_simple


@folded
def multiply_steady(
    steady: np.ndarray, summed: np.ndarray, values: np.ndarray, maps: np.ndarray, in_logs: bool
) -> None:
    """Fill a tile with the product of the steady inputs, and clear another for their posterior."""
    for cell in range(len(steady)):
        steady[cell], summed[cell] = 0.0 if in_logs else 1.0, 0.0
    for index in range(len(maps)):
        places = maps[index]
        if places[-1] == _STEADY:
            _multiply_tile(steady, values, places, ZERO, FALSE, in_logs)


@folded
def multiply_inputs(
    product: np.ndarray,
    steady: np.ndarray,
    width: int,
    values: np.ndarray,
    maps: np.ndarray,
    outer_states: np.ndarray,
    in_logs: bool,
) -> None:
    """Fill a tile with the product of all the inputs. `steady` is empty if all are mixed."""
    one = 0.0 if in_logs else 1.0
    for cell in range(0 if len(maps) else len(product)):
        product[cell] = one
    for first in range(0, len(steady), width):
        level, row, base = one, product[first:], steady[first:]
        for index in range(len(maps)):
            places = maps[index]
            if places[-1] == _LEVEL:
                value = values[places[first] + _tile_shift(places, len(product), outer_states)]
                level = level + value if in_logs else level * value
        for cell in range(width):
            row[cell] = base[cell] + level if in_logs else base[cell] * level
    for index in range(len(maps)):
        if maps[index, -1] == _MIXED:
            shift = _tile_shift(maps[index], len(product), outer_states)
            is_first = index == 0 and not len(steady)
            _multiply_tile(product, values, maps[index], shift, is_first, in_logs)


@folded
def credit_inputs(
    posterior: np.ndarray,
    summed: np.ndarray,
    width: int,
    maps: np.ndarray,
    outer_states: np.ndarray,
    first_message: int,
    separators: np.ndarray,
) -> None:
    """Add a tile's posterior to each input that is a message. Those lie from `first_message` on.

    For the steady ones it is only added to `summed`.
    """
    for first in range(0, len(summed), width):
        total, row, sums = 0.0, posterior[first:], summed[first:]
        for cell in range(width):
            total, sums[cell] = total + row[cell], sums[cell] + row[cell]
        for index in range(len(maps)):
            places = maps[index]
            if places[-1] == _LEVEL and places[0] >= first_message:
                shift = _tile_shift(places, len(posterior), outer_states) - first_message
                separators[places[first] + shift] += total
    for index in range(len(maps)):
        places = maps[index]
        if places[-1] == _MIXED and places[0] >= first_message:
            shift = _tile_shift(places, len(posterior), outer_states) - first_message
            for cell in range(len(posterior)):
                separators[unsigned(places[cell] + shift)] += posterior[cell]


@folded
def credit_steady(
    summed: np.ndarray, maps: np.ndarray, first_message: int, separators: np.ndarray
) -> None:
    """Hand the steady messages what `credit_inputs` has summed for them."""
    for index in range(len(maps)):
        places = maps[index]
        if places[-1] == _STEADY and places[0] >= first_message:
            for cell in range(len(summed)):
                separators[places[cell] - first_message] += summed[cell]


@folded
def _tile_shift(places: np.ndarray, cells: int, outer_states: np.ndarray) -> int:
    """How far a factor's cells for a tile lie from those for the first."""
    shift = 0
    for axis in range(len(outer_states)):
        shift += outer_states[axis] * places[cells + axis]
    return shift


@folded
def _multiply_tile(
    product: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    shift: int,
    first: bool,
    in_logs: bool,
) -> None:
    """Multiply a factor into a tile; the `first` is only copied."""
    if first:
        for cell in range(len(product)):
            product[cell] = values[unsigned(places[cell] + shift)]
    elif in_logs:
        for cell in range(len(product)):
            product[cell] += values[unsigned(places[cell] + shift)]
    else:
        for cell in range(len(product)):
            product[cell] *= values[unsigned(places[cell] + shift)]
