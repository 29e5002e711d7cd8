"""What a component is pulled toward where its own rows say too little.

The paper's recipe has only each column's marginal. Two better guesses come from the other
components, and neither needs to be told which columns or states are related.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.ranks import bell_curves, rank_moments, rank_scores
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.leaves.tables import normalized, smooth
from ppl_nbe.runtime.jit import kernel

_MOST_CONFUSED_STATES = 64  # The work grows with the square of a column's states.
_MEAN_ROWS, _VARIANCE_ROWS = 3.0, 4.0  # What the other components count for in a bell curve.


class Marginals(NamedTuple):
    """What is known of the columns before any run.

    Attributes:
        model: The mixture of one component.
        ranked: The columns that are numeric, and so ordered.
        spans: (ranked, 2) the slots of each one's values, without any for emptiness.
        scores: (slots,) the place of each of those slots on the column's rank scale.
        unranked: The slots of the other columns.
    """

    model: Components
    bounds: np.ndarray
    ranked: np.ndarray
    spans: np.ndarray
    scores: np.ndarray
    unranked: np.ndarray

    @classmethod
    def of(cls, data: TrainingSet) -> "Marginals":
        model, bounds = em.marginals(data), data.bounds
        ranked = np.flatnonzero(data.schema.sizes == 0)
        blank = np.array([variable.has_missing for variable in data.schema.continuous], int)
        spans = np.column_stack([bounds[ranked], bounds[ranked + 1] - blank])
        unranked = np.flatnonzero(np.repeat(data.schema.sizes > 0, np.diff(bounds)))
        scores = rank_scores(model.tables.probabilities[:, 0], spans)
        return cls(model, bounds, ranked, spans, scores, np.r_[unranked, spans[blank > 0, 1]])

    @property
    def probabilities(self) -> np.ndarray:
        return self.model.tables.probabilities

    @property
    def width(self) -> float:
        """The columns that the table amounts to: one a numeric column, and one a nat of the rest.

        A thousand columns that are nearly always zero amount to a few.
        """
        shares = self.probabilities[self.unranked]
        return max(1.0, len(self.ranked) - float((shares * np.log(shares)).sum()))

    @property
    def negligible(self) -> float:
        """A change in mean log likelihood that is too small to work for.

        A row's log likelihood is a sum over columns, so its spread grows with their number's root.
        """
        return 0.002 * math.sqrt(self.width)


def targets_of(statistics: em.Statistics, marginals: Marginals) -> tuple[np.ndarray, ...]:
    """The three tables that a component is pulled toward."""
    neighbours = confused(statistics.counts, marginals.bounds, marginals.probabilities)
    return marginals.probabilities, regressed(statistics, marginals), neighbours


def regressed(statistics: em.Statistics, marginals: Marginals) -> np.ndarray:
    """Each component as the others predict it.

    A numeric column takes part by its mean on the rank scale, and comes back as a bell curve.
    """
    counts, bounds, overall = statistics.counts, marginals.bounds, marginals.probabilities
    own = smooth(counts, bounds, overall, np.full(len(bounds), 0.1))
    rows, means, scatter = rank_moments(counts, marginals.spans, marginals.scores)
    center = overall[marginals.unranked]
    gaps = np.vstack([own[marginals.unranked] - center, means * rows / (rows + 0.1)])
    predicted = as_others_predict(
        gaps, np.vstack([center, np.ones((len(means), 1))]), statistics.totals
    )

    own[marginals.unranked] = np.maximum(center + predicted[: len(center)], 0.02 * center)
    if len(means):
        means = (rows * means + _MEAN_ROWS * predicted[len(center) :]) / (rows + _MEAN_ROWS)
        ranks = marginals.spans, marginals.scores
        bell_curves(overall[:, 0], *ranks, means, _variances(rows, scatter), own, statistics.totals)
    return normalized(own, bounds)


def as_others_predict(gaps: np.ndarray, variances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each component's column of `gaps` as a weighted sum of the others', by ridge regression.

    U is the gaps, scaled so that sampling noise has variance one. With P = (UᵀU + λI)⁻¹, column c's
    residual on all the others is (UP)_c / P_cc, so one factorisation serves every component.
    """
    scale = np.sqrt(rows).astype(np.float32) / np.sqrt(variances).astype(np.float32)
    departures = gaps.astype(np.float32) * scale
    ridge = float(len(departures) + 0.1 * rows.sum())
    residuals = _times_precision(departures, ridge)
    precisions = (1 - np.einsum("sc,sc->c", departures, residuals)) / ridge
    return (departures - residuals / np.maximum(precisions, 1e-4 / ridge)) / scale


def _variances(rows: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """Each component's predictive variance, pulled toward that of the usual component."""
    freedom = np.maximum(rows - 1, 0)
    usual = (scatter.sum(axis=1, keepdims=True) + 1) / (freedom.sum(axis=1, keepdims=True) + 1)
    return (scatter + _VARIANCE_ROWS * usual) / (freedom + _VARIANCE_ROWS) * (1 + 1 / (rows + 1))


def _times_precision(u: np.ndarray, ridge: float) -> np.ndarray:
    """U (UᵀU + λI)⁻¹, which equals (UUᵀ + λI)⁻¹ U: by whichever inverse is smaller."""
    wide = u.shape[0] < u.shape[1]
    gram = u @ u.T if wide else u.T @ u
    gram[np.diag_indices_from(gram)] += ridge
    return np.linalg.inv(gram) @ u if wide else u @ np.linalg.inv(gram)


@kernel
def confused(counts: np.ndarray, bounds: np.ndarray, marginals: np.ndarray) -> np.ndarray:
    """(slots, components): the states that tend to share a component with those it has seen.

    Within a column, together[v, w] counts how often a row in state v has a fellow row in state w,
    over all components. Neighbouring bins of a measurement find each other this way.
    """
    size = counts.shape[1]
    result, shares = np.zeros(counts.shape), np.empty(size)
    together = np.empty(_MOST_CONFUSED_STATES)
    for column in range(len(bounds) - 1):
        first, states = bounds[column], bounds[column + 1] - bounds[column]
        slots = range(first, first + states)
        for c in range(size):
            shares[c] = 0.01
        for v in slots:
            for c in range(size):
                shares[c] += counts[v, c]
        for c in range(size):
            shares[c] = 1 / shares[c]
        for v in slots:
            if states > _MOST_CONFUSED_STATES:
                for c in range(size):
                    result[v, c] = marginals[v, 0]
                continue
            total = 0.0
            for w in slots:
                pairs = marginals[w, 0]
                for c in range(size):
                    fellows = max(counts[w, c] - (v == w), 0.0)
                    pairs += counts[v, c] * fellows * min(shares[c], 1.0)
                together[w - first] = pairs
                total += pairs
            for w in slots:
                chance = together[w - first] / total
                for c in range(size):
                    result[w, c] += chance * (counts[v, c] + 0.01 * marginals[v, 0]) * shares[c]
    return result
