"""Making a mixture smaller by merging components that are alike.

Merging two components keeps their total weight and every column's marginal. Its *cost* is the
entropy that it adds to the columns given the component, which bounds the Kullback-Leibler
divergence that it causes.
"""

from functools import partial
from typing import Any, NamedTuple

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
        kept = np.ones(size, bool)
        kept[self.right[:count]] = False
        labels = kept.cumsum() - 1
        labels[self.right[:count]] = labels[self.left[:count]]
        return labels


def closest_pairs(components: Components, lighter_than: float = np.inf) -> Pairs:
    """Pair components, or light ones, with their nearest fellows. There must be two or more."""
    weights = np.maximum(components.weights, 1e-30)
    order = np.argsort(-weights, kind="stable")
    first = max(1, int(np.count_nonzero(weights >= lighter_than)))
    left, right = order[_nearest(components, order, first)], order[first:]
    both = weights[left] + weights[right]
    shares = weights[left] / both
    gains = sum(family.entropy_gains(left, right, shares) for family in _filled(components))
    costs = np.maximum(both * gains, 0)
    chosen = _disjoint(left, right, np.argsort(costs, kind="stable"), components.size)
    return Pairs(left[chosen], right[chosen], costs[chosen])


def pool(components: Components, labels: np.ndarray) -> Components:
    """One component for each label 0, 1, ..., with the moments of the components that bear it."""
    weights = np.maximum(components.weights, 1e-300)
    totals = np.bincount(labels, weights)
    shares = weights / totals[labels]

    average = partial(_weighted_sums, labels=labels, shares=shares, groups=len(totals))
    return Components(totals, *(family.pooled(average, labels) for family in components.families))


def _filled(components: Components) -> list[Any]:
    return [family for family in components.families if len(family[0])]


def _nearest(components: Components, order: np.ndarray, first: int) -> np.ndarray:
    """For each place in `order` from `first` on, the earlier one nearest by Ward's criterion.

    With the heaviest first, no light component is everyone's choice.
    """
    weights = components.weights
    points = np.vstack([family.coordinates(weights) for family in _filled(components)])
    points = points.T[order].astype(np.float32, copy=False)
    points -= points[0].copy()  # float32 tells near points apart best around zero.
    norms = np.einsum("cs,cs->c", points, points)
    lightness = (1 / np.maximum(weights[order], 1e-30)).astype(np.float32)

    def search(block: slice) -> np.ndarray:
        start, stop = first + block.start, first + block.stop
        return _least_ward(points[start:stop] @ points[:stop].T, start, norms, lightness)

    return np.concatenate(parallel_map(search, blocks(components.size - first, 192)))


@kernel
def _least_ward(
    dots: np.ndarray, first: int, norms: np.ndarray, lightness: np.ndarray
) -> np.ndarray:
    """For each row i of `dots`, the j < i that minimises |x_i − x_j|² / (1 / w_i + 1 / w_j)."""
    nearest = np.zeros(len(dots), np.int64)
    for row in range(len(dots)):
        i, costs = first + row, dots[row]
        for j in range(i):
            distance = norms[i] + norms[j] - costs[j] - costs[j]
            costs[j] = abs(distance) / (lightness[i] + lightness[j])
        # Floats above zero are in the order of their bits, whose minimum can be vectorised.
        bits = costs.view(np.int32)
        least = bits[0]
        for j in range(i):
            least = min(least, bits[j])
        while bits[nearest[row]] != least:
            nearest[row] += 1
    return nearest


@kernel
def _disjoint(left: np.ndarray, right: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    """The pairs in `order`, without those that share a component with an earlier one."""
    taken, count = np.zeros(size, np.int64), 0
    for pair in order:
        if not (taken[left[pair]] or taken[right[pair]]):
            taken[left[pair]] = taken[right[pair]] = 1
            order[count] = pair
            count += 1
    return order[:count]


@kernel
def _weighted_sums(
    rows: np.ndarray, labels: np.ndarray, shares: np.ndarray, groups: int
) -> np.ndarray:
    sums = np.zeros((len(rows), groups))
    for row in range(len(rows)):
        for c in range(len(labels)):
            sums[row, labels[c]] += shares[c] * rows[row, c]
    return sums
