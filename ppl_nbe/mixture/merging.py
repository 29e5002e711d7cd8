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


def closest_pairs(components: Components, lighter_than: float = np.inf) -> Pairs:
    """Pair components, or light ones, with their nearest fellows. There must be two or more."""
    order = np.argsort(-components.weights, kind="stable")
    left, right = order[_nearest(components.take(order))[1:]], order[1:]
    left, right = (side[components.weights[right] < lighter_than] for side in (left, right))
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
    return Components(totals, *(family.pooled(average, labels) for family in components.families))


def _entropies(components: Components) -> np.ndarray:
    """(components,): the entropy of the columns given each component, up to a constant."""
    return np.sum([family.entropies() for family in components.families], axis=0)


def _costs(components: Components, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    before = components.weights * _entropies(components)

    def after(block: slice) -> np.ndarray:
        chosen = np.concatenate([left[block], right[block]])
        merged = pool(components.select(chosen), np.arange(len(chosen)) % (len(chosen) // 2))
        return merged.weights * _entropies(merged)

    merged = np.concatenate(parallel_map(after, blocks(len(left), 512)))
    return np.maximum(merged - before[left] - before[right], 0)


def _nearest(components: Components) -> np.ndarray:
    """For each component, the earlier one that is cheapest to merge with by Ward's criterion.

    With the heaviest first, no light component is everyone's choice.
    """
    weights = components.weights
    points = np.vstack([family.coordinates(weights) for family in components.families])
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
