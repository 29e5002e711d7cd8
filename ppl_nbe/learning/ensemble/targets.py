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
from ppl_nbe.mixture.leaves.tables import smooth
from ppl_nbe.runtime.jit import inlined
from ppl_nbe.runtime.simd import aligned_like, load, store

_MOST_COOCCURRING = 64  # The work grows with the square of a column's states.
_MEAN_ROWS, _VARIANCE_ROWS = 3.0, 4.0  # What the other components count for in a bell curve.


class Marginals(NamedTuple):
    """What is known of the columns before any run.

    Attributes:
        probabilities: (slots, 1) each column's own distribution.
        ranked: The columns that are numeric, and so ordered.
        spans: (ranked, 2) the slots of each one's values, without any for emptiness.
        scores: (slots,) the place of each of those slots on the column's rank scale.
        unranked: The slots of the other columns.
    """

    probabilities: np.ndarray
    bounds: np.ndarray
    ranked: np.ndarray
    spans: np.ndarray
    scores: np.ndarray
    unranked: np.ndarray

    @classmethod
    def of(cls, data: TrainingSet) -> "Marginals":
        overall, bounds = em.marginals(data).tables.probabilities, data.bounds
        ranked = np.flatnonzero(data.schema.sizes == 0)
        blank = np.array([variable.has_missing for variable in data.schema.continuous], int)
        spans = np.column_stack([bounds[ranked], bounds[ranked + 1] - blank])
        unranked = np.flatnonzero(np.repeat(data.schema.sizes > 0, np.diff(bounds)))
        scores = rank_scores(overall[:, 0], spans)
        return cls(overall, bounds, ranked, spans, scores, np.r_[unranked, spans[blank > 0, 1]])

    @property
    def model(self) -> Components:
        """The mixture of one component."""
        return Components.of_tables(np.ones(1), self.probabilities)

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


