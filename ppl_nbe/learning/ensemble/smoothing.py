"""How hard each column is pulled toward each target, learned from hold-out rows.

A column that is noise comes to follow its marginal, and one that the components determine is left
almost unsmoothed, so no single pseudo-count has to serve them all.

Arrays have a column a component. `bounds` has the first row of each distribution, and `offsets` of
each variable; without parents, those are the same.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.leaves.tables import smooth
from ppl_nbe.runtime.jit import folded, inlined
from ppl_nbe.runtime.simd import aligned_like, load, store, total

Targets = tuple[np.ndarray, ...]
"""The tables that a component is pulled toward. One with a single column serves all components."""

POOLING = 0.1
"""The hold-out cells' worth of belief that a variable is like the others."""

_ITERATIONS, _PLAIN_ITERATIONS = 10, 2  # The last ones have no momentum, and undo any overshoot.
_MOMENTUM = 1.3
_LANES = 16  # float32s in a cache line.
_FAINT = 1e-4  # A hold-out count that is too small to sway the tuning.


class Smoothing(NamedTuple):
    """(variables, targets): the imaginary rows that each distribution is given from each target."""

    strengths: np.ndarray

    def applied(
        self, bounds: np.ndarray, targets: Targets, seen: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """The smoothed tables."""
        strengths = np.repeat(self.strengths.sum(axis=1), np.diff(bounds.searchsorted(offsets)))
        return smooth(seen, bounds, mixed(targets, offsets, self.strengths), strengths)

    def tuned(
        self,
        bounds: np.ndarray,
        targets: Targets,
        seen: np.ndarray,
        held: np.ndarray,
        offsets: np.ndarray,
        pooling: float = POOLING,
    ) -> "Smoothing":
        """A smoothing under which the `seen` counts predict the `held` ones better."""
        firsts = bounds.searchsorted(offsets)
        return Smoothing(tune(self.strengths, targets, bounds, firsts, seen, held, pooling))


@inlined
def mixed(targets: Targets, offsets: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The targets' average, weighted for each variable by its strengths. The last is the widest."""
    shape: tuple[int, ...] = targets[-1].shape
    result = np.zeros(shape)
    for variable in range(len(strengths)):
        for t in range(len(targets)):
            target, share = targets[t], strengths[variable, t] / strengths[variable].sum()
            for row in range(offsets[variable], offsets[variable + 1]):
                if target.shape[1] == 1:
                    for c in range(result.shape[1]):
                        result[row, c] += share * target[row, 0]
                else:
                    for c in range(result.shape[1]):
                        result[row, c] += share * target[row, c]
    return result


@inlined
def tune(
    before: np.ndarray,
    targets: Targets,
    bounds: np.ndarray,
    firsts: np.ndarray,
    seen: np.ndarray,
    held: np.ndarray,
    pooling: float,
) -> np.ndarray:
    """Strengths α that raise Σ held × log θ, where θ = (seen + Σ α target) / (Σ seen + Σ α).

    `firsts` has each variable's first distribution.
    """
    strengths, usual, size, most = before.copy(), np.ones(len(targets)), seen.shape[1], 0
    for variable in range(len(before)):
        most = max(most, (bounds[firsts[variable + 1]] - bounds[firsts[variable]]) * size + _LANES)
        for t in range(len(targets)):
            usual[t] *= before[variable, t] ** (1 / len(before))
    totals = np.empty((2, most), np.float32)
    cells, places = aligned_like(len(targets) + 3, most, totals), np.empty((2, most), np.uint32)
    for variable in range(len(strengths)):
        own = bounds[firsts[variable] : firsts[variable + 1] + 1]
        count = _held_cells(own, seen, held, totals, places)
        for t in range(len(targets) + 2):
            array = held if t == 0 else seen if t == 1 else targets[t - 2]
            flat, where = array[own[0] :].reshape(-1), places[int(array.shape[1] != size)]
            for cell in range(count):
                cells[t, cell] = flat[where[cell]]
            for cell in range(count, count + _LANES):
                cells[t, cell] = t > 0
        _settle(cells, count, totals, (len(own) - 1) * size, usual, pooling, strengths[variable])
    return strengths


@folded
def _held_cells(
    bounds: np.ndarray, seen: np.ndarray, held: np.ndarray, totals: np.ndarray, places: np.ndarray
) -> int:
    """Count the cells of some distributions that hold-out rows fell in.

    `places` gets each one's flat position and its row, both from the first row on. `totals` gets
    the held and the seen rows of each distribution in each component.
    """
    size, count = seen.shape[1], np.uint64(0)
    for distribution in range(len(bounds) - 1):
        first = distribution * size
        all_held, all_seen = totals[0, first : first + size], totals[1, first : first + size]
        for c in range(size):
            all_held[c] = all_seen[c] = 0.0
        for row in range(bounds[distribution], bounds[distribution + 1]):
            for c in range(size):
                all_held[c] += held[row, c] * (held[row, c] > _FAINT)
                all_seen[c] += seen[row, c]
            for c in range(size):
                places[0, count], places[1, count] = (row - bounds[0]) * size + c, row - bounds[0]
                count += np.uint64(held[row, c] > _FAINT)
    return int(np.int64(count))


@inlined
def _settle(
    cells: np.ndarray,
    count: int,
    totals: np.ndarray,
    contexts: int,
    usual: np.ndarray,
    pooling: float,
    alpha: np.ndarray,
) -> None:
    """Set each α to the hold-out cells that its target explains, over the chances it had to.

    That fixed point is slow to reach, so steps grow for as long as they keep their direction.
    The rows of `cells` are held, seen, each target, and room to work; of `totals`, held and seen.
    """
    shares, moves = len(cells) - 1, np.zeros(len(alpha))
    for iteration in range(_ITERATIONS):
        chances, strength = np.float32(0), np.float32(alpha.sum())
        for context in range(contexts):
            chances += totals[0, context] / (totals[1, context] + strength)
        for cell in range(0, count + 1, _LANES):
            smoothed = load(cells, 1, cell, 1) + 1e-20
            for t in range(len(alpha)):
                smoothed += load(cells, 2 + t, cell, 1) * alpha[t]
            store(cells, shares, cell, load(cells, 0, cell, 1) / smoothed)
        for t in range(len(alpha)):
            explained = load(cells, shares, 0, 1) * load(cells, 2 + t, 0, 1)
            for cell in range(_LANES, count, _LANES):
                explained += load(cells, shares, cell, 1) * load(cells, 2 + t, cell, 1)
            aim = (alpha[t] * total(explained) + pooling) / (chances + pooling / usual[t])
            move = np.log(aim / alpha[t])
            if move * moves[t] > 0 and iteration < _ITERATIONS - _PLAIN_ITERATIONS:
                move = min(max(move + _MOMENTUM * moves[t], -1.0), 1.0)
            moves[t] = move
            alpha[t] = min(max(alpha[t] * np.exp(move), 1e-4), 1e5)
