"""Making a mixture smaller by merging components that are alike.

Merging two components keeps their total weight and every column's marginal. Its *cost* is the
entropy that it adds to the columns given the component, which bounds the Kullback-Leibler
divergence that it causes.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.components import Components
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.threads import blocks, parallel_map


class Pairs(NamedTuple):
    """Disjoint pairs of components, the cheapest merge first."""

    left: np.ndarray
    right: np.ndarray
    costs: np.ndarray

    def labels(self, count: int, size: int) -> np.ndarray:
        """For each of `size` components, its position once the first `count` pairs are merged."""
        labels = np.arange(size)
        labels[self.right[:count]] = self.left[:count]
        return np.unique(labels, return_inverse=True)[1]


def closest_pairs(components: Components) -> Pairs:
    """Pair components with their nearest fellows. There must be at least two."""
    order = np.argsort(-components.weights, kind="stable")
    left, right = order[_nearest(components.take(order))[1:]], order[1:]
    costs = _costs(components, left, right)
    chosen, taken = [], np.zeros(components.size, bool)
    for pair in np.argsort(costs, kind="stable").tolist():
        if not (taken[left[pair]] or taken[right[pair]]):
            taken[left[pair]] = taken[right[pair]] = True
            chosen.append(pair)
    return Pairs(left[chosen], right[chosen], costs[chosen])


def pool(components: Components, labels: np.ndarray) -> Components:
    """One component for each label 0, 1, ..., with the moments of the components that bear it."""
    weights = np.maximum(components.weights, 1e-300)
    totals = np.bincount(labels, weights)
    shares = weights / totals[labels]

    average = partial(_weighted_sums, labels=labels, shares=shares, groups=len(totals))
    means = average(components.means)
    variances = average(components.variances + (components.means - means.take(labels, 1)) ** 2)
    return Components(totals, average(components.probabilities), means, variances)


def _entropies(components: Components) -> np.ndarray:
    """(components,): the entropy of the columns given each component, up to a constant."""
    logs = np.log(np.maximum(components.probabilities, 1e-300))
    categorical = -np.einsum("sc,sc->c", components.probabilities, logs)
    return categorical + np.log(components.variances).sum(axis=0) / 2


def _costs(components: Components, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    before = components.weights * _entropies(components)

    def after(block: slice) -> np.ndarray:
        chosen = np.concatenate([left[block], right[block]])
        both = Components(*(array.take(chosen, axis=-1) for array in components))
        merged = pool(both, np.arange(len(chosen)) % (len(chosen) // 2))
        return merged.weights * _entropies(merged)

    merged = np.concatenate(parallel_map(after, blocks(len(left), 512)))
    return np.maximum(merged - before[left] - before[right], 0)


def _nearest(components: Components) -> np.ndarray:
    """For each component, the earlier one that is cheapest to merge with by Ward's criterion.

    With the heaviest first, no light component is everyone's choice.
    In these coordinates a small squared distance is half a Kullback-Leibler divergence.
    """
    weights, log_scales = components.weights, np.log(components.variances) / 2
    usual_scales = np.exp(log_scales @ weights / weights.sum())[:, None]
    points = np.vstack(
        [
            np.sqrt(components.probabilities),
            components.means / (2 * usual_scales),
            log_scales / 2**0.5,
        ]
    )
    points = np.ascontiguousarray((points - points.mean(axis=1, keepdims=True)).T, np.float32)
    norms = np.einsum("cs,cs->c", points, points)
    lightness = (1 / np.maximum(weights, 1e-30)).astype(np.float32)

    def search(block: slice) -> np.ndarray:
        return _least_ward(points[block] @ points[: block.stop].T, block.start, norms, lightness)

    return np.concatenate(parallel_map(search, blocks(components.size, 128)))


@kernel
def _least_ward(
    dots: np.ndarray, first: int, norms: np.ndarray, lightness: np.ndarray
) -> np.ndarray:
    """For each row i of `dots`, the j < i that minimises |x_i − x_j|² / (1 / w_i + 1 / w_j)."""
    nearest = np.zeros(len(dots), np.int64)
    for row in range(len(dots)):
        i, costs, least = first + row, dots[row], np.inf
        for j in range(i):
            distance = norms[i] + norms[j] - costs[j] - costs[j]
            costs[j] = abs(distance) / (lightness[i] + lightness[j])
        for j in range(i):
            if costs[j] < least:
                least, nearest[row] = costs[j], j
    return nearest


@kernel
def _weighted_sums(
    rows: np.ndarray, labels: np.ndarray, shares: np.ndarray, groups: int
) -> np.ndarray:
    sums = np.zeros((len(rows), groups))
    for row in range(len(rows)):
        for c in range(len(labels)):
            sums[row, labels[c]] += shares[c] * rows[row, c]
    return sums
