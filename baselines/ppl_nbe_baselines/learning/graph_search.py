"""pgmpy's hill climbing over graphs, made repeatable and quick.

pgmpy lists a step's moves in the order of a set, which depends on PYTHONHASHSEED, and walks every
path of the graph to check them, which on a dense one does not end. The subclass here offers the
same moves in a fixed order, from each variable's descendants and from scores that it remembers.
"""

import math
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import xlogy

from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.learning.fixed_network import Families, count_families

with warnings.catch_warnings():  # pgmpy warns of its own use of a module that it deprecates.
    warnings.filterwarnings("ignore", "`pgmpy.estimators", FutureWarning)
    from pgmpy.causal_discovery import HillClimbSearch
    from pgmpy.structure_score import BaseStructureScore

Move = tuple[str, tuple[int, int]]
"""As pgmpy has it: "+", "-" or "flip", and an edge."""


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

    names = pd.DataFrame(np.zeros((2, len(schema)), int))  # pgmpy reads only its columns.
    search = _Search(
        _Scores(names, schema, codes),
        max_indegree=max_parents,
        return_type="dag",
        show_progress=False,
    )
    graph = search.fit(names).causal_graph_
    return [(*sorted(graph.predecessors(child)), child) for child in range(len(schema))]


class _Scores(BaseStructureScore):
    """BIC from codes, for variables named by position."""

    def __init__(self, names: pd.DataFrame, schema: Schema, codes: np.ndarray):
        super().__init__(names)
        self.schema, self.codes = schema, codes
        self.gains = cache(self._gains)

    def _local_score(self, variable: int, parents: Iterable[int]) -> float:
        return bic(self.schema, self.codes, (*parents, variable))

    def _gains(self, child: int, parents: frozenset[int]) -> np.ndarray:
        """What each variable gains by joining these parents or, if it is one, by leaving them."""
        scores = [
            self._local_score(child, sorted((parents ^ {other}) - {child}))
            for other in range(len(self.schema))
        ]
        return np.round(np.array(scores) - scores[child], 6)  # So that ties are exact.


class _Search(HillClimbSearch):
    def _legal_operations_dag(
        self, model: Any, scoring_method: _Scores, tabu_list: Any, max_indegree: float, **_: Any
    ) -> Iterator[tuple[Move, float]]:
        """Every removal and reversal, and the best addition for each child, with their gains."""
        gains = [scoring_method.gains(v, frozenset(model.predecessors(v))) for v in model]
        has_room = [model.in_degree(v) < max_indegree for v in model]
        reaches = np.eye(len(model), dtype=bool)
        for parent in reversed(list(nx.topological_sort(model))):
            reaches[parent] |= reaches[list(model.successors(parent))].any(axis=0)

        tabu = set(tabu_list)
        closed = reaches.copy()  # closed[child, parent]: that edge may not be added.
        for parent, child in [*model.edges, *(edge for kind, edge in tabu if kind == "+")]:
            closed[child, parent] = True
        for child in model:
            if has_room[child]:
                offers = np.where(closed[child], -np.inf, gains[child])
                yield ("+", (int(offers.argmax()), child)), offers.max()

        for edge in model.edges:
            parent, child = edge
            if ("-", edge) not in tabu:
                yield ("-", edge), gains[child][parent]
            only_path = reaches[list(model.successors(parent)), child].sum() == 1
            if only_path and has_room[parent] and not {("flip", edge), ("flip", edge[::-1])} & tabu:
                yield ("flip", edge), gains[child][parent] + gains[parent][child]
