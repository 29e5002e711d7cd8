"""Numeric leaves with a shape: a table over the column's ordered cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.mixture.density import Density, mixed_moments
from ppl_nbe.mixture.leaves.leaf import Trait
from ppl_nbe.mixture.leaves.tables import TableLeaf, divergence_terms
from ppl_nbe.queries.query import Query
from ppl_nbe.tables.numeric.cells import Cells
from ppl_nbe.tables.numeric.grid import UNBOUNDED
from ppl_nbe.tables.numeric.shape import Pieces
from ppl_nbe.tables.schema import MISSING


class CellLeaf(TableLeaf):
    """One numeric variable's (cells, components) table."""

    @cached_property
    def cells(self) -> Cells:
        return self.variable.cells

    def density(self, chances: np.ndarray, query: Query) -> "CellDensity":
        interval = query.evidence.intervals.get(self.position)
        pieces, shares = self.cells.pieces, chances[: self.cells.shape.size]
        if not (present := shares.sum()):
            raise ImpossibleEvidence(f"under this evidence {self.variable.name!r} is always empty")
        if interval:  # Each cell's chance already counts only its part of the range.
            pieces = pieces.within(interval)
            shares = shares / np.maximum(self.cells.likelihood(interval)[: len(shares)], 1e-300)
        pieces = pieces._replace(shares=pieces.shares * shares[pieces.cells] / present)
        missing = float(chances[len(shares) :].sum())
        return CellDensity(self.variable, interval or UNBOUNDED, missing, pieces)

    def moments(self, chances: np.ndarray) -> np.ndarray:
        shares = chances[:, : self.cells.shape.size]
        with np.errstate(invalid="ignore"):
            return mixed_moments(shares / shares.sum(axis=1, keepdims=True), *self.cells.moments)

    def expectations(self) -> tuple[np.ndarray, np.ndarray]:
        shares = self.table[: self.cells.shape.size]
        return self.cells.moments[0] @ shares, shares.sum(axis=0)

    def parameters(self) -> dict[Any, np.ndarray]:
        rows = dict(zip(["mean", "std"], self.moments(self.table.T).T, strict=True))
        return rows | ({MISSING: self.table[-1]} if self.variable.has_missing else {})

    def trait(self, component: int, weights: np.ndarray) -> Trait:
        """The run of cells, or the empty one, that most sets the component apart."""
        size = self.cells.shape.size
        starts, stops = np.triu_indices(size + 1, 1)
        if self.variable.has_missing:
            starts, stops = np.r_[starts, size], np.r_[stops, size + 1]
        within, overall = (
            (running := np.r_[0, chances.cumsum()])[stops] - running[starts]
            for chances in (self.table[:, component], self.table @ weights)
        )
        # How much it says to be inside the run or outside it, for runs that it is more often in.
        gains = divergence_terms(within, overall) + divergence_terms(1 - within, 1 - overall)
        best = np.argmax(gains * (within > overall) * np.minimum(within, 0.5))
        value = MISSING if starts[best] == size else self._span(starts[best], stops[best])
        return Trait(value, f"{within[best]:.0%}", f"{overall[best]:.0%}")

    def _span(self, start: int, stop: int) -> str:
        pieces = self.cells.pieces
        inside = (pieces.cells >= start) & (pieces.cells < stop) & self.cells.shape.occupied
        low, high = map(self.variable.text, (pieces.firsts[inside][0], pieces.lasts[inside][-1]))
        return low if low == high else f"{low} to {high}"


@dataclass(frozen=True, eq=False, repr=False)
class CellDensity(Density):
    """A distribution that is flat within each piece. The pieces' shares sum to one."""

    pieces: Pieces

    def _moments(self) -> np.ndarray:
        pieces = self.pieces
        return mixed_moments(pieces.shares[None], pieces.means, pieces.variances)[0]

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        return self.pieces.below(self.variable.grid.floor(x)) @ self.pieces.shares

    def _pdf(self, x: np.ndarray) -> np.ndarray:
        pieces, x = self.pieces, self.variable.grid.nearest(x)
        heights = pieces.shares / np.maximum(pieces.widths, self.variable.resolution)
        found = heights[np.maximum(pieces.firsts.searchsorted(x, "right") - 1, 0)]
        return found * (np.clip(x, *self.interval) == x)

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        pieces, running = self.pieces, self.pieces.shares.cumsum()
        at = np.minimum(running.searchsorted(q * (1 - 1e-12)), len(running) - 1)
        part = 1 - (running[at] - q) / np.maximum(pieces.shares[at], 1e-300)
        x = self.variable.grid.ceiling(pieces.firsts[at] + part * pieces.widths[at] - pieces.step)
        return np.clip(x, pieces.firsts[at], pieces.lasts[at])
