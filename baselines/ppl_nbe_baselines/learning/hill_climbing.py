"""A network of tables, with its graph from hill climbing."""

from typing import Any, Self

from ppl_nbe.arguments import Seed, require_positive, require_whole
from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_HILL_CLIMB_VARIABLES
from ppl_nbe.tables.column_types import Columns
from ppl_nbe_baselines.learning.fixed_network import count_families, estimate
from ppl_nbe_baselines.learning.graph_search import climb
from ppl_nbe_baselines.learning.learner import NetworkLearner


class HillClimbNetwork(NetworkLearner):
    """The graph that hill climbing finds by BIC, with smoothed counts as its tables.

    The search is that of pgmpy's `HillClimbSearch`, with ties broken in a fixed order.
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
        require_positive("pseudo_count", self.pseudo_count)
        if self.max_parents is not None:
            require_whole("max_parents", self.max_parents, 1)
        schema, codes = self._encode_together(X, validation)
        if len(schema) > MAX_HILL_CLIMB_VARIABLES:
            raise Declined(
                f"hill climbing takes up to {MAX_HILL_CLIMB_VARIABLES} columns, and the table has "
                f"{len(schema):,}; use TreeNetwork"
            )
        families = climb(schema, codes, self.max_parents)
        counts = count_families(schema, families, codes)
        self.network_ = estimate(schema, families, counts, self.pseudo_count)
        return self
