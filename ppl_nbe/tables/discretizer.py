"""Turning every column of a table into a categorical one."""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ppl_nbe.arguments import require_choice, require_whole
from ppl_nbe.limits import MAX_STATES
from ppl_nbe.tables.column_types import Columns, Missing, infer_schema
from ppl_nbe.tables.encoding import UNOBSERVED, encode, with_new_states
from ppl_nbe.tables.frames import as_fitted_frame, as_frame
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.numeric.dates import Calendar
from ppl_nbe.tables.numeric.profile import equal_shares
from ppl_nbe.tables.schema import MISSING, Categorical, Schema


class Discretizer(TransformerMixin, BaseEstimator):
    """Cuts continuous columns into equal-frequency bins, so that every column is categorical.

    A value equal to an edge goes to the upper bin. A category that first appears in `transform`
    is added after the fitted ones, and so is `MISSING`.

    Args:
        bins: The most bins that a column gets.
        missing: With "state", empty cells become the category `MISSING`.
        ties: "separate" gives a column all its bins however many values are tied, or one bin a
            value if it has too few. "paper" cuts at the quantiles and replaces no bin lost to
            ties, so a column can become constant, and its lowest bin can be empty.
        categorical, continuous: As in `infer_schema`.

    Attributes:
        schema_: The variables before binning.
        edges_: The inner edges of each continuous column, by name.
        categories_: The categories of each column after binning, by name.

    Examples:
        >>> table = pd.DataFrame({"age": [21.5, 30.0, 42.0, 67.5], "owner": ["y", "n", None, "n"]})
        >>> Discretizer(bins=2, missing="state").fit_transform(table)
            age      owner
        0   <42          y
        1   <42          n
        2  >=42  (missing)
        3  >=42          n
    """

    schema_: Schema
    n_features_in_: int
    _columns: pd.Index

    def __init__(
        self,
        bins: int = 5,
        *,
        missing: Missing = "marginalize",
        ties: Literal["separate", "paper"] = "separate",
        categorical: Columns = None,
        continuous: Columns = None,
    ):
        self.bins = bins
        self.missing = missing
        self.ties = ties
        self.categorical = categorical
        self.continuous = continuous

    def fit(self, X: Any, y: Any = None) -> "Discretizer":
        """Learn each column's type, and its edges or categories."""
        require_whole("bins", self.bins, 2, MAX_STATES - 1)
        require_choice("ties", self.ties, "separate", "paper")
        frame = as_frame(X)
        schema = infer_schema(
            frame, categorical=self.categorical, continuous=self.continuous, missing=self.missing
        )
        values = encode(schema, frame, hidden=set(np.flatnonzero(schema.sizes))).values
        find_edges = paper_edges if self.ties == "paper" else separating_edges
        self.schema_ = schema
        self._columns, self.n_features_in_ = frame.columns, frame.shape[1]
        self.edges_: dict[Label, np.ndarray] = {}
        self.categories_: dict[Label, tuple[Label, ...]] = {}
        for variable, rank in zip(schema, schema.ranks, strict=True):
            if isinstance(variable, Categorical):
                self.categories_[variable.name] = variable.states
                continue
            empty = np.isnan(values[rank])
            edges = self.edges_[variable.name] = find_edges(values[rank, ~empty], self.bins)
            extra = [MISSING] if self.missing == "state" and empty.any() else []
            self.categories_[variable.name] = (*bin_labels(edges, variable.calendar), *extra)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        """The table as pandas categoricals, without the columns that `fit` left out."""
        check_is_fitted(self)
        frame = as_fitted_frame(X, self._columns, type(self).__name__)
        schema = with_new_states(self.schema_, frame)
        rows = encode(schema, frame)
        columns = {}
        for variable, rank in zip(schema, schema.ranks, strict=True):
            if isinstance(variable, Categorical):
                codes, states = rows.codes[rank], variable.states
            else:
                values, states = rows.values[rank], self.categories_[variable.name]
                bins = self.edges_[variable.name].searchsorted(values, side="right")
                codes = np.where(np.isnan(values), UNOBSERVED, bins)
            if self.missing == "state" and (empty := codes == UNOBSERVED).any():
                states = states if MISSING in states else (*states, MISSING)
                codes = np.where(empty, states.index(MISSING), codes)
            categories, ordered = Categorical(None, states).index, variable.name in self.edges_
            columns[variable.name] = pd.Categorical.from_codes(codes, categories, ordered)
        return pd.DataFrame(columns, index=frame.index, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        return np.fromiter(self.schema_.names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def paper_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """The distinct values at the quantiles 1/bins, 2/bins and so on."""
    return np.unique(np.sort(values)[np.arange(1, bins) * len(values) // bins])


def separating_edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Equal-frequency edges, where no tied value counts for more than one bin's share of rows."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[equal_shares(counts, bins)]


def bin_labels(edges: np.ndarray, calendar: Calendar | None = None) -> list[str]:
    """A label for each bin, with as many digits as it takes to tell the edges apart.

    Examples:
        >>> bin_labels(np.array([0.1 + 0.2, 2500.0]))
        ['<0.3', '0.3 to <2500', '>=2500']
    """
    if len(edges) == 0:
        return ["any"]
    for digits in range(7, 18):
        shown = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(shown)) == len(shown):
            break
    if calendar:
        shown = pd.Index(calendar.values(edges)).astype(str).tolist()
    inner = [f"{low} to <{high}" for low, high in pairwise(shown)]
    return [f"<{shown[0]}", *inner, f">={shown[-1]}"]
