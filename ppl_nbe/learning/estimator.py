"""What the scikit-learn estimators share: from a raw table to a training set, and their checks."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.limits import MAX_PARAMETERS
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.exact import ExactMixture
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.mixture.questions import Questions, row_weights
from ppl_nbe.tables.column_types import Columns, Missing, infer_schema
from ppl_nbe.tables.encoding import as_frame
from ppl_nbe.tables.schema import Schema


class TableEstimator(BaseEstimator):
    """An estimator that reads raw tables and learns a `Mixture`."""

    categorical: Columns
    continuous: Columns
    missing: Missing
    mixture_: Mixture

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @property
    def schema_(self) -> Schema:
        """The columns' types as they were inferred. `schema_.to_frame()` lists them."""
        return self._fitted().schema

    def _fitted(self) -> Mixture:
        try:
            return self.mixture_
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit") from None

    def _frame(self, table: Any) -> pd.DataFrame:
        """A table to ask about. An array has no names, so it must be laid out as in training."""
        self._fitted()
        frame = as_frame(table)
        if hasattr(table, "columns") or not isinstance(frame.columns, pd.RangeIndex):
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return frame.set_axis(self._columns, axis="columns")

    def _read(self, table: Any, sample_weight: Any) -> tuple[pd.DataFrame, Schema, np.ndarray]:
        """The rows that have any weight, their schema, and their weights."""
        frame = as_frame(table)
        weights = row_weights(sample_weight, len(frame))
        if not weights.all():
            frame, weights = frame[weights > 0], weights[weights > 0]
        schema = infer_schema(
            frame, categorical=self.categorical, continuous=self.continuous, missing=self.missing
        )
        self._columns, self.n_features_in_ = frame.columns, frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in frame.columns):
            self.feature_names_in_ = frame.columns.to_numpy(object)
        return frame, schema, weights


class MixtureEstimator(Questions, DensityMixin, TableEstimator):
    """A density estimator that, once fitted, answers everything that its `mixture_` does."""

    random_state: Any
    _frame = TableEstimator._frame

    @property
    def engine(self) -> ExactMixture:
        return self._fitted().engine

    def _rng(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        try:
            return np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise InputError(f"a seed is a whole number from 0 up, not {seed!r}") from None

    def _keep(self, data: TrainingSet, components: Components) -> None:
        """Store what was learned, heaviest component first."""
        ordered = components.take(np.argsort(-components.weights, kind="stable"))
        self.mixture_ = Mixture(data.schema, *data.in_original_units(ordered))
        self.n_components_ = components.size


def require_count(name: str, value: Any) -> None:
    """Refuse a setting that is not a whole number from 1 up."""
    _require(name, value, Integral, lambda number: number >= 1, "a whole number from 1 up")


def require_amount(name: str, value: Any) -> None:
    """Refuse a setting that is not a finite number from 0 up."""
    _require(name, value, Real, lambda number: 0 <= number < np.inf, "a number from 0 up")


def _require(name: str, value: Any, kind: type, holds: Callable[[Any], bool], what: str) -> None:
    if not isinstance(value, kind) or not holds(value):
        raise InputError(f"{name} must be {what}, not {value!r}")


def most_components(schema: Schema) -> int:
    """The components that a mixture over this schema may have, within the limit on its size."""
    most = MAX_PARAMETERS // (int(schema.offsets[-1]) + 2 * len(schema.continuous))
    if not most:
        raise Declined(f"the columns have over {MAX_PARAMETERS:,} states between them")
    return most
