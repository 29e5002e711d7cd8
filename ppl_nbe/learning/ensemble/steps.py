"""Where a numeric column's cells may not be grouped, because another column changes there."""

import numpy as np

from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.learning.training_set import TrainingSet

_MOST_STATES = 128
_MOST_STEPS, _STEP_GAIN = 6, 8.0  # In a column; and in nats, beyond what chance would give.


def sharp_steps(data: TrainingSet, marginals: Marginals, near: np.ndarray) -> np.ndarray:
    """(slots,): the cells of a numeric column at which a categorical one changes abruptly.

    An age of 18 may be one, or a code among measurements. A group across it would blur the link.
    Only the pairs of columns that are `near` are tried.
    """
    from scipy.special import xlogy

    def log_likelihoods(counts: np.ndarray) -> np.ndarray:
        return xlogy(counts, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)).sum(
            axis=1
        )

    sizes, steps = np.diff(data.bounds), np.zeros(data.bounds[-1], bool)
    codes, weights = data.distinct.codes.take(data.tally[0], 1) + np.int32(1), data.tally[1]
    few_states = (data.schema.sizes > 1) & (sizes <= _MOST_STATES)
    for column in marginals.ranked:
        gains = np.zeros(sizes[column] - 1)
        for other in np.flatnonzero(near[column] & few_states):
            shape = sizes[column] + 1, sizes[other] + 1  # The first of each is for gaps.
            keys = codes[column] * shape[1] + codes[other]
            counts = np.bincount(keys, weights, shape[0] * shape[1]).reshape(shape)[1:, 1:]
            apart, together = log_likelihoods(counts), log_likelihoods(counts[1:] + counts[:-1])
            gains = np.maximum(gains, apart[1:] + apart[:-1] - together - sizes[other])
        sharpest = np.argsort(-gains, kind="stable")[:_MOST_STEPS]
        steps[data.bounds[column] + 1 + sharpest] = gains[sharpest] > _STEP_GAIN
    return steps


def numbered(groups: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """0, 1, ... along a column's cells, moving on with each new group and at each step."""
    return ((np.diff(groups, prepend=groups[0]) != 0) | steps).cumsum()
