"""What the scikit-learn estimators share: from a raw table to a training set, and their checks."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ppl_nbe.arguments import (
    generator,
    require_between,
    require_choice,
    require_flag,
    require_whole,
    row_weights,
)
from ppl_nbe.errors import DataWarning, Declined, InputError
from ppl_nbe.learning import lopsided
from ppl_nbe.learning.columns import Missing, mark_empty_cells, settle
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.limits import MAX_PARAMETERS
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.engine import CompleteEngine
from ppl_nbe.mixture.linked.model import LinkedMixture, Member
from ppl_nbe.mixture.methods import MixtureMethods
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.runtime.threads import thread_limit
from ppl_nbe.tables.column_types import Columns, infer_schema
from ppl_nbe.tables.encoding import Rows, encode, with_new_states
from ppl_nbe.tables.frames import as_fitted_frame, as_frame
from ppl_nbe.tables.labels import ROW_WEIGHT
from ppl_nbe.tables.schema import Schema
from ppl_nbe.tables.weights import Weighting, as_row_counts

Learned = tuple[Components | Sequence[Member], Sequence[Any]]


class EncodedTable(NamedTuple):
    """The rows that have any weight. The last `held` of them are validation's.

    Attributes:
        uncapped: The other rows' weights as they were given, if `weights` had to cap them.
    """

    schema: Schema
    rows: Rows
    weights: np.ndarray
    held: int
    uncapped: np.ndarray | None = None

    def training_sets(self) -> tuple[TrainingSet, TrainingSet | None]:
        """The rows to learn from, and the validation rows if there are any."""
        both, cut = TrainingSet.build(self.schema, self.rows), len(self.rows) - self.held
        train, held = (
            replace(both, members=both.members[part], weights=self.weights[part])
            for part in (slice(cut), slice(cut, None))
        )
        return train, held if self.held else None


class TableEstimator(BaseEstimator):
    """An estimator that reads raw tables and learns a `Mixture`."""

    categorical: Columns
    continuous: Columns
    missing: Missing
    mixture_: Any
    _learns_shapes = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def schema_(self) -> Schema:
        """The columns' types as they were inferred. `schema_.to_frame()` lists them."""
        return self._fitted().schema

    def _fitted(self) -> Any:
        try:
            return self.mixture_
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit") from None

    def _frame(self, table: Any) -> pd.DataFrame:
        """A table to ask about."""
        self._fitted()
        return as_fitted_frame(table, self._columns, type(self).__name__)

    def _read(
        self, table: Any, sample_weight: Any, validation: Any = None, refit: bool = True
    ) -> EncodedTable:
        """Settle each column's type and shape, from the rows that may enter the parameters."""
        require_choice("missing", self.missing, "auto", "marginalize", "state")
        frame = as_frame(table)
        given = frame.get(ROW_WEIGHT) if sample_weight is None else sample_weight
        weights = row_weights(given, len(frame))
        if not weights.all():
            frame, weights = frame[weights > 0], weights[weights > 0]
        schema = infer_schema(frame, categorical=self.categorical, continuous=self.continuous)
        held = frame[:0]
        if validation is not None:
            held = as_fitted_frame(validation, frame.columns, type(self).__name__)
            if not len(held):
                raise InputError("the validation table has no rows")
            schema = with_new_states(schema, held)
        train = encode(schema, frame)
        counted = self._counted(weights, train)
        capped = lopsided.capped(counted) if self._learns_shapes else counted
        weights = np.r_[capped, np.ones(len(held))]
        rows = train.join(encode(schema, held)) if len(held) else train
        seen = rows if refit else train
        schema = settle(schema, seen, weights[: len(seen)], self.missing, self._learns_shapes)
        mark_empty_cells(schema, rows)
        self._columns, self.n_features_in_ = frame.columns, frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in frame.columns):
            self.feature_names_in_ = frame.columns.to_numpy(object)
        return EncodedTable(
            schema, rows, weights, len(held), None if capped is counted else counted
        )

    def _counted(self, weights: np.ndarray, rows: Rows) -> np.ndarray:
        return weights


