"""Hill climbing over graphs, with the moves and the tabu list of pgmpy's `HillClimbSearch`.

pgmpy lists a step's moves in the order of a set, which depends on PYTHONHASHSEED, and walks every
path of the graph to check them, which on a dense one does not end. Here they come in a fixed order,
from each variable's descendants and from scores that are remembered.
"""

import math
from collections import deque
from collections.abc import Iterator
from functools import cache

import networkx as nx
import numpy as np
from scipy.special import xlogy

from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.learning.fixed_network import Families, count_families

Move = tuple[str, tuple[int, int]]
"""What is done to an edge, "+", "-" or "flip", and the edge."""

_TABU_MOVES, _LEAST_GAIN = 100, 1e-4
_UNDOING = {"+": "-", "-": "+", "flip": "flip"}


def bic(schema: Schema, codes: np.ndarray, family: tuple[int, ...]) -> float:
    """A family's greatest log likelihood, less ½ log(rows) for each free parameter."""
    *parent_sizes, states = schema.sizes[list(family)].tolist()
    rows = codes.shape[1]
    penalty = math.log(rows) / 2 * math.prod(parent_sizes) * (states - 1)
    if parent_sizes and penalty > math.log(rows) / 2 * states + rows * math.log(states):
        return -math.inf  # Even a perfect fit would score below no parents: skip the counting.
    [counts] = count_families(schema, [family], codes)
    totals = counts.sum(axis=-1)
    return float(xlogy(counts, counts).sum() - xlogy(totals, totals).sum() - penalty)


def climb(schema: Schema, codes: np.ndarray, max_parents: int | None) -> Families:
    """The families of the graph at which no added, removed or reversed edge raises BIC."""

    @cache
    def gains(child: int, parents: frozenset[int]) -> np.ndarray:
        """What each variable gains by joining these parents or, if it is one, by leaving them."""
        changed = (sorted((parents ^ {other}) - {child}) for other in range(len(schema)))
        scores = [bic(schema, codes, (*others, child)) for others in changed]
        return np.round(np.array(scores) - scores[child], 6)  # So that ties are exact.

    graph, tabu = nx.empty_graph(len(schema), nx.DiGraph), deque[Move](maxlen=_TABU_MOVES)
    while True:
        current = [gains(child, frozenset(graph.predecessors(child))) for child in graph]
        moves = _moves(graph, current, set(tabu), max_parents or math.inf)
        (kind, edge), gain = max(moves, key=lambda move: move[1], default=(("+", (0, 0)), 0.0))
        if gain < _LEAST_GAIN:
            return [(*sorted(graph.predecessors(child)), child) for child in graph]
        if kind != "+":
            graph.remove_edge(*edge)
        if kind != "-":
            graph.add_edge(*(edge[::-1] if kind == "flip" else edge))
        tabu.append((_UNDOING[kind], edge))


def _moves(
    graph: nx.DiGraph, gains: list[np.ndarray], tabu: set[Move], max_parents: float
) -> Iterator[tuple[Move, float]]:
    """Every removal and reversal, and the best addition for each child, with their gains."""
    has_room = [graph.in_degree(child) < max_parents for child in graph]
    reaches = np.eye(len(graph), dtype=bool)
    for parent in reversed(list(nx.topological_sort(graph))):
        reaches[parent] |= reaches[list(graph.successors(parent))].any(axis=0)

    closed = reaches.copy()  # closed[child, parent]: that edge may not be added.
    for parent, child in [*graph.edges, *(edge for kind, edge in tabu if kind == "+")]:
        closed[child, parent] = True
    for child in graph:
        if has_room[child]:
            offers = np.where(closed[child], -np.inf, gains[child])
            yield ("+", (int(offers.argmax()), child)), offers.max()

    for edge in graph.edges:
        parent, child = edge
        if ("-", edge) not in tabu:
            yield ("-", edge), gains[child][parent]
        only_path = reaches[list(graph.successors(parent)), child].sum() == 1
        if only_path and has_room[parent] and not {("flip", edge), ("flip", edge[::-1])} & tabu:
            yield ("flip", edge), gains[child][parent] + gains[parent][child]
