"""The joint of the few variables that nearly complete evidence leaves, by trying all their states.

For such a query, planning an elimination would take many times as long as the sum itself.
"""

from typing import Any

import numpy as np

from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import UNSET, ZERO, integers
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, cell_of, next_configuration
from ppl_nbe_baselines.inference.relevance import Topology

MOST_FREE = 8
"""With more variables unobserved than this, it is not worth trying."""

_MOST_READS = 4096
_TINY = 1e-250


@kernel
def enumerate_joint(
    graph_fields: Any, topology_fields: Any, slots: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The flattened posterior of the targets given observed slots.

    It is empty if there is too much to read, or the evidence is impossible or might underflow.
    """
    graph, topology = FactorGraph(*graph_fields), Topology(*topology_fields)
    sizes, nothing = graph.sizes, np.empty(0, np.float64)
    state, touched = integers(len(sizes), UNSET), integers(len(graph.roots), ZERO)
    for slot in slots:
        state[topology.owners[slot]] = topology.codes[slot]
    free, count, configurations = integers(len(sizes) - len(slots), ZERO), 0, 1.0
    for variable in range(len(sizes)):
        if state[variable] == NONE:
            free[count], state[variable], count = variable, 0, count + 1
            configurations *= sizes[variable]
            for place in range(topology.firsts[variable], topology.firsts[variable + 1]):
                touched[topology.factors[place]] = 1
    count = 0
    for factor in range(len(touched)):
        if touched[factor]:
            touched[count], count = factor, count + 1
        elif topology.zeros[factor] and graph.values[cell_of(graph, factor, state)] == 0:
            return nothing
    if configurations * (count + 1) > _MOST_READS:
        return nothing

    cells, total = 1, 0.0
    for target in targets:
        cells *= sizes[target]
    table = np.zeros(cells)
    for _ in range(int(configurations)):
        product, cell = 1.0, 0
        for factor in touched[:count]:
            value = graph.values[cell_of(graph, factor, state)]
            if value and product * value < _TINY:
                return nothing
            product *= value
            if not product:
                break
        for target in targets:
            cell = cell * sizes[target] + state[target]
        table[cell], total = table[cell] + product, total + product
        next_configuration(sizes, free, state)
    for cell in range(cells):
        table[cell] /= total
    return table if total else nothing
