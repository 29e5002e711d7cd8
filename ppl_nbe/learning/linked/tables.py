"""The M step under a graph, and the smoothing that lets many components keep their links.

A component has few rows for each configuration of a variable's parents. So its counts are pulled
toward a table that is the product of three things, each learned from many more rows:

    base(x | parents, c) × links(x, parents) × leaning(x, c)

The base is the column's marginal, or a regression for a numeric column. The links are shared by all
components. The leaning is the component's own, whatever the parents. The last two are fitted by
iterative scaling, a round in each M step. Every pull is tuned on hold-out rows, column by column.
"""

import numpy as np

from ppl_nbe.learning.ensemble.smoothing import Smoothing
from ppl_nbe.learning.ensemble.targets import Marginals, as_others_predict, cooccurring
from ppl_nbe.learning.linked.layers import layers_of
from ppl_nbe.learning.linked.regression import Regressions
from ppl_nbe.mixture.leaves.tables import normalized, smooth
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.runtime.jit import kernel

_NEARBY = 0.4  # The distance on the rank scale over which a numeric column's cells share evidence.
_NEARBY_ROWS = 3.0
_COMPANY = 3, 12  # The rows that a distribution needs: the most in a small table.

# The strengths to start from, for each target in turn: of a column of states, and of a numeric one.
_FOR_LAYERS = (0.3, 5, 5), (0.3, 100, 100)
_FOR_LEANINGS = (3, 3, 1, 1), (60, 3, 20, 1)
_FOR_TABLES = (0.1, 30), (0.1, 600)


