"""The paper's network learner: a decision tree for each variable, in the style of WinMine."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ppl_nbe.arguments import Seed, require_between, require_positive, require_whole
from ppl_nbe.errors import InputError
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.schema import Schema
from ppl_nbe.tables.splits import hold_out
from ppl_nbe_baselines.learning.forest import Forest
from ppl_nbe_baselines.learning.learner import NetworkLearner
from ppl_nbe_baselines.networks.network import Network

KAPPAS = (0.0001, 0.001, 0.01, 0.1, 1.0)


class _Trial(NamedTuple):
    """The network grown at one κ, and the log probability that it gives each hold-out row."""

    kappa: float
    network: Network
    scores: np.ndarray

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def leaves(self) -> int:
        return sum(len(tree.distributions) for tree in self.network.conditionals)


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
        shrinkage: Pull each node toward its parent's estimate, as if by this many rows. WinMine
            has none; 10 to 100 suits noisy tables.
        refit: Learn the final network from the training and hold-out rows together.
        categorical, continuous: As in `infer_schema`. A continuous column is an error.
        random_state: Chooses the hold-out rows, when `fit` is given none.

    Attributes:
        network_: The learned `Network`.
        kappa_: The κ that it was learned with.
        history_: A row for each κ tried, with the hold-out score and the number of leaves.

    Examples:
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
        shrinkage: float = 0.0,
        refit: bool = True,
        categorical: Columns = None,
        continuous: Columns = None,
        random_state: Seed = None,
    ):
        self.kappa = kappa
        self.min_rows = min_rows
        self.pseudo_count = pseudo_count
        self.shrinkage = shrinkage
        self.refit = refit
        self.categorical = categorical
        self.continuous = continuous
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Learn from the rows of `X`. `validation` is the caller's own hold-out rows."""
        self._check_settings()
        trials = []
        if self.kappa is not None:
            self.kappa_ = self.kappa
            self.network_ = self._grow(*self._encode_together(X, validation))
        else:
            schema, parts = self._encode(X, validation)
            if validation is None:
                split = hold_out(parts[0].shape[1], self.random_state)
                parts = [parts[0].take(rows, axis=1) for rows in split]
            trials = self._tune(schema, *parts)
            self.kappa_, self.network_, _ = _best(trials)
            if self.refit:
                self.network_ = self._grow(schema, np.hstack(parts))
        self.history_ = pd.DataFrame(
            [(t.kappa, t.score, t.leaves) for t in trials],
            columns=["kappa", "hold_out_score", "leaves"],
        )
        return self

    def _tune(self, schema: Schema, kept: np.ndarray, held: np.ndarray) -> list[_Trial]:
        """Raise κ until the hold-out score falls, growing the same trees further each time."""
        forest, trials = self._forest(schema, kept), []
        for kappa in KAPPAS:
            forest.grow(kappa)
            network = forest.network(self.shrinkage)
            trials.append(_Trial(kappa, network, network.log_likelihoods(held)))
            if len(trials) > 1 and trials[-1].score < trials[-2].score:
                break
        return trials

    def _grow(self, schema: Schema, codes: np.ndarray) -> Network:
        forest = self._forest(schema, codes)
        forest.grow(self.kappa_)
        return forest.network(self.shrinkage)

    def _forest(self, schema: Schema, codes: np.ndarray) -> Forest:
        return Forest(schema, codes, float(self.pseudo_count), int(self.min_rows))

    def _check_settings(self) -> None:
        require_whole("min_rows", self.min_rows, 1)
        require_positive("pseudo_count", self.pseudo_count)
        require_between("shrinkage", self.shrinkage, 0)
        if self.kappa is not None and require_positive("kappa", self.kappa) > 1:
            raise InputError(f"kappa must be at most 1, not {self.kappa!r}")


def _best(trials: list[_Trial]) -> _Trial:
    """The best trial. If the first has no edges, another must beat it by a standard error.

    Among independent columns, some weak edge would otherwise often win the hold-out rows by luck.
    """
    first, best = trials[0], max(reversed(trials), key=lambda trial: trial.score)
    gains = best.scores - first.scores
    if not first.network.edges and gains.mean() <= gains.std() / np.sqrt(len(gains)):
        return first
    return best
