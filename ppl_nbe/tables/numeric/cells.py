"""Between a recorded value and its cell: the one place where a column's shape is applied."""

from functools import cached_property

import numpy as np

from ppl_nbe.runtime.draws import draw_codes
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.tables.numeric.grid import UNBOUNDED, Grid, Interval
from ppl_nbe.tables.numeric.shape import Pieces, Shape

BLANK = np.inf
"""The value of an empty cell, in a numeric column whose emptiness is a state. NaN is unobserved."""


class Cells:
    """A numeric column as an ordered variable: P(x | c) = P(cell | c) × P(x | cell).

    Attributes:
        count: The cells, with the one for empty cells if there is one.
        empty: The code of the value `BLANK`: that last cell, or -1 for unobserved.
    """

    def __init__(self, grid: Grid, shape: Shape, resolution: float):
        self.grid, self.shape, self.pieces = grid, shape, shape.pieces(grid)
        self.count = shape.size + shape.has_missing
        self.empty = shape.size if shape.has_missing else -1
        self._starts = self.pieces.firsts - grid.step / 2
        self._logs = np.log(self.pieces.shares / np.maximum(self.pieces.widths, resolution))

    def encode(self, values: np.ndarray, codes: np.ndarray, logs: np.ndarray) -> None:
        """Write each value's cell to `codes`, and add its log density within the cell to `logs`."""
        _encode(values, self._starts, self.pieces.cells, self._logs, self.empty, codes, logs)

    def locate(self, value: float) -> tuple[int, float]:
        """`encode`, for one value."""
        if value == BLANK:
            return self.empty, 0.0
        piece = max(int(self._starts.searchsorted(value, "right")) - 1, 0)
        return self.shape.cells[piece], self._logs[piece]

    def likelihood(self, interval: Interval) -> np.ndarray:
        """(cells,): P(the value is in the range | cell)."""
        inside = self.pieces.within(interval)
        return np.bincount(inside.cells, inside.shares, self.count).astype(float)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of the values in each cell that holds any."""
        pieces = self.pieces
        means = np.bincount(pieces.cells, pieces.shares * pieces.means)
        spreads = pieces.variances + (pieces.means - means[pieces.cells]) ** 2
        return means, np.bincount(pieces.cells, pieces.shares * spreads)

    def draw(
        self, codes: np.ndarray, interval: Interval | None, rng: np.random.Generator
    ) -> np.ndarray:
        """A value in each of these cells, and in the range if one is given; NaN for an empty one.

        Pieces that no training row fell in are drawn only if a range leaves nothing else.
        """
        pieces = self.pieces._replace(
            shares=self.pieces.shares * np.where(self.shape.occupied, 1, 1e-100)
        )
        pieces = pieces if interval is None else pieces.within(interval)
        chances = np.zeros((self.count, len(pieces.cells)))
        chances[pieces.cells, np.arange(len(pieces.cells))] = pieces.shares
        chosen = draw_codes(chances, codes, rng)
        values = _uniform(pieces, chosen, self.grid, rng)
        return np.where(codes == self.empty, np.nan, values.clip(*interval or UNBOUNDED))


def _uniform(
    pieces: Pieces, chosen: np.ndarray, grid: Grid, rng: np.random.Generator
) -> np.ndarray:
    firsts = pieces.firsts[chosen]
    values = firsts + rng.random(len(chosen)) * pieces.widths[chosen] - grid.step / 2
    return np.clip(grid.nearest(values), firsts, pieces.lasts[chosen])


@kernel
def _encode(
    values: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    piece_logs: np.ndarray,
    empty: int,
    codes: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Find each value's piece by bisection, with no branch on the value."""
    for row, value in enumerate(values):
        piece, left = 0, len(starts)
        while left > 1:
            half = left // 2
            piece += half * (starts[np.uint64(piece + half)] <= value)
            left -= half
        codes[row] = cells[piece] if value < BLANK else empty if value == BLANK else -1
        logs[row] += piece_logs[piece] if value < BLANK else 0.0
