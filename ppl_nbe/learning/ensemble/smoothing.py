"""How hard each column is pulled toward each target, learned from hold-out rows.

A column that is noise comes to follow its marginal, and one that the components determine is left
almost unsmoothed, so no single pseudo-count has to serve them all.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.ensemble.targets import confused, regressed
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.runtime.jit import kernel

_ITERATIONS = 10
_MOMENTUM = 1.3
_POOLING = 0.1  # Hold-out cells' worth of belief that a column is like the others.


class Targets(NamedTuple):
    """The three distributions that a categorical cell is pulled toward, as (slots, components).

    A Gaussian is pulled toward `regressed` alone.
    """

    marginals: Components
    regressed: Components
    confused: np.ndarray

    @classmethod
    def of(cls, data: TrainingSet, statistics: em.Statistics, marginals: Components) -> "Targets":
        neighbours = confused(statistics.counts, data.schema.bounds, marginals.probabilities)
        return cls(marginals, regressed(data, statistics, marginals), neighbours)

    @property
    def tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.marginals.probabilities, self.regressed.probabilities, self.confused


class Smoothing(NamedTuple):
    """The numbers of imaginary rows that each component is given.

    Attributes:
        categorical: (categorical variables, 3) from each of the `Targets`.
        continuous: (continuous variables,).
        spreads: (continuous variables,) the variance of those rows, as a share of the column's.
    """

    categorical: np.ndarray
    continuous: np.ndarray
    spreads: np.ndarray

    @classmethod
    def initial(cls, data: TrainingSet) -> "Smoothing":
        gaussians = len(data.schema.continuous)
        return cls(
            np.ones((len(data.schema.categorical), 3)),
            np.full(gaussians, 2.0),
            np.full(gaussians, 0.25),
        )

    def prior(self, data: TrainingSet, targets: Targets) -> em.Prior:
        """The one prior that the targets add up to."""
        toward = targets.regressed._replace(
            probabilities=_mix(*targets.tables, data.schema.bounds, self.categorical),
            variances=targets.marginals.variances * self.spreads[:, None],
        )
        return em.Prior(toward, np.concatenate([self.categorical.sum(axis=1), self.continuous]))

    def tuned(
        self, data: TrainingSet, targets: Targets, seen: em.Statistics, held: em.Statistics
    ) -> "Smoothing":
        """A smoothing under which the `seen` rows predict the `held` ones better."""
        categorical = self.categorical.copy()
        if len(categorical):
            _tune(*targets.tables, data.schema.bounds, seen.counts, held.counts, categorical)
        continuous = self.continuous, self.spreads
        for factor in (3.0, 1.5) if len(self.spreads) else ():
            continuous = _climb(data, targets, seen, held, *continuous, factor)
        return Smoothing(categorical, *continuous)


def _climb(
    data: TrainingSet,
    targets: Targets,
    seen: em.Statistics,
    held: em.Statistics,
    strengths: np.ndarray,
    spreads: np.ndarray,
    factor: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Move each Gaussian's strength and spread to the best of their nine neighbouring values."""
    moves = factor ** np.array(list(product([0, -1, 1], repeat=2)))
    strengths = np.clip(moves[:, :1] * strengths, 1e-3, 1e4)
    spreads = np.clip(moves[:, 1:] * spreads, 1e-6, 4)
    toward = targets.regressed._replace(variances=targets.marginals.variances * spreads[..., None])
    means, variances = em.fit_gaussians(data, seen, toward, strengths[..., None])
    squares = held.scatter + held.observed * (held.means - means) ** 2
    best = (held.observed * np.log(variances) + squares / variances).sum(axis=-1).argmin(axis=0)
    return strengths[best, np.arange(len(best))], spreads[best, np.arange(len(best))]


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
