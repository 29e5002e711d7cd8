"""Estimates from independent draws that have weights."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.diagnostics.verdict import MIN_ESS
from ppl_nbe.runtime.jit import kernel
from ppl_nbe_baselines.inference.compiling import unsigned
from ppl_nbe_baselines.sampling.estimates import Shares, least_stderr


class WeightedSums:
    """Sums over draws that each have a weight w, and a share s of every cell.

    Attributes:
        by_cell: (3, cells) Σ w s, Σ w² s and Σ w² s².
        total, total_of_squares: Σ w and Σ w².
        log_unit: The log of the greatest weight so far, which is the unit of all these sums.
        count: The draws, those with no weight included.
    """

    def __init__(self, cells: list[int]):
        self.offsets = np.cumsum([0, *cells])
        self.by_cell = np.zeros((3, self.offsets[-1]))
        self.log_unit, self.total, self.total_of_squares, self.count = -math.inf, 0.0, 0.0, 0

    @property
    def ess(self) -> float:
        """The effective sample size."""
        return self.total**2 / self.total_of_squares if self.total else 0.0

    @property
    def log_mean(self) -> float:
        """The log of the mean weight."""
        return self.log_unit + math.log(self.total / self.count)

    def add_draws(self, cells: np.ndarray, log_weights: np.ndarray) -> None:
        """Count draws that each fall in one cell of each distribution: (distributions, draws)."""
        weights = self._take(log_weights, len(log_weights))
        _count(cells, weights, self.offsets, self.by_cell)

    def add_shares(self, shares: Any, log_weights: np.ndarray, count: int) -> None:
        """Count (rows, cells) shares, dense or sparse, of rows that stand for `count` draws."""
        weights = self._take(log_weights, count)
        self.by_cell += weights @ shares, weights**2 @ shares, weights**2 @ (shares * shares)

    def _take(self, log_weights: np.ndarray, count: int) -> np.ndarray:
        """Add to the totals, and return the weights in the unit."""
        self.count += count
        high = float(log_weights.max(initial=-math.inf))
        if high == -math.inf:
            return np.zeros(len(log_weights))
        if high > self.log_unit:
            shrink, self.log_unit = math.exp(self.log_unit - high), high
            self.by_cell *= [[shrink], [shrink**2], [shrink**2]]
            self.total, self.total_of_squares = (
                self.total * shrink,
                self.total_of_squares * shrink**2,
            )
        weights = np.exp(log_weights - self.log_unit)
        self.total += float(weights.sum())
        self.total_of_squares += float(weights @ weights)
        return weights


class Weighed(NamedTuple):
    """Weighted draws and the verdict on them.

    Attributes:
        unseen: The share of the total that the draws may have missed, as a standard error.
        partial: As in `Shares`.
        lower, upper: Certain bounds on the log of the graph's sum.
    """

    sums: WeightedSums
    converged: bool | None
    note: str
    unseen: float = 0.0
    partial: bool = False
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def log_stderr(self) -> float:
        """The standard error of the log of the mean weight."""
        return math.sqrt(max(1 / self.sums.ess - 1 / self.sums.count, 0) + self._floor**2)

    @property
    def largest_stderr(self) -> float:
        """That of any share or, if there are none, `log_stderr`."""
        return (
            float(self._shares_and_stderr()[1].max()) if self.sums.offsets[-1] else self.log_stderr
        )

    def shares(self) -> list[Shares]:
        """An estimate for each distribution."""
        shares, stderr = self._shares_and_stderr()
        rest = self.sums.ess, self.partial, self.converged, self.note
        spans = pairwise(self.sums.offsets.tolist())
        return [Shares(shares[first:last], stderr[first:last], *rest) for first, last in spans]

    @property
    def _floor(self) -> float:
        return max(least_stderr(self.sums.ess), self.unseen)

    def _shares_and_stderr(self) -> tuple[np.ndarray, np.ndarray]:
        """The delta method: Var(share) = Σ w² (s - share)² / (Σ w)²."""
        (weighted, firsts, seconds), total = self.sums.by_cell, self.sums.total
        shares = weighted / total
        spread = seconds - 2 * shares * firsts + shares**2 * self.sums.total_of_squares
        return shares, np.sqrt(np.maximum(spread, 0) / total**2 + self._floor**2)


def too_uneven(sums: WeightedSums) -> str:
    """Why the weights are too uneven to trust, if they are."""
    if sums.ess >= MIN_ESS:
        return ""
    return f"the effective sample size of the weights is {sums.ess:.0f}, below {MIN_ESS}"


@kernel
def _count(cells: np.ndarray, weights: np.ndarray, offsets: np.ndarray, sums: np.ndarray) -> None:
    """Add each draw's weight and its square to the draw's cells."""
    for index in range(len(cells)):
        first, size = offsets[index], offsets[index + 1] - offsets[index]
        for draw in range(len(weights) if size > 8 else 0):
            cell = unsigned(first + cells[index, draw])
            sums[0, cell] += weights[draw]
            sums[1, cell] = sums[2, cell] = sums[1, cell] + weights[draw] ** 2
        for code in range(0 if size > 8 else size):  # With few cells, a pass for each is quicker.
            total = of_squares = 0.0
            for draw in range(len(weights)):
                weight = weights[draw] * (cells[index, draw] == code)
                total, of_squares = total + weight, of_squares + weight * weight
            sums[0, first + code] += total
            sums[1, first + code] = sums[2, first + code] = sums[1, first + code] + of_squares
