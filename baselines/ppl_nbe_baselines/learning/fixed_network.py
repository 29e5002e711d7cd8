"""Parameters from data, for a graph that is given."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from ppl_nbe.arguments import Seed, require_between, require_positive, require_whole
from ppl_nbe.errors import ConvergenceWarning, InputError
from ppl_nbe.tables.column_types import Columns, Missing
from ppl_nbe.tables.encoding import UNOBSERVED
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.learning.learner import NetworkLearner
from ppl_nbe_baselines.networks.conditionals import Table, table_shapes
from ppl_nbe_baselines.networks.network import Network

Families = Sequence[tuple[int, ...]]
"""For each variable, the positions of its parents and then its own."""


class FixedNetwork(NetworkLearner):
    """A network with the edges that you give, and tables learned from the rows.

    No incomplete row is dropped: EM shares it among the states that its empty cells could take.

    Args:
        edges: (parent, child) pairs of column names, or a graph with such `edges`.
        pseudo_count: Added to every cell of every table. With 0 the estimate is the maximum
            likelihood, and is uniform for a configuration of the parents that never occurs.
        missing: With "state", the empty cells of a column form one more state.
        max_iter, tol: EM stops when no expected count moves by `tol` times the number of rows.
        refit: Count the validation rows too.
        categorical, continuous: As in `infer_schema`. A continuous column is an error.
        random_state: Unused: nothing here is random.

    Attributes:
        network_: The learned `Network`.
        n_iter_: The EM steps taken; 0 if counting was enough.

    Examples:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"rain": [1, 1, 1, 1, 0], "wet": [1, 1, 1, 0, 0]})
        >>> FixedNetwork([("rain", "wet")], pseudo_count=0).fit(table).network_.conditional("wet")
        ... # doctest: +NORMALIZE_WHITESPACE
        wet      0     1
        rain
        0     1.00  0.00
        1     0.25  0.75
    """

    def __init__(
        self,
        edges: Any = (),
        *,
        pseudo_count: float = 1.0,
        missing: Missing = "marginalize",
        max_iter: int = 200,
        tol: float = 1e-5,
        refit: bool = True,
        categorical: Columns = None,
        continuous: Columns = None,
        random_state: Seed = None,
    ):
        self.edges = edges
        self.pseudo_count = pseudo_count
        self.missing = missing
        self.max_iter = max_iter
        self.tol = tol
        self.refit = refit
        self.categorical = categorical
        self.continuous = continuous
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, validation: Any = None) -> Self:
        """Learn the tables from the rows of `X`, and those of `validation` if `refit` is set."""
        require_whole("max_iter", self.max_iter, 1)
        require_positive("tol", self.tol)
        require_between("pseudo_count", self.pseudo_count, 0)
        schema, codes = self._encode_together(X, validation)
        families = _families(schema, getattr(self.edges, "edges", self.edges))
        counts = count_families(schema, families, codes)
        self.n_iter_ = 0
        if (codes == UNOBSERVED).any():
            counts = self._expected_counts(schema, families, codes, counts)
        self.network_ = estimate(schema, families, counts, self.pseudo_count)
        return self

    def _expected_counts(
        self, schema: Schema, families: Families, codes: np.ndarray, seen: list[np.ndarray]
    ) -> list[np.ndarray]:
        from ppl_nbe_baselines.learning.expected_counts import add_expected_counts, find_gaps

        network = estimate(schema, families, seen, 1.0)  # EM never leaves a zero that it starts at.
        gaps, counts = find_gaps(network, codes), seen
        while gaps:
            previous, counts = counts, [table.copy() for table in seen]
            add_expected_counts(network, gaps, counts)
            self.n_iter_ += 1
            change = max(np.abs(new - old).max() for new, old in zip(counts, previous, strict=True))
            if change < self.tol * codes.shape[1]:
                break
            if self.n_iter_ >= self.max_iter:
                message = f"EM has not converged in {self.n_iter_} steps; raise max_iter or tol"
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
                break
            network = estimate(schema, families, counts, self.pseudo_count)
        return counts


def count_families(schema: Schema, families: Families, codes: np.ndarray) -> list[np.ndarray]:
    """A table of counts for each family, over the rows in which all of it is observed."""
    counts = []
    for family, shape in zip(families, table_shapes(schema, families), strict=True):
        columns = codes[list(family)]
        if columns.min() == UNOBSERVED:
            columns = columns[:, (columns != UNOBSERVED).all(axis=0)]
        cells = np.ravel_multi_index(tuple(columns), shape)
        counts.append(np.bincount(cells, minlength=np.prod(shape)).reshape(shape).astype(float))
    return counts


def estimate(
    schema: Schema, families: Families, counts: list[np.ndarray], pseudo_count: float
) -> Network:
    """The network whose tables are these counts, smoothed and normalised."""
    tables = []
    for family, table in zip(families, counts, strict=True):
        smoothed = table + pseudo_count
        smoothed += smoothed.sum(axis=-1, keepdims=True) == 0
        tables.append(Table(family[:-1], smoothed / smoothed.sum(axis=-1, keepdims=True)))
    return Network(schema, tuple(tables))


def _families(schema: Schema, edges: Any) -> Families:
    pairs = list(edges) if isinstance(edges, Iterable) else [edges]
    parents: list[set[int]] = [set() for _ in schema]
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"an edge is a (parent, child) pair of column names, not {pair!r}")
        parents[schema.position(pair[1])].add(schema.position(pair[0]))
    return [(*sorted(own), child) for child, own in enumerate(parents)]