class Tabulator:
    """Turns expected counts into tables, and remembers the factors from one step to the next."""

    def __init__(self, graph: Graph, marginals: Marginals, counts: np.ndarray):
        """Start from the links in the (table rows, 1) counts of one component."""
        self._graph, self._marginals, self._layers = graph, marginals, layers_of(graph)
        rows = counts.sum() / len(graph.sizes)
        self._company = float(np.clip(1.5e5 / (rows * marginals.width), *_COMPANY))
        self._overall = marginals.probabilities[graph.slots]
        self._regressions = Regressions(graph, marginals, counts) if len(marginals.ranked) else None
        self._links, self.leanings = np.ones(len(counts)), np.ones_like(marginals.probabilities)
        self._decays = np.zeros(len(self.leanings))
        for start, stop in marginals.spans:
            self._decays[start + 1 : stop] = np.exp(
                -np.diff(marginals.scores[start:stop]) / _NEARBY
            )

        def initial(firsts: np.ndarray, strengths: tuple[tuple[float, ...], ...]) -> Smoothing:
            numeric = np.isin(firsts, marginals.spans[:, 0]).astype(int)
            return Smoothing(np.array(strengths, float)[numeric])

        self._of_layers = [initial(la.slots[la.offsets[:-1]], _FOR_LAYERS) for la in self._layers]
        self._of_leanings = initial(marginals.bounds[:-1], _FOR_LEANINGS)
        self._of_tables = initial(marginals.bounds[:-1], _FOR_TABLES)

    def seeded(self, counts: np.ndarray, leanings: np.ndarray) -> np.ndarray:
        """Tables with the links in one component's counts, and each of these leanings."""
        shared, size = self.tables(counts), leanings.shape[1]
        self.leanings = np.ones((len(leanings), size))
        return normalized(shared * leanings[self._graph.slots], self._graph.bounds)

    def tables(
        self, seen: np.ndarray, held: np.ndarray | None = None, links: bool = True
    ) -> np.ndarray:
        """The M step. With counts from `held` rows, it first tunes each pull to predict those."""
        graph = self._graph
        base = self._regressions.tables(seen) if self._regressions else self._overall
        work = np.empty_like(seen)
        if seen.shape[1] > 1:
            self._fit_leanings(base, seen, held, work)
        if links:
            self._fit_links(base, seen, held, work)
        self._expected(base, seen, work)
        targets, seen = (self._overall, work), _in_company(seen, graph.bounds, self._company)
        if held is not None:
            self._of_tables = self._of_tables.tuned(
                graph.bounds, targets, seen, held, graph.offsets, pooling=1.0
            )
        return self._of_tables.applied(graph.bounds, targets, seen, graph.offsets)

    def _fit_leanings(
        self, base: np.ndarray, seen: np.ndarray, held: np.ndarray | None, work: np.ndarray
    ) -> None:
        """Smooth each component's marginals as `NBE` does, around what the links alone predict."""
        marginals, bounds = self._marginals, self._marginals.bounds

        def without_leanings(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            _, expected, pooled = self._expected(base, counts, work)
            return normalized(expected / self.leanings, bounds), pooled

        centers, counts = without_leanings(seen)
        rows = counts[: bounds[1]].sum(axis=0) + 1e-3
        gaps = smooth(counts, bounds, centers, np.full(len(bounds), 0.1)) - centers
        free, regressed = marginals.unranked, centers.copy()
        predicted = as_others_predict(gaps[free], marginals.probabilities[free], rows)
        regressed[free] = np.maximum(centers[free] + predicted, 0.02 * centers[free])
        targets = (
            centers,
            normalized(regressed, bounds),
            self._nearby(centers, counts, bounds, self._decays),
            cooccurring(counts, bounds, marginals.probabilities),
        )
        if held is not None:
            held = _as_if_seen(*without_leanings(held), centers)
            self._of_leanings = self._of_leanings.tuned(bounds, targets, counts, held, bounds)
        self.leanings = self._of_leanings.applied(bounds, targets, counts, bounds) / centers

    def _fit_links(
        self, base: np.ndarray, seen: np.ndarray, held: np.ndarray | None, work: np.ndarray
    ) -> None:
        """Correct what the leanings alone predict, a layer at a time, from the coarsest."""
        bounds, expected = self._graph.bounds, self._expected(base, seen, work)[0]
        start = normalized((expected / self._links)[:, None], bounds)[:, 0]
        pooled = [counts.sum(axis=1) for counts in (seen, held) if counts is not None]
        totals = [_totals(counts[:, None], bounds)[:, 0] + 1e-6 for counts in pooled]
        chances = start.copy()
        for number, layer in enumerate(self._layers):
            centers = [normalized(layer.pooled(chances * each), layer.bounds) for each in totals]
            counts = [layer.pooled(each) for each in pooled]
            counts[0] = _in_company(counts[0], layer.bounds, self._company)
            targets = (
                self._marginals.probabilities[layer.slots],
                centers[0],
                self._nearby(centers[0], counts[0], layer.bounds, self._decays[layer.slots]),
            )
            smoothing = self._of_layers[number]
            if held is not None:
                others = _as_if_seen(centers[1], counts[1], centers[0])
                smoothing = smoothing.tuned(
                    layer.bounds, targets, counts[0], others, layer.offsets, pooling=0.3
                )
                self._of_layers[number] = smoothing
            ratios = smoothing.applied(layer.bounds, targets, counts[0], layer.offsets) / centers[0]
            chances[layer.rows] *= ratios[layer.cells, 0]
            chances = normalized(chances[:, None], bounds)[:, 0]
        self._links = chances / start

    def _nearby(
        self, centers: np.ndarray, counts: np.ndarray, bounds: np.ndarray, decays: np.ndarray
    ) -> np.ndarray:
        """The centers, each scaled by how many more rows than expected fell in it or near it."""
        found, expected = (_blur(c, decays) for c in (counts, centers * _totals(counts, bounds)))
        return normalized(centers * (found + _NEARBY_ROWS) / (expected + _NEARBY_ROWS), bounds)

    def _expected(
        self, base: np.ndarray, counts: np.ndarray, tables: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        graph = self._graph
        return _expected(
            base, self._links, self.leanings, graph.slots, graph.bounds, counts, tables
        )


def _as_if_seen(own: np.ndarray, held: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Held rows have other parents than the seen ones. Reweight their counts to make up for it."""
    return held * np.clip(centers / own, 0.1, 10)


@kernel
def _expected(
    base: np.ndarray,
    links: np.ndarray,
    leanings: np.ndarray,
    slots: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
    tables: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write the normalised product of the factors to `tables`. `base` may have one column.

    Returns the counts that it expects from each configuration's rows, summed over the components
    and summed over the configurations; and the real counts, summed over the configurations.
    """
    size = counts.shape[1]
    by_row, by_slot, pooled = np.empty(len(links)), np.zeros_like(leanings), np.zeros_like(leanings)
    scales, totals = np.empty(size), np.empty(size)
    for distribution in range(len(bounds) - 1):
        rows = range(bounds[distribution], bounds[distribution + 1])
        for c in range(size):
            scales[c], totals[c] = 0.0, 1e-6
        for row in rows:
            slot = slots[row]
            if base.shape[1] == size:
                for c in range(size):
                    tables[row, c] = base[row, c] * links[row] * leanings[slot, c] + 1e-30
            else:
                for c in range(size):
                    tables[row, c] = base[row, 0] * links[row] * leanings[slot, c] + 1e-30
            for c in range(size):
                scales[c] += tables[row, c]
                totals[c] += counts[row, c]
                pooled[slot, c] += counts[row, c]
        for c in range(size):
            scales[c] = 1 / scales[c]
        for row in rows:
            slot, expected = slots[row], 0.0
            for c in range(size):
                tables[row, c] *= scales[c]
                by_slot[slot, c] += tables[row, c] * totals[c]
                expected += tables[row, c] * totals[c]
            by_row[row] = expected
    return by_row, by_slot, pooled


@kernel
def _totals(counts: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Like `counts`: the sum of the distribution that each row is in."""
    totals = np.zeros_like(counts)
    for distribution in range(len(bounds) - 1):
        first, stop = bounds[distribution], bounds[distribution + 1]
        for row in range(first, stop):
            for c in range(counts.shape[1]):
                totals[first, c] += counts[row, c]
        for row in range(first + 1, stop):
            for c in range(counts.shape[1]):
                totals[row, c] = totals[first, c]
    return totals


@kernel
def _in_company(counts: np.ndarray, bounds: np.ndarray, whole: float) -> np.ndarray:
    """The counts, faded out in distributions of under `whole` rows, to nothing at 0.4 of that.

    A table that one row had to itself would give that row's values away.
    """
    faded = _totals(counts, bounds)
    for row in range(len(counts)):
        for c in range(counts.shape[1]):
            share = (faded[row, c] / whole - 0.4) / 0.6
            faded[row, c] = counts[row, c] * min(max(share, 0.0), 1.0)
    return faded


@kernel
def _blur(counts: np.ndarray, decays: np.ndarray) -> np.ndarray:
    """Each row plus the others, each faded by the `decays` of the steps between the two."""
    below, above = counts.copy(), np.zeros_like(counts)
    for row in range(1, len(counts)):
        for c in range(counts.shape[1]):
            below[row, c] += decays[row] * below[row - 1, c]
    for row in range(len(counts) - 1, 0, -1):
        for c in range(counts.shape[1]):
            above[row - 1, c] = decays[row] * (above[row, c] + counts[row, c])
    return below + above
