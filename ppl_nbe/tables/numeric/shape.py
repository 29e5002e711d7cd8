"""A numeric column's own shape, which all the components of a mixture share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.tables.numeric.grid import Grid, Interval


class Pieces(NamedTuple):
    """Runs of a grid's points, each of them flat, and the probability of each within its cell."""

    firsts: np.ndarray
    lasts: np.ndarray
    shares: np.ndarray
    cells: np.ndarray
    step: float

    @property
    def means(self) -> np.ndarray:
        return (self.firsts + self.lasts) / 2

    @property
    def widths(self) -> np.ndarray:
        return self.lasts - self.firsts + self.step

    @property
    def variances(self) -> np.ndarray:
        return np.maximum(self.widths**2 - self.step**2, 0) / 12

    def below(self, x: np.ndarray) -> np.ndarray:
        """(..., pieces): the part of each piece that is at most `x`, a point of the grid."""
        x, widths = np.expand_dims(x, -1), self.widths
        parts = (x - self.firsts + self.step) / np.where(widths > 0, widths, 1)
        return np.where(x >= self.lasts, 1.0, np.where(x < self.firsts, 0.0, parts))

    def within(self, interval: Interval) -> "Pieces":
        """The pieces cut to a range of the grid, each with the share that is left to it.

        A range beyond the outermost piece counts as that piece's last point.
        """
        low, high = interval
        if low <= high:
            low, high = min(low, self.lasts[-1]), max(high, self.firsts[0])
        start, stop = self.lasts.searchsorted(low), self.firsts.searchsorted(high, "right")
        at = slice(start, stop * (low <= high))
        whole = Pieces(self.firsts[at], self.lasts[at], self.shares[at], self.cells[at], self.step)
        cut = whole._replace(firsts=whole.firsts.clip(low), lasts=whole.lasts.clip(None, high))
        kept = np.divide(cut.widths, whole.widths, np.ones(len(cut.cells)), where=whole.widths > 0)
        return cut._replace(shares=whole.shares * kept)


@dataclass(frozen=True, repr=False)
class Shape:
    """A column cut into ordered *cells*, and each cell into flat *pieces*.

    A component gives only the probability of each cell. Skew, humps and point masses are the
    pieces' business, and so cost no components. A piece of one point is a point mass.

    Attributes:
        edges: Each piece's first value, and then the first value past the last piece.
        shares: Each piece's probability within its cell.
        cells: Each piece's cell: 0, 1, ... in order.
        occupied: Whether rows fell in each piece. The rest keep a new value's score finite.
        has_missing: Whether empty cells of the table are one more cell, after all the others.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]
    cells: tuple[int, ...]
    occupied: tuple[bool, ...]
    has_missing: bool = False

    def __post_init__(self) -> None:
        edges, shares, cells = np.array(self.edges), np.array(self.shares), np.array(self.cells)
        if not (
            len(edges) - 1 == len(shares) == len(cells) == len(self.occupied) > 0
            and np.isfinite(edges).all()
            and (np.diff(edges) > 0).all()
            and cells[0] == 0
            and np.isin(np.diff(cells), [0, 1]).all()
            and (shares > 0).all()
            and np.allclose(np.bincount(cells, shares), 1)
            and np.bincount(cells, self.occupied).all()
        ):
            raise InputError("a numeric column's pieces must be in order, and fill their cells")

    def __repr__(self) -> str:
        return f"Shape({self.size} cells, {len(self.shares)} pieces)"

    @cached_property
    def size(self) -> int:
        """The number of cells that hold values."""
        return self.cells[-1] + 1

    def pieces(self, grid: Grid) -> Pieces:
        edges = np.array(self.edges)
        lasts = np.maximum(grid.before(edges[1:]), edges[:-1])
        return Pieces(edges[:-1], lasts, np.array(self.shares), np.array(self.cells), grid.step)
