"""What the scikit-learn estimators share: from a raw table to a training set, and their checks."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ppl_nbe.arguments import row_weights
from ppl_nbe.errors import Declined
from ppl_nbe.learning.training_set import TrainingSet, as_row_counts
from ppl_nbe.limits import MAX_PARAMETERS
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.exact import ExactMixture
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.mixture.questions import Questions
from ppl_nbe.tables.column_types import Columns, Missing, infer_schema
from ppl_nbe.tables.encoding import as_fitted_frame, as_frame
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
        """A table to ask about."""
        self._fitted()
        return as_fitted_frame(table, self._columns, type(self).__name__)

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

    def _read(self, table: Any, sample_weight: Any) -> tuple[pd.DataFrame, Schema, np.ndarray]:
        frame, schema, weights = super()._read(table, sample_weight)
        return frame, schema, as_row_counts(weights)

    def _keep(self, data: TrainingSet, components: Components) -> None:
        """Store what was learned, heaviest component first."""
        ordered = components.take(np.argsort(-components.weights, kind="stable"))
        self.mixture_ = Mixture(data.schema, *data.in_original_units(ordered))
        self.n_components_ = components.size


def most_components(schema: Schema) -> int:
    """The components that a mixture over this schema may have, within the limit on its size."""
    most = MAX_PARAMETERS // (int(schema.offsets[-1]) + 2 * len(schema.continuous))
    if not most:
        raise Declined(f"the columns have over {MAX_PARAMETERS:,} states between them")
    return most