class MixtureEstimator(MixtureMethods, DensityMixin, TableEstimator):
    """A density estimator that, once fitted, answers everything that its `mixture_` does."""

    random_state: Any
    weighting: Weighting
    _frame = TableEstimator._frame

    @property
    def engine(self) -> CompleteEngine:
        return self._fitted().engine

    def infer_schema(self, X: Any, sample_weight: Any = None) -> Schema:
        """The `schema_` that `fit` would give, with nothing else learned."""
        return clone(self)._read(X, sample_weight).schema

    def _weighting(self) -> Weighting:
        return self.weighting

    def _counted(self, weights: np.ndarray, rows: Rows) -> np.ndarray:
        return as_row_counts(weights, rows, self.weighting)

    def _keep(self, data: TrainingSet, components: Components) -> None:
        """Store what was learned, heaviest component first."""
        ordered = data.in_original_units(components.heaviest_first())
        self.mixture_ = Mixture(data.schema, *ordered.arrays)
        self.n_components_ = components.size


class SelfTuningEstimator(MixtureEstimator):
    """One that chooses its own size and smoothing on hold-out rows."""

    effort: float
    max_components: int
    refit: bool
    n_jobs: int | None
    _learns_shapes = True

    def fit(
        self, X: Any, y: Any = None, *, validation: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn from a table.

        Args:
            X: A DataFrame, or a 2-D array.
            y: Ignored. Put a target in the table, and `predict` it like any column.
            validation: The caller's own hold-out rows, in place of a random part of `X`.
            sample_weight: A weight for each row of `X`. See `weighting`. Weighted rows give a model
                like that of repeated rows, but not an equal one: of scikit-learn's estimator
                checks, that is the one which fails.
        """
        require_between("effort", self.effort)
        require_whole("max_components", self.max_components)
        require_flag("refit", self.refit)
        self._check_settings()
        rng = generator(self.random_state)
        with thread_limit(self.n_jobs):
            table = self._read(X, sample_weight, validation, self.refit)
            (train, hold_out), uncapped = table.training_sets(), table.uncapped
            del table  # It is as large as `X`.
            most = min(self.max_components, most_components(train.schema))
            model, history = self._learn(train, hold_out, rng, most)
            shares = {}
            if uncapped is not None:
                _mention_capping(uncapped)
                shares = lopsided.shifted_shares(train, uncapped)
            if isinstance(model, Components):
                self._keep(train, lopsided.raked(model, train.bounds, shares) if shares else model)
            else:
                linked = LinkedMixture(train.schema, model)
                self.mixture_ = lopsided.raked_with_links(linked, shares)
                self.n_components_ = linked.n_components
        self.history_ = pd.DataFrame(history).rename_axis("round")
        return self

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise for a bad setting of the subclass's own."""

    @abstractmethod
    def _learn(
        self, train: TrainingSet, hold_out: TrainingSet | None, rng: np.random.Generator, most: int
    ) -> Learned:
        """A model of at most `most` components, and a record of each round."""


def _mention_capping(weights: np.ndarray) -> None:
    warnings.warn(
        f"a few rows have most of the weight, so the {len(weights):,} rows say only as much as "
        f"{weights.sum() ** 2 / (weights @ weights):.0f} equal ones. Links are learned with the "
        "largest weights capped; shares follow the full weights where those clearly change them",
        DataWarning,
        stacklevel=3,
    )


def most_components(schema: Schema) -> int:
    """The components that a mixture over this schema may have, within the limit on its size."""
    most = MAX_PARAMETERS // (int(schema.leaves.offsets[-1]) + 2 * len(schema.leaves.continuous))
    if not most:
        raise Declined(f"the columns have over {MAX_PARAMETERS:,} states between them")
    return most
