"""Rows with a value so far out, such as 999999999 for "unknown", that they are modelled apart.

Smoothing and seeds are measured in each column's overall variance. One such value sets that
variance, and would blur the column for every other row.
"""

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components, blend

_REACH = 1e4  # In widths of the range that holds all but the outer tenths of the distinct values.
_MOST_SHARE = 0.1  # More rows than this are too many for one component.


def find(data: TrainingSet) -> np.ndarray:
    """Whether each row of `data.distinct` is far from this set's rows; none, if many are."""
    far = np.zeros(len(data.distinct), bool)
    present, weights = data.tally
    for column in data.distinct.values:
        seen = np.unique(column[present])
        seen = seen[~np.isnan(seen)]
        if outer := len(seen) // 10:
            low, high = seen[outer], seen[-1 - outer]
            far |= np.maximum(low - column, column - high) > _REACH * (high - low)
    return far & (weights[far[present]].sum() <= _MOST_SHARE * data.total_weight)


def with_component(model: Components, data: TrainingSet, far: np.ndarray) -> Components:
    """A model of the other rows, with one broad component added for those that are `far`."""
    apart = data.where(far)
    if not len(apart):  # Only validation rows were far.
        return model
    prior = em.marginal_prior(data, 1.0)
    shares = [data.total_weight - apart.total_weight, apart.total_weight]
    return blend([model, em.step(apart, prior.toward, prior)], shares)
