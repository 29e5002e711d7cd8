"""A network of tables, with its graph from pgmpy's hill climbing."""

import math
import warnings
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import xlogy

from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_HILL_CLIMB_VARIABLES
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.schema import Schema
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.learning.fixed_network import Families, count_families, estimate
from ppl_nbe_baselines.learning.learner import NetworkLearner, require_positive


class HillClimbNetwork(NetworkLearner):
    """The graph that pgmpy's `HillClimbSearch` finds by BIC, with smoothed counts as its tables.

    An empty cell is one more state. The same rows always give the same network.

    Args:
        max_parents: The most parents of one variable; by default BIC alone decides.
        pseudo_count: Added to every cell of every table.
        refit: Learn from the validation rows too.
        categorical, continuous: As in `infer_schema`. A continuous column is an error.
        random_state: Unused: nothing here is random.
    """

    def __init__(
        self,
        *,
        max_parents: int | None = None,
        pseudo_count: float = 0.1,
        refit: bool = True,
        categorical: Columns = None,
        continuous: Columns = None,
        random_state: Seed = None,
    ):
        self.max_parents = max_parents
        self.pseudo_count = pseudo_count
        self.refit = refit
        self.categorical = categorical
        self.continuous = continuous
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Learn from the rows of `X`, and those of `validation` if `refit` is set."""
        require_positive(pseudo_count=self.pseudo_count)
        if self.max_parents is not None:
            require_positive(max_parents=self.max_parents)
        schema, codes = self._encode_together(X, validation)
        if len(schema) > MAX_HILL_CLIMB_VARIABLES:
            raise Declined(
                f"hill climbing takes up to {MAX_HILL_CLIMB_VARIABLES} columns, and the table has "
                f"{len(schema):,}; use TreeNetwork"
            )
        families = _climb(schema, codes, self.max_parents)
        counts = count_families(schema, families, codes)
        self.network_ = estimate(schema, families, counts, self.pseudo_count)
        return self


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


def _climb(schema: Schema, codes: np.ndarray, max_parents: int | None) -> Families:
    """Run pgmpy's search on variables named by position.

    It breaks ties by the order of a set of names, which for text depends on PYTHONHASHSEED and
    for integers does not. The score is pgmpy's BIC, counted from codes and never forgotten.
    """
    with warnings.catch_warnings():  # pgmpy warns of its own use of a module that it deprecates.
        warnings.filterwarnings("ignore", "`pgmpy.estimators", FutureWarning)
        from pgmpy.causal_discovery import HillClimbSearch
        from pgmpy.structure_score import BaseStructureScore

    @cache
    def family_score(child: int, parents: tuple[int, ...]) -> float:
        return bic(schema, codes, (*sorted(parents), child))

    # The search reads only the names of this table.
    names = pd.DataFrame(np.zeros((2, len(schema)), int))
    score = BaseStructureScore(names)
    score.local_score = family_score
    search = HillClimbSearch(
        score, max_indegree=max_parents, return_type="dag", show_progress=False
    )
    graph = search.fit(names).causal_graph_
    return [(*sorted(graph.predecessors(child)), child) for child in range(len(schema))]
