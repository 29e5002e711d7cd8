"""The product of a bucket's factors, formed a tile at a time so that it is never stored whole.

A tile is every state of the bucket's variable, by every state of its message's last few axes. The
other axes are *outer*: each of their configurations has a tile.
"""

import numpy as np

from ppl_nbe.runtime.jit import folded
from ppl_nbe_baselines.inference.exponentials import quick_exp, quick_log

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
def next_tile(
    sizes: np.ndarray, scope: np.ndarray, tile: int, afresh: bool, outer_states: np.ndarray
) -> None:
    """Set the states of the outer axes for a tile: `afresh`, or from those of the tile before."""
    for axis in range(len(outer_states) - 1, -1, -1):
        if afresh:
            tile, outer_states[axis] = divmod(tile, sizes[scope[axis]])
        elif outer_states[axis] + 1 < sizes[scope[axis]]:
            outer_states[axis] += 1
            break
        else:
            outer_states[axis] = 0


@folded
def reduce_tile(
    product: np.ndarray, states: int, power: float, message: np.ndarray, in_logs: bool
) -> None:
    """Sum or maximise a (states, width) tile over its first axis, as in `Buckets`.

    A power between zero and one needs logarithms. The tile is overwritten.
    """
    width, adds = len(message), power > 0 and not in_logs
    for cell in range(width):
        message[cell] = product[cell]
    for code in range(1, states):
        row = product[code * width :]
        for cell in range(width):
            so_far, term = message[cell], row[cell]
            message[cell] = so_far + term if adds else (term if term > so_far else so_far)
    if in_logs and power > 0 and states > 1:
        for cell in range(width):
            product[cell] = quick_exp((product[cell] - message[cell]) / power)
        for code in range(1, states):
            row = product[code * width :]
            for cell in range(width):
                product[cell] += quick_exp((row[cell] - message[cell]) / power)
        for cell in range(width):
            message[cell] += power * quick_log(product[cell])


@folded
def weigh_tile(
    product: np.ndarray,
    message: np.ndarray,
    scale: float,
    power: float,
    posterior: np.ndarray,
    marginal: np.ndarray,
    in_logs: bool,
) -> float:
    """Turn a tile of products into posteriors, and add them to the variable's marginal.

    In logarithms, it returns the tile's part of the variable's entropy given the message's.
    """
    width, divisor, entropy = len(message), quick_exp(scale), 0.0
    for code in range(len(marginal)):
        row, total = product[code * width :], 0.0
        if in_logs:
            for cell in range(width):
                log_share = (row[cell] - message[cell] - scale) / power
                joint = row[cell] = posterior[cell] * quick_exp(log_share)
                total, entropy = total + joint, entropy - (joint * log_share if joint > 0 else 0.0)
        else:
            for cell in range(width):
                share = row[cell] / (message[cell] * divisor)
                joint = row[cell] = posterior[cell] * share if posterior[cell] > 0 else 0.0
                total += joint
        marginal[code] += total
    return entropy
