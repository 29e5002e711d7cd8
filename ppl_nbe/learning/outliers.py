"""Rows with a value so far out, such as 999999999 for "unknown", that they are modelled apart.

With Gaussians, smoothing and seeds are measured in each column's overall variance.
One such value sets that variance, and would blur the column for every other row.
"""

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components, blend
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.schema import Schema

_REACH = 10  # In widths of the range that holds all but the outer tenths of the distinct values.
_MOST_SHARE = 0.1  # More rows than this are too many for one component.


def find(data: TrainingSet) -> np.ndarray:
    """Whether each row of `data.distinct` is far from this set's rows; none, if many are."""
    far = np.zeros(len(data.distinct), bool)
    present, weights = data.tally
    for column in data.distinct.values:
        far |= _far_from(column, column[present])
    return far & (weights[far[present]].sum() <= _MOST_SHARE * data.total_weight)


def refuse_codes(schema: Schema, rows: Rows) -> None:
    """Name a far value of all nines, for a learner that has no component to spare for it."""
    for variable, column in zip(schema.continuous, rows.values, strict=True):
        for value in np.unique(column[_far_from(column, column)]):
            if set(f"{abs(value):.15g}") <= {"9", "."}:
                raise InputError(
                    f"the column {variable.name!r} has {value:.15g} in {(column == value).sum():,} "
                    "row(s), far from its other values, and no Gaussian fits both. If that marks "
                    "a missing cell, make it one; or use NBE()"
                )


def with_component(model: Components, data: TrainingSet, far: np.ndarray) -> Components:
    """A model of the other rows, with one broad component added for those that are `far`."""
    apart = data.where(far)
    if not len(apart):  # Only validation rows were far.
        return model
    prior = em.marginal_prior(data, 1.0)
    shares = [data.total_weight - apart.total_weight, apart.total_weight]
    return blend([model, em.step(apart, prior.toward, prior)], shares)


def _far_from(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    seen = np.unique(others[~np.isnan(others)])
    if len(seen) < 10:
        return np.zeros(len(values), bool)
    low, high = seen[len(seen) // 10], seen[-1 - len(seen) // 10]
    return np.maximum(low - values, values - high) > _REACH * (high - low)
