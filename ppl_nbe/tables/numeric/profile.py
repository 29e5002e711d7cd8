"""Learning a numeric column's grid and shape from its values, without keeping any one of them.

A value is stored only if `_FEW` rows share it. Every other edge is a round number that lies
between two rows' values.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.tables.numeric.grid import Grid
from ppl_nbe.tables.numeric.resolution import grid_of
from ppl_nbe.tables.numeric.shape import Shape

_FEW = 3
_CELL_ROWS = 8  # The least in a cell, unless a wide gap or a point mass sets it apart.
_MOST_POINT_MASSES = 1_000
_RUNGS = 20  # Pieces in a tail, each four times as wide as the last and 32 times less likely.
_PAST_A_LIMIT = 1e-9  # Rows' worth of probability for a value that cannot be.


class Histogram(NamedTuple):
    """A column's distinct values in order, with the number of rows and their weight at each."""

    values: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> "Histogram":
        if (weights == 1).all() and (rows == 1).all():  # Sorting alone is far quicker.
            distinct, counts = np.unique(values, return_counts=True)
            tallies = counts, counts.astype(float)
        else:
            distinct, places = np.unique(values, return_inverse=True)
            tallies = np.bincount(places, rows), np.bincount(places, weights)
        return cls(*(array[~np.isnan(distinct)] for array in (distinct, *tallies)))

    def mirrored(self) -> "Histogram":
        return Histogram(-self.values[::-1], self.rows[::-1], self.weights[::-1])

    def place(self, row: float) -> int:
        """The position of the value that the `row`-th lowest row has."""
        return min(int(self.rows.cumsum().searchsorted(row)), len(self.values) - 1)


def learn_grid(found: Histogram, resolution: float) -> Grid:
    """The grid that the values lie on, with its bounds and limits."""
    grid = grid_of(found.values, resolution)
    (low, floor), (high, cap) = _lower_end(found), np.negative(_lower_end(found.mirrored()))
    low, high = np.sort(grid.inside(low, high)).tolist()
    floor, cap = grid.inside(floor, cap)
    return replace(grid, bounds=(low, high), limits=(min(floor, low), max(cap, high)))


def learn_shape(found: Histogram, grid: Grid, thresholds: np.ndarray) -> Shape:
    """Cells of about equal weight, flat inside but for their point masses, gaps and tails.

    A cell also starts at each of the values in `thresholds`.
    """
    found = Histogram.of(grid.nearest(found.values), found.rows, found.weights)
    low, high = grid.bounds
    inner = (found.values >= low) & (found.values <= high)
    points = _point_masses(found, grid.step) & inner
    # openings[i] would start a piece at value i, and closings[i] end one just before it.
    openings, closings, gaps = _edges_between(found, grid, points)
    cell_starts = openings[
        _cell_cuts(found, gaps, inner, found.values.searchsorted(grid.nearest(thresholds)))
    ]
    stretches = np.r_[cell_starts, openings[_tail_cuts(found)], openings[gaps], closings[gaps]]
    stretches = np.unique(np.r_[low, stretches[(stretches > low) & (stretches <= high)]])

    below, above = (_tail(found, grid, side) for side in (-1, 1))
    masses = found.values[points]
    edges = np.unique(np.r_[below[0], stretches, masses, grid.after(masses), above[0]])
    firsts, widths = edges[:-1], np.diff(edges)
    weights = np.zeros(len(firsts))

    # A stretch's other rows are spread evenly over whatever its point masses leave of it.
    flat = (firsts >= low) & (firsts <= high) & ~np.isin(firsts, masses)
    stretch, plain = stretches.searchsorted(firsts[flat], "right") - 1, inner & ~points
    owners = stretches.searchsorted(found.values[plain], "right") - 1
    totals = np.bincount(owners, found.weights[plain], len(stretches))
    weights[flat] = totals[stretch] * widths[flat] / np.bincount(stretch, widths[flat])[stretch]
    weights[firsts.searchsorted(masses)] = found.weights[points]

    occupied, row = weights > 0, found.weights.sum() / found.rows.sum()
    if not occupied.any():  # With a handful of rows, the bounds may fall between them all.
        occupied, weights[flat] = flat, row
    holes = flat & ~occupied
    weights[holes] = row / 2 / max(holes.sum(), 1)
    weights[firsts < low], weights[firsts > high] = below[1], above[1]
    cells = _occupied_cells(np.sort(cell_starts).searchsorted(firsts, "right"), occupied)
    shares = weights / np.bincount(cells, weights)[cells]
    parts: list[Any] = [tuple(array.tolist()) for array in (edges, shares, cells, occupied)]
    return Shape(*parts)


