"""Views of a graph's tables through some of the parents, in which rare configurations pool rows."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.linked.graph import NO_PARENT, Graph


class Layer(NamedTuple):
    """The tables of the variables that have parents in certain places, given those parents alone.

    Attributes:
        rows: Those variables' rows in the graph's tables.
        cells: For each of `rows`, the row of this layer that it is pooled into.
        slots: The slot of each row of this layer.
        bounds: The first row of each distribution, and then the number of rows.
        offsets: The same for each variable.
    """

    rows: np.ndarray
    cells: np.ndarray
    slots: np.ndarray
    bounds: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, graph: Graph, first: int, last: int) -> "Layer":
        """Through the parents from place `first` to place `last`."""
        chosen = np.flatnonzero(graph.parents[:, last] != NO_PARENT)
        spans, sizes = graph.parent_spans[chosen], graph.sizes[chosen]
        contexts, later = spans[:, first : last + 1].prod(axis=1), spans[:, last + 1 :].prod(axis=1)
        offsets, lengths = np.r_[0, (contexts * sizes).cumsum()], np.diff(graph.offsets)[chosen]
        owners = np.repeat(np.arange(len(chosen)), lengths)
        within = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
        configurations, states = np.divmod(within, sizes[owners])
        context = configurations // later[owners] % contexts[owners]
        rows, slots = graph.offsets[chosen][owners] + within, np.empty(offsets[-1], np.int64)
        cells = offsets[owners] + context * sizes[owners] + states
        slots[cells] = graph.slots[rows]
        return cls(rows, cells, slots, np.r_[0, np.repeat(sizes, contexts).cumsum()], offsets)

    def pooled(self, counts: np.ndarray) -> np.ndarray:
        """(this layer's rows, 1), from a count for each row of the graph's tables."""
        return np.bincount(self.cells, counts[self.rows], len(self.slots))[:, None]


def layers_of(graph: Graph) -> list[Layer]:
    """Each parent alone, then the first two together, the first three, and so on."""
    places = range(graph.parents.shape[1] if graph.n_links else 0)
    alone = [Layer.of(graph, place, place) for place in places]
    return alone + [Layer.of(graph, 0, place) for place in places[1:]]