@inlined
def targets_of(
    counts: np.ndarray, totals: np.ndarray, marginals: Marginals
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three tables that a component is pulled toward."""
    neighbours = cooccurring(counts, marginals.bounds, marginals.probabilities)
    return marginals.probabilities, regressed(counts, totals, marginals), neighbours


@inlined
def regressed(counts: np.ndarray, totals: np.ndarray, marginals: Marginals) -> np.ndarray:
    """Each component as the others predict it.

    A numeric column takes part by its mean on the rank scale, and comes back as a bell curve.
    """
    overall, bounds, _, spans, scores, unranked = marginals
    size, free = len(totals), len(unranked)
    own = smooth(counts, bounds, overall, np.full(len(bounds), 0.1))
    moments = rank_moments(counts, spans, scores)
    rows, means = moments[0], moments[1]
    gaps, noise = np.empty((free + len(spans), size)), np.full((free + len(spans), 1), 1.0)
    for i, slot in enumerate(unranked):
        noise[i, 0] = center = overall[slot, 0]
        for c in range(size):
            gaps[i, c] = own[slot, c] - center
    for g in range(len(spans)):
        for c in range(size):
            gaps[free + g, c] = means[g, c] * rows[g, c] / (rows[g, c] + 0.1)

    predicted = as_others_predict(gaps, noise, totals)
    for i, slot in enumerate(unranked):
        center = overall[slot, 0]
        for c in range(size):
            own[slot, c] = max(center + predicted[i, c], 0.02 * center)
    for g in range(len(spans)):
        for c in range(size):
            pulled = rows[g, c] * means[g, c] + _MEAN_ROWS * predicted[free + g, c]
            means[g, c] = pulled / (rows[g, c] + _MEAN_ROWS)
    variances = _variances(rows, moments[2])
    bell_curves(overall.reshape(-1), spans, scores, means, variances, own, totals)
    return smooth(own, bounds, own, np.zeros(len(bounds)))


@inlined
def as_others_predict(gaps: np.ndarray, variances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each component's column of `gaps` as a weighted sum of the others', by ridge regression.

    U is the gaps, scaled so that sampling noise has variance one. With P = (UᵀU + λI)⁻¹, column c's
    residual on all the others is (UP)_c / P_cc, so one inverse serves every component. UP is also
    (UUᵀ + λI)⁻¹ U, so the smaller of the two matrices is inverted.
    """
    (slots, size), roots = gaps.shape, np.sqrt(rows)
    u, ridge = np.empty(gaps.shape, np.float32), slots + 0.1 * rows.sum()
    for slot in range(slots):
        scale = 1 / np.sqrt(variances[slot, 0])
        for c in range(size):
            u[slot, c] = gaps[slot, c] * roots[c] * scale
    if slots < size:
        residuals = np.dot(_ridge_inverse(np.dot(u, u.T), ridge), u)
    else:
        residuals = np.dot(u, _ridge_inverse(np.dot(u.T, u), ridge))

    factors, predicted = np.full(size, 1.0), np.empty(gaps.shape)
    for slot in range(slots):
        for c in range(size):
            factors[c] -= u[slot, c] * residuals[slot, c]
    for c in range(size):
        factors[c] = ridge / max(factors[c], 1e-4) / roots[c]
    for slot in range(slots):
        scale = np.sqrt(variances[slot, 0])
        for c in range(size):
            predicted[slot, c] = gaps[slot, c] - residuals[slot, c] * factors[c] * scale
    return predicted


@inlined
def _ridge_inverse(gram: np.ndarray, ridge: float) -> np.ndarray:
    """(gram + ridge I)⁻¹ in place of a float32 `gram`, by Gauss-Jordan elimination.

    The ridge makes pivoting needless, and at these sizes LAPACK's inverse is several times slower.
    """
    size = len(gram)
    work, lines = aligned_like(size, size, gram), range(0, size, 16)
    for i in range(size):
        for j in range(size):
            work[i, j] = gram[i, j]
        work[i, i] += ridge
    for pivot in range(size):
        scale, work[pivot, pivot] = 1 / work[pivot, pivot], 1.0
        for j in lines:
            store(work, pivot, j, load(work, pivot, j, 1) * scale)
        for i in range(size):
            if i != pivot:
                factor = work[i, pivot]
                for j in lines:
                    store(work, i, j, load(work, i, j, 1) - load(work, pivot, j, 1) * factor)
                work[i, pivot] = -factor * scale
    for i in range(size):
        for j in range(size):
            gram[i, j] = work[i, j]
    return gram


@inlined
def _variances(rows: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """Each component's predictive variance, pulled toward that of the usual component."""
    variances = np.empty(rows.shape)
    for g in range(len(rows)):
        all_scatter = all_freedom = 1.0
        for c in range(rows.shape[1]):
            all_scatter += scatter[g, c]
            all_freedom += max(rows[g, c] - 1, 0.0)
        for c in range(rows.shape[1]):
            pulled = scatter[g, c] + _VARIANCE_ROWS * all_scatter / all_freedom
            freedom = max(rows[g, c] - 1, 0.0) + _VARIANCE_ROWS
            variances[g, c] = pulled / freedom * (1 + 1 / (rows[g, c] + 1))
    return variances


@inlined
def cooccurring(counts: np.ndarray, bounds: np.ndarray, marginals: np.ndarray) -> np.ndarray:
    """(slots, components): the states that tend to share a component with those it has seen.

    Within a column, together[w, v] counts how often a row in state v has a fellow row in state w,
    over all components. Neighbouring bins of a measurement find each other this way.
    """
    size = counts.shape[1]
    result, shares = np.empty(counts.shape), np.empty(size)
    work = np.empty((_MOST_COOCCURRING, size))
    for column in range(len(bounds) - 1):
        first, states = bounds[column], bounds[column + 1] - bounds[column]
        own, overall = counts[first : first + states], marginals[first : first + states]
        if states > _MOST_COOCCURRING:
            for v in range(states):
                result[first + v] = overall[v, 0]
            continue
        shares[:] = 0.01
        for v in range(states):
            for c in range(size):
                shares[c] += own[v, c]
        for c in range(size):
            shares[c] = 1 / shares[c]
        for v in range(states):
            for c in range(size):
                work[v, c] = own[v, c] * min(shares[c], 1.0)
        together = np.dot(own, work[:states].T)
        for v in range(states):
            itself, pairs = 0.0, 0.0  # A row is not its own fellow.
            for c in range(size):
                itself += work[v, c] * max(own[v, c] - 1, 0.0)
                work[v, c] = (own[v, c] + 0.01 * overall[v, 0]) * shares[c]
            together[v, v] = itself
            for w in range(states):
                together[w, v] += overall[w, 0]
                pairs += together[w, v]
            for w in range(states):
                together[w, v] /= pairs
        np.dot(together, work[:states], result[first : first + states])
    return result