def equal_shares(counts: np.ndarray, bins: int) -> np.ndarray:
    """Where to cut ordered values into equal bins, no value counting for more than one bin."""
    if len(counts) <= bins:
        return np.arange(1, len(counts))
    # The share is what each other bin gets once the heaviest values have taken a bin apiece.
    taken = np.concatenate([[0], np.cumsum(np.sort(counts)[:-bins:-1])])
    share = ((counts.sum() - taken) / (bins - np.arange(bins))).min()
    weights = np.minimum(counts, share)
    return np.flatnonzero(np.diff((np.cumsum(weights) - weights / 2) // share)) + 1


def _lower_end(found: Histogram) -> tuple[float, float]:
    """The lower bound and limit. The bound is near the lowest rows, unless they are far out."""
    values, rows = found.values, found.rows
    capped = rows[0] >= 10 and rows[0] >= rows[1:2].sum() / 2
    limit = values[0] if capped else 0.0 if values[0] >= 0 else -np.inf
    shared = values[found.place(min(_FEW, (rows.sum() + 1) // 2))]
    if shared == values[0]:
        return shared, limit
    reach = max(values[0], shared - 3 * (values[found.place(3 * _FEW)] - shared))
    return float(_roundest(reach, (reach + shared) / 2)), limit


def _point_masses(found: Histogram, step: float) -> np.ndarray:
    """Whether each value has many rows, or far more than the grid's points around it."""
    values, rows = found.values, found.rows
    places, running = np.arange(len(values)), np.r_[0, rows.cumsum()]
    left, right = np.maximum(places - 5, 0), np.minimum(places + 5, len(values) - 1)
    neighbours = running[right + 1] - running[left] - rows
    usual = neighbours * step / np.maximum(values[right] - values[left], max(step, 1e-300))
    chosen = rows > np.minimum(usual + 3.5 * np.sqrt(usual) + _FEW - 1, 30)
    chosen[np.argsort(-rows * chosen, kind="stable")[_MOST_POINT_MASSES:]] = False
    return chosen


def _edges_between(
    found: Histogram, grid: Grid, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each value: an edge just below it, one just above the last, and whether a gap parts them.

    A gap is a space that is many times as wide as the three spaces on one side of it.
    """
    values, places = found.values, np.arange(len(found.values))
    last = values[np.maximum(places - 1, 0)]
    space = values - last
    left = last - values[np.maximum(places - 4, 0)]
    right = values[np.minimum(places + 3, len(values) - 1)] - values
    gaps = space > np.maximum(12 * np.minimum(left, right), 2 * grid.step)
    back = np.where(gaps, np.minimum(right, space / 2), space)
    openings = np.where(points, values, _roundest(values - back, values))
    ahead = _roundest(last, last + np.minimum(left, space / 2))
    closings = np.where(points[places - 1], last, ahead)
    after = grid.after(last)
    openings = np.clip(grid.ceiling(openings), after, values)
    return openings, np.clip(grid.ceiling(closings), after, openings), gaps


def _cell_cuts(
    found: Histogram, gaps: np.ndarray, inner: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """The positions of the values that start a cell. More rows bear more cells."""
    total, count = found.rows.sum(), len(found.values)
    bins = 5 if total < 100 else 10 if total < 300 else 20 if total < 1_000 else 40
    before = np.r_[0, found.rows.cumsum()]
    heavy = np.flatnonzero(found.rows >= max(total / bins, _FEW))
    outer = found.values[[count // 10, -1 - count // 10]]
    wide = np.flatnonzero(gaps & (np.diff(found.values, prepend=0) > np.diff(outer) / 2))
    # The outer cells are halved, since what is rare often matters most.
    tails = before.searchsorted(total * np.array([0.5, bins - 0.5]) / bins)
    cuts = [0, count]
    for candidates, least in [
        (np.r_[wanted, wide, heavy, heavy + 1], _FEW),
        (equal_shares(found.weights, bins), min(_CELL_ROWS, total / bins / 2)),
        (tails, 2 * _CELL_ROWS),
    ]:
        for cut in candidates.tolist():
            if 0 < cut < count and inner[cut] and abs(before[cuts] - before[cut]).min() >= least:
                cuts.append(cut)
    return np.array(cuts[2:], int)


def _tail_cuts(found: Histogram) -> np.ndarray:
    """Cuts that double the rows from either end, so that flat pieces can follow a long tail."""
    running = found.rows.cumsum()
    rows = 2 * _FEW * 2.0 ** np.arange(0, np.log2(running[-1] / (10 * _FEW)), 0.7)
    places = np.r_[running.searchsorted(rows) + 1, running.searchsorted(running[-1] - rows + 1)]
    return places[places < len(running)]


def _tail(found: Histogram, grid: Grid, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The edges and weights of the pieces past a bound: the rows there, and half a row more."""
    bound, limit = (ends[side > 0] for ends in (grid.bounds, grid.limits))
    outward = found if side < 0 else found.mirrored()
    spread = abs(bound + side * outward.values[outward.place(4 * _FEW)])
    spread = spread or np.diff(grid.bounds)[0] / 20 or max(abs(bound), 1) / 20
    spread = max(float(f"{spread:.0e}"), grid.step)  # Its digits would be those of a row.
    ends = grid.nearest(bound + side * spread * (4.0 ** np.arange(_RUNGS + 1) - 1) / 3)
    ends = np.unique(np.r_[ends, [limit] * bool(side * (ends[-1] - limit) > 0)])[::side]
    row = found.weights.sum() / found.rows.sum()
    beyond = found.weights[side * (found.values - bound) > 0].sum() + row / 2
    rows = np.where(side * (ends[1:] - limit) > 0, _PAST_A_LIMIT * row, beyond)
    weights = rows * 32.0 ** -np.arange(len(rows))
    return (ends[::-1], weights[::-1]) if side < 0 else (grid.after(ends), weights)


def _occupied_cells(cells: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """The pieces' cells, once any that no row fell in has joined its neighbour."""
    return np.maximum(np.unique(cells[occupied]).searchsorted(cells, "right") - 1, 0)


def _roundest(low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    """A number with few digits above `low` and at most `high`."""
    unit = 10.0 ** np.floor(np.log10(np.maximum(np.subtract(high, low), 1e-290)))
    with np.errstate(over="ignore", invalid="ignore"):
        coarse, fine = (np.floor(high / size) * size for size in (10 * unit, unit))
    return np.fmin(np.where(coarse > low, coarse, np.where(fine > low, fine, high)), high)
