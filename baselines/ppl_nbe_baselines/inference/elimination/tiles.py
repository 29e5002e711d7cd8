"""The product of a bucket's factors, formed a tile at a time so that it is never stored whole.

A tile is every state of the bucket's variable, by every state of its message's last few axes. The
other axes are *outer*: each of their configurations has a tile.
"""

import math

import numpy as np

from ppl_nbe.runtime.jit import folded
from ppl_nbe_baselines.inference.compiling import unsigned

TILE = 512
"""About this many cells, to stay in the fastest cache."""


@folded
def inner_axes(sizes: np.ndarray, scope: np.ndarray, states: int) -> tuple[int, int]:
    """The number of a message's axes that are outer, and the configurations of the rest."""
    outer, width = len(scope), 1
    while outer and (width * states < 16 or width * states * sizes[scope[outer - 1]] <= TILE):
        outer -= 1
        width *= sizes[scope[outer]]
    return outer, width


@folded
def map_tile(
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
def tile_shift(places: np.ndarray, cells: int, outer_states: np.ndarray) -> int:
    """How far a factor's cells for a tile lie from those for the first."""
    shift = 0
    for axis in range(len(outer_states)):
        shift += outer_states[axis] * places[cells + axis]
    return shift


@folded
def multiply_tile(
    product: np.ndarray, values: np.ndarray, places: np.ndarray, shift: int, in_logs: bool
) -> None:
    """Multiply a factor into a tile."""
    for cell in range(len(product)):
        value = values[unsigned(places[cell] + shift)]
        product[cell] = product[cell] + value if in_logs else product[cell] * value


@folded
def sum_tile(product: np.ndarray, states: int, message: np.ndarray, in_logs: bool) -> None:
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


@folded
def weigh_tile(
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
