"""Belief propagation for many rows of evidence in one call, with no return to Python between."""

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import FALSE, ZERO, integers, reals
from ppl_nbe_baselines.inference.feasibility import quickly_possible
from ppl_nbe_baselines.inference.graph import FactorGraph
from ppl_nbe_baselines.inference.messages import final_beliefs, propagate, uniform_messages
from ppl_nbe_baselines.inference.relevance import RELEVANT, SEPARATED, Topology, sort_parts
from ppl_nbe_baselines.inference.restriction import restrict


@kernel
def propagate_rows(
    graph: FactorGraph,
    topology: Topology,
    codes: np.ndarray,
    target: int,
    table_cells: int,
    passes: int,
    damping: float,
    tolerance: float,
    beliefs: np.ndarray,
) -> None:
    """Fill `beliefs`, (rows, target's states), from the (rows, variables) evidence.

    A row is left as it is unless its evidence is soon shown possible and its messages settle.
    """
    nothing, no_weights = integers(ZERO, ZERO), reals(ZERO, 0.0)
    targets, slots = integers(ZERO + 1, target), integers(len(graph.sizes), ZERO)
    for row in range(len(codes)):
        observed = offset = 0
        for variable, size in enumerate(graph.sizes):
            slots[observed] = offset + codes[row, variable]
            observed, offset = observed + (codes[row, variable] >= 0), offset + size
        relevance, separated = sort_parts(
            graph, topology, slots[:observed], nothing, targets, FALSE
        )
        for kind in range(SEPARATED if separated else RELEVANT, RELEVANT + 1):
            part, numbers, log_constant = restrict(
                graph, topology.order, relevance, kind, no_weights, table_cells
            )
            if log_constant == -np.inf or not quickly_possible(part):
                break
            if kind == RELEVANT:
                messages = uniform_messages(part)
                if propagate(part, messages, ZERO, passes, damping, tolerance, FALSE) <= tolerance:
                    own = final_beliefs(messages)[messages.offsets[numbers[target]] :]
                    for code in range(beliefs.shape[1]):
                        beliefs[row, code] = own[code]
