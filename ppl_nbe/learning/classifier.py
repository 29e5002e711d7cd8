"""`NaiveBayesClassifier`: the mixture whose component is observed."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ppl_nbe.arguments import require_between, row_weights
from ppl_nbe.errors import InputError
from ppl_nbe.learning import outliers
from ppl_nbe.learning.columns import Missing
from ppl_nbe.learning.estimator import TableEstimator
from ppl_nbe.mixture.leaves.gaussians import variance_floors
from ppl_nbe.mixture.model import Mixture
from ppl_nbe.tables.column_types import Columns
from ppl_nbe.tables.frames import as_frame
from ppl_nbe.tables.schema import Categorical, Schema


class NaiveBayesClassifier(ClassifierMixin, TableEstimator):
    """Naive Bayes for categorical and continuous columns together, with empty cells.

    It equals scikit-learn's `CategoricalNB` and `GaussianNB` under equal `alpha` and
    `var_smoothing`, unless a variance falls to its floor.

    Args:
        alpha: The count added to every state, in every class.
        var_smoothing: The share of the largest column variance that is added to every variance, as
            in `GaussianNB`. None is needed: a variance has a floor from its column's resolution.
        categorical, continuous, missing: As in `NBE`.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        mixture_: The model, with a component a class and the class as its last variable.

    Examples:
        >>> words = pd.DataFrame({"offer": [1, 1, 0, 0], "meeting": [0, 0, 1, 0]})
        >>> model = NaiveBayesClassifier().fit(words, ["spam", "spam", "ham", "ham"])
        >>> round(model.mixture_.query("class", given={"offer": 1})["spam"], 2)
        0.75
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        var_smoothing: float = 0.0,
        categorical: Columns = None,
        continuous: Columns = None,
        missing: Missing = "marginalize",
    ):
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.categorical = categorical
        self.continuous = continuous
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a table and its labels, each row counting `sample_weight` times."""
        require_between("alpha", self.alpha)
        require_between("var_smoothing", self.var_smoothing)
        schema, rows, weights, *_ = self._read(X, sample_weight)
        outliers.refuse_codes(schema, rows)
        labels = _labels(y, len(as_frame(X)))
        labels = labels[row_weights(sample_weight, len(labels)) > 0]
        self.classes_, classes = np.unique(labels, return_inverse=True)

        size = len(self.classes_)
        tables = [
            _table(codes, len(variable.states), classes, weights, self.alpha)
            for variable, codes in zip(schema.categorical, rows.codes, strict=True)
        ]
        moments = np.reshape(
            [_moments(v, classes, weights) for v in rows.values], (-1, 2, size + 1)
        )
        variances = moments[:, 1, :-1] + self.var_smoothing * moments[:, 1, -1].max(initial=0)

        name = getattr(y, "name", None) or "class"
        while name in schema.names or name in schema.ignored:
            name = f"{name}_"
        self.mixture_ = Mixture(
            Schema((*schema, Categorical(name, tuple(self.classes_))), schema.ignored),
            np.bincount(classes, weights) / weights.sum(),
            np.vstack([*tables, np.eye(size)]),
            moments[:, 0, :-1],
            np.maximum(variances, variance_floors(schema.continuous)),
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): P(class | row). A value not seen in training counts as unobserved."""
        mixture = self._fitted()
        return np.array(mixture.predict_proba(self._frame(X), mixture.schema.names[-1]))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _labels(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise InputError("the classifier requires y to be passed, but the target y is None")
    labels = column_or_1d(np.asarray(y), warn=True)
    if len(labels) != rows:
        raise InputError(f"there are {rows:,} rows and {len(labels):,} labels")
    # In a list of text, NumPy would turn NaN into the label "nan".
    if pd.isna(np.array(y, object) if isinstance(y, list | tuple) else labels).any():
        raise InputError("some labels are missing (NaN): drop those rows, or use NBE")
    try:
        check_classification_targets(labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"the labels must be all text or all whole numbers: {error}") from None
    return labels


def _table(
    codes: np.ndarray, states: int, classes: np.ndarray, weights: np.ndarray, alpha: float
) -> np.ndarray:
    """(states, classes): P(state | class) over the observed cells; uniform where there are none."""
    size = classes.max() + 1
    cells = np.bincount((codes + np.int64(1)) * size + classes, weights, (states + 1) * size)
    counts = cells.reshape(-1, size)[1:] + alpha
    counts[:, ~counts.any(axis=0)] = 1
    return counts / counts.sum(axis=0)


def _moments(values: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(2, classes + 1): each class's mean and variance, and then the whole column's.

    A class with no value takes the column's.
    """
    size, observed = classes.max() + 1, ~np.isnan(values)
    values, classes, weights = values[observed], classes[observed], weights[observed]
    mean = np.average(values, weights=weights)
    moments = np.tile([[mean], [np.average((values - mean) ** 2, weights=weights)]], size + 1)
    totals = np.bincount(classes, weights)
    seen = np.flatnonzero(totals)
    moments[0, seen] = np.bincount(classes, weights * values)[seen] / totals[seen]
    squares = weights * (values - moments[0, classes]) ** 2
    moments[1, seen] = np.bincount(classes, squares)[seen] / totals[seen]
    return moments
