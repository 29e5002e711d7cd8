"""How hard each column is pulled toward each target, learned from hold-out rows.

A column that is noise comes to follow its marginal, and one that the components determine is left
almost unsmoothed, so no single pseudo-count has to serve them all.
"""

from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.targets import Marginals, confused, regressed
from ppl_nbe.mixture.components import Components
from ppl_nbe.runtime.jit import kernel

_ITERATIONS = 10
_MOMENTUM = 1.3
_POOLING = 0.1  # Hold-out cells' worth of belief that a column is like the others.


class Targets(NamedTuple):
    """The three (slots, components) tables that a component is pulled toward."""

    marginals: np.ndarray
    regressed: np.ndarray
    confused: np.ndarray

    @classmethod
    def of(cls, statistics: em.Statistics, marginals: Marginals) -> "Targets":
        neighbours = confused(statistics.counts, marginals.bounds, marginals.probabilities)
        return cls(marginals.probabilities, regressed(statistics, marginals), neighbours)


class Smoothing(NamedTuple):
    """(columns, 3): the imaginary rows that each component is given from each of the `Targets`."""

    strengths: np.ndarray

    @classmethod
    def initial(cls, marginals: Marginals) -> "Smoothing":
        strengths = np.ones((len(marginals.bounds) - 1, 3))
        strengths[marginals.ranked] = (
            0.5,
            20,
            2,
        )  # A numeric column has too many cells to count freely.
        return cls(strengths)

    def prior(self, bounds: np.ndarray, targets: Targets) -> em.Prior:
        """The one prior that the targets add up to."""
        toward = _mix(*targets, bounds, self.strengths)
        return em.Prior(Components.of_tables(np.ones(1), toward), self.strengths.sum(axis=1))

    def tuned(
        self,
        bounds: np.ndarray,
        targets: Targets,
        seen: np.ndarray,
        held: np.ndarray,
        growth: float,
    ) -> "Smoothing":
        """A smoothing under which the `seen` counts predict the `held` ones better.

        No strength grows by more than a factor of `growth`: components that are smoothed flat
        before they have parted can never part.
        """
        strengths = self.strengths.copy()
        _tune(*targets, bounds, seen, held, strengths)
        return Smoothing(np.minimum(strengths, growth * np.maximum(self.strengths, 1)))


@kernel
def _mix(
    marginals: np.ndarray,
    regressed: np.ndarray,
    confused: np.ndarray,
    bounds: np.ndarray,
    strengths: np.ndarray,
) -> np.ndarray:
    """The targets' average, weighted in each column by its three strengths."""
    result = np.empty_like(confused)
    for column in range(len(strengths)):
        a, b, d = strengths[column, 0], strengths[column, 1], strengths[column, 2]
        scale = 1 / (a + b + d)
        for s in range(bounds[column], bounds[column + 1]):
            for c in range(result.shape[1]):
                result[s, c] = (
                    a * marginals[s, 0] + b * regressed[s, c] + d * confused[s, c]
                ) * scale
    return result


@kernel
def _tune(
    marginals: np.ndarray,
    regressed: np.ndarray,
    confused: np.ndarray,
    bounds: np.ndarray,
    seen: np.ndarray,
    held: np.ndarray,
    strengths: np.ndarray,
) -> None:
    """Raise Σ held × log θ, where θ = (seen + Σ_t α_t target_t) / (Σ seen + Σ_t α_t), in place.

    Each target's α is set to the hold-out cells that it explains, over the chances it had to.
    That fixed point is slow to reach, so steps grow for as long as they keep their direction.
    """
    size, columns = seen.shape[1], len(strengths)
    usual = np.zeros(3)
    for column in range(columns):
        for t in range(3):
            usual[t] += np.log(strengths[column, t]) / columns
    seen_totals, held_totals, moves = np.empty(size), np.empty(size), np.empty(3)
    for column in range(columns):
        slots, alpha = range(bounds[column], bounds[column + 1]), strengths[column]
        for c in range(size):
            seen_totals[c] = held_totals[c] = 0.0
        for s in slots:
            for c in range(size):
                seen_totals[c] += seen[s, c]
                held_totals[c] += held[s, c]
        for t in range(3):
            moves[t] = 0.0
        for _ in range(_ITERATIONS):
            a, b, d = alpha[0], alpha[1], alpha[2]
            chances = by_a = by_b = by_d = 0.0
            for c in range(size):
                chances += held_totals[c] / (seen_totals[c] + a + b + d)
            for s in slots:
                from_a = a * marginals[s, 0]
                for c in range(size):
                    from_b, from_d = b * regressed[s, c], d * confused[s, c]
                    share = held[s, c] / (seen[s, c] + from_a + from_b + from_d)
                    by_a += share * from_a
                    by_b += share * from_b
                    by_d += share * from_d
            for t, explained in enumerate((by_a, by_b, by_d)):
                aim = (explained + _POOLING) / (chances + _POOLING * np.exp(-usual[t]))
                move = np.log(aim / alpha[t])
                moves[t] = move + (_MOMENTUM * moves[t] if move * moves[t] > 0 else 0.0)
                alpha[t] = min(max(alpha[t] * np.exp(moves[t]), 1e-4), 1e5)
