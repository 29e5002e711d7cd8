"""What the network learners share: reading the training rows, and scoring."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from ppl_nbe.arguments import Seed
from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe.tables.column_types import Columns, Missing, infer_schema
from ppl_nbe.tables.encoding import Unknown, encode
from ppl_nbe.tables.frames import as_frame
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.checks import require_categorical
from ppl_nbe_baselines.networks.network import Network


class NetworkLearner(DensityMixin, BaseEstimator):
    """A scikit-learn estimator whose `fit` leaves a `Network` in `network_`."""

    categorical: Columns
    continuous: Columns
    refit: bool
    missing: Missing = "state"
    network_: Network

    def score_samples(self, X: Any, unknown: Unknown = "impossible") -> np.ndarray:
        """log P(row) for each row. See `Network.score_samples`."""
        check_is_fitted(self)
        return self.network_.score_samples(X, unknown)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log probability of the rows."""
        check_is_fitted(self)
        return self.network_.score(X)

    def sample(self, n: int, seed: Seed = None) -> pd.DataFrame:
        """Draw `n` rows from the network."""
        check_is_fitted(self)
        return self.network_.sample(n, seed)

    def _encode(self, train: Any, validation: Any) -> tuple[Schema, list[np.ndarray]]:
        """The schema, and the codes of each table given."""
        frames = [as_frame(table) for table in (train, validation) if table is not None]
        if not all(map(len, frames)):
            raise InputError("the training rows, and the validation rows if given, cannot be empty")
        schema = infer_schema(
            _stack(frames),
            categorical=self.categorical,
            continuous=self.continuous,
            missing=self.missing,
        )
        schema = _without_dates(schema)
        require_categorical(schema)
        return schema, [encode(schema, frame).codes for frame in frames]

    def _encode_together(self, train: Any, validation: Any) -> tuple[Schema, np.ndarray]:
        """For a learner that tunes nothing: the schema, and the rows to learn from."""
        schema, parts = self._encode(train, validation)
        return schema, np.hstack(parts) if self.refit else parts[0]


def _without_dates(schema: Schema) -> Schema:
    if dated := [variable.name for variable in schema.continuous if variable.calendar]:
        note = f"left out of the network: {listing(dated)} (dates or times); Discretizer bins them"
        warnings.warn(note, DataWarning, stacklevel=4)
    kept = tuple(variable for variable in schema if variable.name not in dated)
    return Schema(kept, (*schema.ignored, *dated))


def _stack(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames)[frames[0].columns]
