"""The paper's network learner: a decision tree for each variable, in the style of WinMine."""

from typing import Any, Self

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.schema import Schema
from ppl_nbe.tables.splits import Seed, hold_out
from ppl_nbe_baselines.learning.forest import Forest
from ppl_nbe_baselines.learning.learner import NetworkLearner, require_positive
from ppl_nbe_baselines.networks.network import Network

KAPPAS = (0.0001, 0.001, 0.01, 0.1, 1.0)


class TreeNetwork(NetworkLearner):
    """A Bayesian network whose conditionals are decision trees, all grown together.

    Each step makes the split, in any tree, that raises the Bayesian score most and closes no
    cycle. A split sets one state of a variable against the rest, or gives each state a branch.
    An empty cell is one more state.

    Args:
        kappa: The structure prior, in (0, 1]: each free parameter costs log κ. By default κ starts
            at 0.0001 and grows tenfold until the score of the hold-out rows falls.
        min_rows: The fewest training rows in a leaf.
        pseudo_count: The Dirichlet prior's count for each state at a leaf.
        refit: Learn the final network from the training and hold-out rows together.
        categorical, continuous: As in `infer_schema`. A continuous column is an error.
        random_state: Chooses the hold-out rows, when `fit` is given none.

    Attributes:
        network_: The learned `Network`.
        kappa_: The κ that it was learned with.
        history_: A row for each κ tried, with the hold-out score and the number of leaves.

    >>> table = pd.DataFrame({"rain": [0, 1] * 50, "wet": ["no", "yes"] * 50})
    >>> TreeNetwork(random_state=0).fit(table).network_.edges
    [('wet', 'rain')]
    """

    def __init__(
        self,
        *,
        kappa: float | None = None,
        min_rows: int = 10,
        pseudo_count: float = 1.0,
        refit: bool = True,
        categorical: Columns = None,
        continuous: Columns = None,
        random_state: Seed = None,
    ):
        self.kappa = kappa
        self.min_rows = min_rows
        self.pseudo_count = pseudo_count
        self.refit = refit
        self.categorical = categorical
        self.continuous = continuous
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Learn from the rows of `X`. `validation` is the caller's own hold-out rows."""
        self._check_settings()
        self._trials: list[tuple[float, float, int]] = []
        if self.kappa is not None:
            self.kappa_ = self.kappa
            self.network_ = self._grow(*self._encode_together(X, validation))
        else:
            schema, parts = self._encode(X, validation)
            if validation is None:
                split = hold_out(parts[0].shape[1], self.random_state)
                parts = [parts[0].take(rows, axis=1) for rows in split]
            self.kappa_, self.network_ = self._tune(schema, *parts)
            if self.refit:
                self.network_ = self._grow(schema, np.hstack(parts))
        self.history_ = pd.DataFrame(self._trials, columns=["kappa", "hold_out_score", "leaves"])
        return self

    def _tune(self, schema: Schema, kept: np.ndarray, held: np.ndarray) -> tuple[float, Network]:
        """Raise κ until the hold-out score falls, growing the same trees further each time."""
        forest = self._forest(schema, kept)
        best_score = -np.inf
        for kappa in KAPPAS:
            forest.grow(kappa)
            network = forest.network()
            score = float(network.log_likelihoods(held).mean())
            leaves = sum(len(tree.distributions) for tree in network.conditionals)
            self._trials.append((kappa, score, leaves))
            if score < best_score:
                break
            best_score, best = score, (kappa, network)
        return best

    def _grow(self, schema: Schema, codes: np.ndarray) -> Network:
        forest = self._forest(schema, codes)
        forest.grow(self.kappa_)
        return forest.network()

    def _forest(self, schema: Schema, codes: np.ndarray) -> Forest:
        return Forest(schema, codes, float(self.pseudo_count), int(np.ceil(self.min_rows)))

    def _check_settings(self) -> None:
        require_positive(min_rows=self.min_rows, pseudo_count=self.pseudo_count)
        if self.kappa is not None:
            require_positive(kappa=self.kappa)
            if self.kappa > 1:
                raise InputError(f"kappa must be at most 1, not {self.kappa!r}")
