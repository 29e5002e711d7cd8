"""A numeric column given its parents: a bell curve on its rank scale, around a regression."""

import numpy as np

from ppl_nbe.learning.ensemble.ranks import bell_curves, rank_moments
from ppl_nbe.learning.ensemble.targets import Marginals
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.runtime.jit import kernel

# The rows that the usual component counts for, in another's slopes and in its variance.
_SLOPE_ROWS, _VARIANCE_ROWS = 30.0, 8.0
_RIDGE = 1.0


class Regressions:
    """Those of all a graph's numeric columns.

    A numeric parent's level enters by its mean rank score, and a state by the child's mean in it.
    """

    def __init__(self, graph: Graph, marginals: Marginals, counts: np.ndarray):
        ranked, shares = marginals.ranked, marginals.probabilities[:, 0]
        self._overall, self._scores = shares[graph.slots], marginals.scores[graph.slots]
        repeats = graph.configurations[ranked]
        self._starts = np.r_[0, repeats.cumsum()]
        self._owners = np.repeat(np.arange(len(ranked)), repeats)
        within = np.arange(len(self._owners)) - self._starts[self._owners]
        firsts = graph.offsets[ranked][self._owners] + within * graph.sizes[ranked][self._owners]
        self._spans = np.column_stack([firsts, firsts + np.diff(marginals.spans)[self._owners, 0]])

        rows, means, _ = rank_moments(counts, self._spans, self._scores)[..., 0]
        self._features = np.zeros((len(firsts), graph.parents.shape[1]))
        for child, start, stop in zip(ranked, self._starts, self._starts[1:], strict=False):
            parents, own = graph.parents_of(child), slice(start, stop)
            levels = np.indices(graph.spans[parents].tolist()).reshape(len(parents), stop - start)
            for place, (parent, level) in enumerate(zip(parents, levels, strict=True)):
                if parent in ranked:
                    slots = slice(*graph.firsts[parent : parent + 2])
                    groups, weights = graph.levels[slots], shares[slots]
                    values, prior = marginals.scores[slots], 0.0
                else:
                    groups, weights, values, prior = level, rows[own], means[own], 1.0
                scores = np.bincount(groups, weights * values) / (
                    np.bincount(groups, weights) + prior
                )
                self._features[own, place] = scores[level]

    def tables(self, counts: np.ndarray) -> np.ndarray:
        """Like `counts`: each numeric column's curves, and the marginal of any other column."""
        moments = rank_moments(counts, self._spans, self._scores)
        rows, centers, scatter = _sums(moments, self._features, self._starts)
        slopes, offsets, variances = _regress(rows, centers, scatter)
        means = offsets[self._owners]
        for place in range(slopes.shape[-1]):
            means += slopes[self._owners, :, place] * self._features[:, place, None]
        tables = np.repeat(self._overall[:, None], counts.shape[1], axis=1)
        ranks = self._overall, self._spans, self._scores
        bell_curves(*ranks, means, variances[self._owners], tables, None)
        return tables


def _regress(
    rows: np.ndarray, centers: np.ndarray, scatter: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column and component: the slopes, the intercept and the variance.

    Each is pulled toward that of the usual component; the intercept by as much as the components
    seem to be alike.
    """
    freedom = np.maximum(rows - 1, 0)
    pooled, all_freedom = scatter.sum(axis=1, keepdims=True), freedom.sum(axis=1, keepdims=True) + 1
    pooled += _RIDGE * np.eye(pooled.shape[-1])
    usual = pooled / all_freedom[..., None, None]
    both = np.concatenate([usual, scatter + _SLOPE_ROWS * usual], axis=1)
    slopes = np.linalg.solve(both[..., :-1, :-1], both[..., :-1, -1:])[..., 0]
    residuals = np.concatenate([-slopes, np.ones_like(slopes[..., :1])], axis=-1)
    squares = np.einsum("gci,gcij,gcj->gc", residuals, np.hstack([usual, scatter]), residuals)
    variances = (squares[:, 1:] + _VARIANCE_ROWS * squares[:, :1]) / (freedom + _VARIANCE_ROWS)

    intercepts, weights = (centers * residuals[:, :1]).sum(axis=-1), rows + 1e-9
    gaps = intercepts - np.average(intercepts, 1, weights, keepdims=True)
    noise = squares[:, :1] / weights
    spread = np.average(gaps**2 - noise, 1, weights, keepdims=True)
    spread = np.maximum(spread, squares[:, :1] / all_freedom)
    doubt = noise / (noise + spread)
    offsets = (centers * residuals[:, 1:]).sum(axis=-1) - doubt * gaps
    return slopes[:, 1:], offsets, variances + doubt * spread


@kernel
def _sums(
    moments: np.ndarray, features: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column and component: the rows; the mean and scatter of (features..., score)."""
    columns, size, last = len(starts) - 1, moments.shape[2], features.shape[1]
    rows, centers = np.zeros((columns, size)), np.zeros((columns, size, last + 1))
    scatter, point = np.zeros((columns, size, last + 1, last + 1)), np.empty(last + 1)
    for g in range(columns):
        for configuration in range(starts[g], starts[g + 1]):
            point[:last] = features[configuration]
            for c in range(size):
                count, point[last] = moments[0, configuration, c], moments[1, configuration, c]
                if count > 1e-6:
                    rows[g, c] += count
                    scatter[g, c, last, last] += moments[2, configuration, c]
                    for i in range(last + 1):
                        centers[g, c, i] += count * point[i]
                        for j in range(last + 1):
                            scatter[g, c, i, j] += count * point[i] * point[j]
        for c in range(size):
            for i in range(last + 1):
                centers[g, c, i] /= max(rows[g, c], 1e-30)
            for i in range(last + 1):
                for j in range(last + 1):
                    scatter[g, c, i, j] -= rows[g, c] * centers[g, c, i] * centers[g, c, j]
    return rows, centers, scatter
