"""Forward sampling: each variable given its parents, many draws side by side."""

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel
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
    sizes, heads, lanes = graph.sizes, graph.heads, min(_LANES, codes.shape[1])
    own = integers(len(sizes), UNSET)
    for factor in range(len(heads)):
        if heads[factor] != NONE:
            own[heads[factor]] = factor
    states, inside = np.empty(len(sizes) * lanes, np.int64), np.empty(lanes, np.int64)
    all_cells, chances = np.empty(lanes, np.int64), np.empty(lanes, np.float64)
    for first in range(0, codes.shape[1], lanes):
        width = min(lanes, codes.shape[1] - first)
        cells = all_cells[:width]
        for variable in range(len(sizes)):
            row = variable * lanes
            for lane in range(width):
                chances[lane] = uniform(counter + unsigned(lane) * STEP)
                states[unsigned(row + lane)] = 0
            counter += unsigned(width) * STEP
            if own[variable] == NONE:
                for lane in range(width):
                    states[row + lane] = int(chances[lane] * sizes[variable])
                continue
            _locate(graph, own[variable], states, lanes, inside, cells)
            # The child's states lie side by side, from the cell of its first.
            for code in range(sizes[variable] - 1):
                for lane in range(width):
                    chances[lane] -= graph.values[unsigned(cells[lane] + code)]
                    states[unsigned(row + lane)] += chances[lane] >= 0
        for factor in range(len(heads) if len(log_values) else 0):
            if heads[factor] == NONE:
                _locate(graph, factor, states, lanes, inside, cells)
                for lane in range(width):
                    log_weights[unsigned(first + lane)] += log_values[unsigned(cells[lane])]
        for index in range(len(targets)):
            row = targets[index] * lanes
            for lane in range(width):
                codes[index, unsigned(first + lane)] = states[unsigned(row + lane)]


@folded
def _locate(
    graph: FactorGraph,
    factor: int,
    states: np.ndarray,
    lanes: int,
    inside: np.ndarray,
    cells: np.ndarray,
) -> None:
    """`cell_of` for each draw of the flattened (variables, lanes) states. `inside` is scratch."""
    if graph.roots[factor] == NONE:
        start, last = graph.starts[factor], graph.bounds[factor + 1]
        for lane in range(len(cells)):
            cells[lane] = start
        # A child that is still to be drawn is at state 0, and adds nothing.
        for edge in range(graph.bounds[factor], last - (graph.heads[factor] != NONE)):
            row, stride = graph.scopes[edge] * lanes, graph.strides[edge]
            for lane in range(len(cells)):
                cells[lane] += stride * states[unsigned(row + lane)]
        return
    # All the draws go down the tree a level at a time, so that none waits on another.
    nodes, remaining = graph.nodes, len(cells)
    for lane in range(len(cells)):
        cells[lane], inside[lane] = graph.roots[factor], lane
    while remaining:
        descending, remaining = remaining, 0
        for place in range(descending):
            lane = inside[place]
            node = cells[unsigned(lane)]
            code = states[unsigned(nodes[unsigned(node)] * lanes + lane)]
            node = cells[unsigned(lane)] = nodes[unsigned(node + 1 + code)]
            inside[unsigned(remaining)] = lane
            remaining += node >= 0
    for lane in range(len(cells)):
        cells[lane] = ~cells[lane]
