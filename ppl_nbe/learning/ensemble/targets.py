"""What a component is pulled toward where its own rows say too little.

The paper's recipe has only each column's marginal. Two better guesses come from the other
components, and neither needs to be told which columns or states are related.
"""

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.runtime.jit import kernel

_MOST_CONFUSED_STATES = 64  # The work grows with the square of a column's states.


def regressed(data: TrainingSet, statistics: em.Statistics, marginals: Components) -> Components:
    """Each component as the others predict it: their best weighted sum, by ridge regression.

    The columns of U are the components' departures from the marginals, scaled so that sampling
    noise has variance one. With P = (UᵀU + λI)⁻¹, column c's residual on all the others is
    (UP)_c / P_cc, so one factorisation serves every component.
    """
    own = em.maximize(data, statistics, em.Prior(marginals, np.full(len(data.schema), 0.1)))
    center = np.vstack([marginals.probabilities, marginals.means])
    spread = np.sqrt(np.vstack([marginals.probabilities, marginals.variances]))
    scale = np.sqrt(statistics.totals).astype(np.float32) / spread.astype(np.float32)
    departures = (np.vstack([own.probabilities, own.means]) - center).astype(np.float32) * scale

    ridge = float(len(departures) + 0.1 * statistics.totals.sum())
    residuals = _times_precision(departures, ridge)
    precisions = (1 - np.einsum("sc,sc->c", departures, residuals)) / ridge
    predicted = center + (departures - residuals / np.maximum(precisions, 1e-4 / ridge)) / scale

    slots, bounds = len(own.probabilities), data.schema.bounds
    counts = np.maximum(predicted[:slots], 0.02 * marginals.probabilities)
    probabilities = em.smooth(counts, bounds, marginals.probabilities, np.zeros(len(bounds)))
    return Components(own.weights, probabilities, predicted[slots:], marginals.variances)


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
