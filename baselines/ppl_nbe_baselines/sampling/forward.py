"""Forward sampling: each variable given its parents, many draws side by side."""

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, integers, unsigned
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph
from ppl_nbe_baselines.inference.streams import STEP, uniform

_LANES = 256


@kernel
def sample_forward(
    graph: FactorGraph,
    log_values: np.ndarray,
    counter: np.uint64,
    targets: np.ndarray,
    codes: np.ndarray,
    log_weights: np.ndarray,
) -> None:
    """Fill `codes`, (targets, draws) int32, and add to `log_weights`, (draws,).

    A draw's weight is the product of the factors that are no free variable's conditional; with no
    `log_values` it is skipped. A variable that has no conditional is drawn uniformly.
    """
    sizes, bounds, scopes, strides, starts, roots, heads, nodes, values = graph
    count, lanes = len(sizes), min(_LANES, codes.shape[1])
    own = integers(count, UNSET)
    for factor in range(len(heads)):
        if heads[factor] != NONE:
            own[heads[factor]] = factor
    states, inside = np.empty(count * lanes, np.int64), np.empty(lanes, np.int64)
    cells, chances = np.empty(lanes, np.int64), np.empty(lanes, np.float64)
    for first in range(0, codes.shape[1], lanes):
        width = min(lanes, codes.shape[1] - first)
        # First the variables in order, then the factors that weigh the draws.
        for turn in range(count + (len(heads) if len(log_values) else 0)):
            factor, row = own[turn] if turn < count else turn - count, turn * lanes
            if turn < count:
                for lane in range(width):
                    chances[lane] = uniform(counter + unsigned(lane) * STEP)
                    states[unsigned(row + lane)] = 0
                counter += unsigned(width) * STEP
            elif heads[factor] != NONE:
                continue

            if factor == NONE:
                for lane in range(width):
                    states[row + lane] = int(chances[lane] * sizes[turn])
                continue
            if roots[factor] == NONE:
                start = starts[factor]
                for lane in range(width):
                    cells[lane] = start
                for edge in range(bounds[factor], bounds[factor + 1] - (turn < count)):
                    other, stride = scopes[edge] * lanes, strides[edge]
                    for lane in range(width):
                        cells[lane] += stride * states[unsigned(other + lane)]
            else:
                # All the draws go down a level at a time, so that none waits on another.
                for lane in range(width):
                    cells[lane], inside[lane] = roots[factor], lane
                remaining = width
                while remaining:
                    walking, remaining = remaining, 0
                    for place in range(walking):
                        lane = inside[place]
                        node = cells[unsigned(lane)]
                        code = states[unsigned(nodes[unsigned(node)] * lanes + lane)]
                        node = cells[unsigned(lane)] = nodes[unsigned(node + 1 + code)]
                        inside[unsigned(remaining)] = lane
                        remaining += node >= 0
                for lane in range(width):
                    cells[lane] = ~cells[lane]

            if turn < count:  # The child's states lie side by side, from the cell of its first.
                for code in range(sizes[turn] - 1):
                    for lane in range(width):
                        chances[lane] -= values[unsigned(cells[lane] + code)]
                        states[unsigned(row + lane)] += chances[lane] >= 0
            else:
                for lane in range(width):
                    log_weights[unsigned(first + lane)] += log_values[unsigned(cells[lane])]
        for index in range(len(targets)):
            row = targets[index] * lanes
            for lane in range(width):
                codes[index, unsigned(first + lane)] = states[unsigned(row + lane)]
