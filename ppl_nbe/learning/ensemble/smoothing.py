"""How hard each column is pulled toward each target, learned from hold-out rows.

A column that is noise comes to follow its marginal, and one that the components determine is left
almost unsmoothed, so no single pseudo-count has to serve them all.

Arrays have a column a component. `bounds` has the first row of each distribution, and `offsets` of
each variable; without parents, those are the same.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.leaves.tables import smooth
from ppl_nbe.runtime.jit import kernel

Targets = tuple[np.ndarray, ...]
"""The tables that a component is pulled toward. One with a single column serves all components."""

_ITERATIONS, _PLAIN_ITERATIONS = 10, 2  # The last ones have no momentum, and undo any overshoot.
_MOMENTUM = 1.3
_FAINT = 1e-4  # A hold-out count that is too small to sway the tuning.


class Smoothing(NamedTuple):
    """(variables, targets): the imaginary rows that each distribution is given from each target."""

    strengths: np.ndarray

    def prior(self, bounds: np.ndarray, targets: Targets) -> em.Prior:
        """The one prior that the targets add up to."""
        toward = _mix(targets, bounds, self.strengths)
        return em.Prior(Components.of_tables(np.ones(1), toward), self.strengths.sum(axis=1))

    def applied(
        self, bounds: np.ndarray, targets: Targets, seen: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """The smoothed tables."""
        strengths = np.repeat(self.strengths.sum(axis=1), np.diff(bounds.searchsorted(offsets)))
        return smooth(seen, bounds, _mix(targets, offsets, self.strengths), strengths)

    def tuned(
        self,
        bounds: np.ndarray,
        targets: Targets,
        seen: np.ndarray,
        held: np.ndarray,
        offsets: np.ndarray,
        pooling: float = 0.1,
    ) -> "Smoothing":
        """A smoothing under which the `seen` counts predict the `held` ones better.

        `pooling` is the hold-out cells' worth of belief that a variable is like the others.
        """
        strengths, usual = self.strengths.copy(), np.exp(np.log(self.strengths).mean(axis=0))
        _tune(targets, bounds, bounds.searchsorted(offsets), seen, held, usual, pooling, strengths)
        return Smoothing(strengths)


@kernel
def _mix(targets: Targets, offsets: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """The targets' average, weighted for each variable by its strengths. The last is the widest."""
    result = np.zeros_like(targets[-1])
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


@kernel
def _tune(
    targets: Targets,
    bounds: np.ndarray,
    firsts: np.ndarray,
    seen: np.ndarray,
    held: np.ndarray,
    usual: np.ndarray,
    pooling: float,
    strengths: np.ndarray,
) -> None:
    """Raise Σ held × log θ, where θ = (seen + Σ_t α_t target_t) / (Σ seen + Σ_t α_t), in place.

    `firsts` has each variable's first distribution.
    """
    size, most = seen.shape[1], np.diff(bounds[firsts]).max() * seen.shape[1] + 1
    cells, totals = np.empty((len(targets) + 3, most)), np.empty((2, most))
    places = np.empty(most, np.int64)
    for variable in range(len(strengths)):
        count = contexts = 0
        for distribution in range(firsts[variable], firsts[variable + 1]):
            totals[:, contexts : contexts + size] = 0.0
            for row in range(bounds[distribution], bounds[distribution + 1]):
                for c in range(size):
                    totals[0, contexts + c] += held[row, c] * (held[row, c] > _FAINT)
                    totals[1, contexts + c] += seen[row, c]
                for c in range(size):
                    places[count] = row * size + c
                    count += held[row, c] > _FAINT
            contexts += size
        for t in range(len(targets) + 2):
            array = held if t == 0 else seen if t == 1 else targets[t - 2]
            flat, step = array.ravel(), size // array.shape[1]
            for cell in range(count):
                cells[t, cell] = flat[places[cell] if step == 1 else places[cell] // step]
        _settle(cells, count, totals, contexts, usual, pooling, strengths[variable])


@kernel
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
    held, seen, shares, moves = cells[0], cells[1], cells[-1], np.zeros(len(alpha))
    for iteration in range(_ITERATIONS):
        chances, strength = 0.0, alpha.sum()
        for context in range(contexts):
            chances += totals[0, context] / (totals[1, context] + strength)
        for cell in range(count):
            shares[cell] = seen[cell]
        for t in range(len(alpha)):
            target, pull = cells[2 + t], alpha[t]
            for cell in range(count):
                shares[cell] += pull * target[cell]
        for cell in range(count):
            shares[cell] = held[cell] / shares[cell]
        for t in range(len(alpha)):
            target, explained = cells[2 + t], 0.0
            for cell in range(count):
                explained += shares[cell] * target[cell]
            aim = (alpha[t] * explained + pooling) / (chances + pooling / usual[t])
            move = np.log(aim / alpha[t])
            if move * moves[t] > 0 and iteration < _ITERATIONS - _PLAIN_ITERATIONS:
                move = min(max(move + _MOMENTUM * moves[t], -1.0), 1.0)
            moves[t] = move
            alpha[t] = min(max(alpha[t] * np.exp(moves[t]), 1e-4), 1e5)
