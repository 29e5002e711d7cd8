"""Categorical leaves: a table of P(state | c)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.mixture.leaves.leaf import Leaf, Trait
from ppl_nbe.queries.query import Evidence
from ppl_nbe.runtime.draws import draw_codes
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.simd import aligned_like, load, log, store


class Tables(NamedTuple):
    """(slots, components) P(state | c). Variable i has the slots `bounds[i]` to `bounds[i + 1]`."""

    probabilities: np.ndarray

    @classmethod
    def uniform(cls, bounds: np.ndarray) -> "Tables":
        sizes = np.diff(bounds)
        return cls(np.repeat(1 / sizes, sizes)[:, None])

    def only_where(self, possible: np.ndarray, bounds: np.ndarray) -> "Tables":
        """These tables over the possible slots. A variable that has none keeps all of its own."""
        kept = possible | np.repeat(
            ~np.logical_or.reduceat(possible, bounds[:-1]), np.diff(bounds), 0
        )
        return self.fitted(self.probabilities * kept, np.zeros(len(bounds)), bounds)

    def fitted(self, counts: np.ndarray, strengths: np.ndarray, bounds: np.ndarray) -> "Tables":
        """The M step: the counts, with `strengths` imaginary rows from these tables."""
        return Tables(smooth(counts, bounds, self.probabilities, strengths))

    def seeded(self, codes: np.ndarray, pull: float, bounds: np.ndarray) -> "Tables":
        """A component for each row: its state gets `pull`, and these tables share out the rest."""
        pulls = np.where(codes >= 0, pull, 0.0)
        probabilities = self.probabilities * np.repeat(1 - pulls, np.diff(bounds), axis=0)
        probabilities[bounds[:-1, None] + np.maximum(codes, 0), np.arange(codes.shape[1])] += pulls
        return Tables(probabilities)

    def factors(self) -> np.ndarray:
        """What each slot multiplies P(row, c) by."""
        return self.probabilities

    def pooled(self, average: Callable[[np.ndarray], np.ndarray], labels: np.ndarray) -> "Tables":
        return Tables(average(self.probabilities))

    def entropy_gains(self, left: np.ndarray, right: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For each pair: the entropy of its average, with `shares` of the left, less their own."""
        return _jensen_shannon(np.ascontiguousarray(self.probabilities), left, right, shares)

    def coordinates(self, weights: np.ndarray) -> np.ndarray:
        """Rows in which a small squared distance is half a Kullback-Leibler divergence."""
        return np.sqrt(self.probabilities, dtype=np.float32)

    def divergences(self, whole: "Tables", bounds: np.ndarray) -> np.ndarray:
        """(variables, components): the Kullback-Leibler divergence from one other component."""
        terms = divergence_terms(self.probabilities, whole.probabilities)
        return np.add.reduceat(terms, bounds[:-1])


@dataclass(frozen=True, eq=False)
class TableLeaf(Leaf):
    """One variable's (states, components) table."""

    variable: Any
    position: int
    table: np.ndarray

    def log_likelihood(self, evidence: Evidence) -> np.ndarray:
        likelihood = evidence.likelihoods[self.position]
        # Only ratios matter to a posterior, so likelihoods may be as tiny as they like.
        peak = likelihood.max() or 1.0
        return np.log(peak) + np.log(likelihood / peak @ self.table)

    def parts(self, evidence: Evidence) -> np.ndarray:
        if (likelihood := evidence.likelihoods.get(self.position)) is None:
            return self.table
        table = self.table * (likelihood / likelihood.max())[:, None]
        totals = table.sum(axis=0)
        return table / np.where(totals > 0, totals, 1)

    def draw(self, chosen: np.ndarray, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        return draw_codes(self.parts(evidence).T, chosen, rng)

    def parameters(self) -> dict[Any, np.ndarray]:
        return dict(zip(self.variable.states, self.table, strict=True))

    def trait(self, component: int, weights: np.ndarray) -> Trait:
        within, overall = self.table[:, component], self.table @ weights
        code = np.argmax(divergence_terms(within, overall) + 1e-9 * within)
        return Trait(str(self.variable.states[code]), f"{within[code]:.0%}", f"{overall[code]:.0%}")


def divergence_terms(within: np.ndarray, overall: np.ndarray) -> np.ndarray:
    return within * np.log(np.maximum(within, 1e-300) / np.maximum(overall, 1e-300))


def normalized(tables: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The tables, scaled so that each distribution sums to one."""
    return smooth(tables, bounds, tables, np.zeros(len(bounds)))


@kernel
def _jensen_shannon(
    tables: np.ndarray, left: np.ndarray, right: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Σ_slots s p log(p / m) + (1 − s) q log(q / m), where m = s p + (1 − s) q, for each pair."""
    work = aligned_like(4, len(left), np.empty(0, np.float32))  # p, q, s and the sum.
    for pair in range(len(left)):
        work[2, pair] = shares[pair]
    for row in tables:
        for pair in range(len(left)):
            work[0, pair], work[1, pair] = row[np.uint64(left[pair])], row[np.uint64(right[pair])]
        for line in range(0, len(left), 16):
            p, q = load(work, 0, line, 1) + 1e-18, load(work, 1, line, 1) + 1e-18
            from_p, from_q = p * load(work, 2, line, 1), q - q * load(work, 2, line, 1)
            mean = from_p + from_q + 1e-30
            terms = from_p * log(p / mean) + from_q * log(q / mean)
            store(work, 3, line, load(work, 3, line, 1) + terms)
    return work[3, : len(left)]


@kernel
def smooth(
    counts: np.ndarray, bounds: np.ndarray, toward: np.ndarray, strengths: np.ndarray
) -> np.ndarray:
    """(counts + strength × toward) / (the column's counts + strength), as (slots, components)."""
    size = counts.shape[1]
    result, scales = np.empty(counts.shape), np.empty(size)
    for column in range(len(bounds) - 1):
        slots, strength = range(bounds[column], bounds[column + 1]), strengths[column]
        for c in range(size):
            scales[c] = strength
        for slot in slots:
            for c in range(size):
                scales[c] += counts[slot, c]
        for c in range(size):
            scales[c] = 1 / scales[c]
        for slot in slots:
            if toward.shape[1] == size:
                for c in range(size):
                    result[slot, c] = (counts[slot, c] + strength * toward[slot, c]) * scales[c]
            else:
                for c in range(size):
                    result[slot, c] = (counts[slot, c] + strength * toward[slot, 0]) * scales[c]
    return result
