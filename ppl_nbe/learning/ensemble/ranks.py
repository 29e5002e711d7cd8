"""A numeric column's rank scale, on which its marginal is a standard normal whatever its shape.

A free table over dozens of cells takes many rows to learn. A bell curve on this scale takes two
numbers, and the marginal itself is the one with mean 0 and variance 1.
"""

import numpy as np

from ppl_nbe.runtime.jit import inlined
from ppl_nbe.runtime.simd import aligned_like, exp, load, store


def rank_scores(overall: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """(slots,): each cell's mean on the scale, standardised; 0 for a slot outside the spans."""
    from scipy.special import ndtri

    scores = np.zeros(len(overall))
    for start, stop in spans:
        shares = overall[start:stop] / overall[start:stop].sum()
        heights = np.exp(-(ndtri(np.minimum(shares.cumsum()[:-1], 1)) ** 2) / 2)
        means = -np.diff(np.r_[0, heights, 0]) / shares
        scores[start:stop] = means / (np.sqrt(shares @ means**2) or 1)
    return scores


@inlined
def rank_moments(counts: np.ndarray, spans: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(3, spans, components): the rows, their mean score, and their summed squared distance."""
    moments = np.zeros((3, len(spans), counts.shape[1]))
    for g in range(len(spans)):
        rows, sums, squares = moments[0, g], moments[1, g], moments[2, g]
        for slot in range(spans[g, 0], spans[g, 1]):
            for c in range(len(rows)):
                rows[c] += counts[slot, c]
                sums[c] += counts[slot, c] * scores[slot]
                squares[c] += counts[slot, c] * scores[slot] ** 2
        for c in range(len(rows)):
            mean = sums[c] / max(rows[c], 1e-30)
            sums[c], squares[c] = mean, max(squares[c] - mean * sums[c], 0.0)
    return moments


@inlined
def bell_curves(
    overall: np.ndarray,
    spans: np.ndarray,
    scores: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    tables: np.ndarray,
    weights: np.ndarray | None,
) -> None:
    """Share out what `tables` give each span as overall(cell) × N(z; mean, variance) / N(z; 0, 1).

    With `weights`, the cells are then scaled so that the curves come nearer to adding up to
    `overall`.
    """
    size = tables.shape[1]
    masses, curvatures = np.empty(size), np.empty(size)
    for g in range(len(spans)):
        start, curves = spans[g, 0], tables[spans[g, 0] : spans[g, 1]]
        tilts = aligned_like(1, curves.size, np.empty(0, np.float32))
        for c in range(size):
            masses[c], curvatures[c] = 0.0, 0.5 / variances[g, c]
        for cell in range(len(curves)):
            z, own = scores[start + cell], tilts[0, cell * size :]
            for c in range(size):
                own[c] = min(max(z * z / 2 - (z - means[g, c]) ** 2 * curvatures[c], -39.0), 39.0)
        for line in range(0, curves.size, 16):
            store(tilts, 0, line, exp(load(tilts, 0, line, 1)))
        for cell in range(len(curves)):
            own = tilts[0, cell * size :]
            for c in range(size):
                masses[c] += curves[cell, c]
                curves[cell, c] = overall[start + cell] * own[c]
        _rescale(curves, masses)
        if weights is not None:
            for cell in range(len(curves)):
                together = 0.0
                for c in range(size):
                    together += curves[cell, c] * weights[c]
                for c in range(size):
                    curves[cell, c] *= overall[start + cell] / together
            _rescale(curves, masses)


@inlined
def _rescale(curves: np.ndarray, masses: np.ndarray) -> None:
    scales = np.zeros(len(masses))
    for cell in range(len(curves)):
        for c in range(len(masses)):
            scales[c] += curves[cell, c]
    for c in range(len(masses)):
        scales[c] = masses[c] / scales[c]
    for cell in range(len(curves)):
        for c in range(len(masses)):
            curves[cell, c] *= scales[c]
