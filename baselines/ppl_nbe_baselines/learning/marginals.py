"""The baseline that any model must beat: every column on its own."""

from typing import Any, Self

from ppl_nbe.arguments import Seed, require_positive
from ppl_nbe.tables.column_types import Columns
from ppl_nbe_baselines.learning.fixed_network import count_families, estimate
from ppl_nbe_baselines.learning.learner import NetworkLearner


class Marginals(NetworkLearner):
    """The product of the columns' marginals: a network with no edges.

    Args:
        pseudo_count: Added to the count of every state. An empty cell is one more state.
        refit: Count the validation rows too.
        categorical, continuous: As in `infer_schema`. A continuous column is an error.
        random_state: Unused: nothing here is random.

    Examples:
        >>> Marginals().fit([["a"], ["a"], ["b"]]).network_.conditionals[0].probabilities
        array([0.65625, 0.34375])
    """

    def __init__(
        self,
        *,
        pseudo_count: float = 0.1,
        refit: bool = True,
        categorical: Columns = None,
        continuous: Columns = None,
        random_state: Seed = None,
    ):
        self.pseudo_count = pseudo_count
        self.refit = refit
        self.categorical = categorical
        self.continuous = continuous
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Count the rows of `X`, and those of `validation` if `refit` is set."""
        require_positive("pseudo_count", self.pseudo_count)
        schema, codes = self._encode_together(X, validation)
        families = [(child,) for child in range(len(schema))]
        counts = count_families(schema, families, codes)
        self.network_ = estimate(schema, families, counts, self.pseudo_count)
        return self
