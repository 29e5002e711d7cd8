"""Likelihood weighting."""

import math
import time
from typing import Any

import numpy as np

from ppl_nbe.diagnostics.verdict import MIN_ESS
from ppl_nbe.errors import Declined
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.threads import parallel_map, thread_count
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import NONE, extremes, unsigned
from ppl_nbe_baselines.inference.settings import whole
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.sampling.forward import sample_forward
from ppl_nbe_baselines.sampling.sampler import (
    MOST_WORK,
    Estimate,
    Question,
    Sampler,
    joint_codes,
    precise,
)
from ppl_nbe_baselines.sampling.streams import counters

MAX_UNSEEN_SHARE = 0.01
"""The most that one more draw, of the greatest weight possible, may add to a converged answer."""

_WORK_A_CHUNK = 2_000_000


class LikelihoodWeighting(Sampler):
    """Draw each free variable given its parents, and weigh the draw by the evidence's likelihood.

    Draws are independent, so the verdict rests on the weights: their effective sample size, and
    whether a weight far above all those seen can be ruled out.

    Args:
        network: A `Network` or a pgmpy network.
        draws: The number of draws; with a target or a time limit, of the first of them.
        seed, prune, prior_count, target_stderr, time_limit: As for `Gibbs`.
    """

    def __init__(
        self,
        network: Any,
        *,
        draws: int = 10_000,
        seed: Seed = None,
        prune: bool = True,
        prior_count: float = 1.0,
        target_stderr: float | None = None,
        time_limit: float | None = None,
    ):
        if isinstance(network, MarkovNetwork):
            raise Declined("likelihood weighting needs a directed network; use Gibbs")
        self.draws = whole("draws", draws, 1)
        super().__init__(network, seed, prune, prior_count, target_stderr, time_limit)

    def _sample(
        self, conditioned: Conditioned, question: Question, key: bytes, deadline: float
    ) -> list[Estimate]:
        graph, targets = conditioned.graph, conditioned.targets
        with np.errstate(divide="ignore"):
            log_values = np.log(graph.values)
            log_bound = np.log(extremes(graph.starts, graph.values)[1][graph.heads == NONE]).sum()

        def draw(chunk: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
            first, count = chunk
            codes, log_weights = np.empty((len(targets), count), np.int32), np.zeros(count)
            stream = counters(key + first.to_bytes(8), 1)[0]
            sample_forward(graph, log_values, stream, targets, codes, log_weights)
            return joint_codes(codes, question)[None] if question.joint else codes, log_weights

        work_a_draw = len(graph.scopes) + int(graph.sizes.sum())
        length = min(max(256, _WORK_A_CHUNK // work_a_draw), 1 << 15)
        open_ended = self.target_stderr or self.time_limit
        most = math.inf if self.time_limit else MOST_WORK / work_a_draw if open_ended else 0
        sums, done, goal = _WeightedCounts(question), 0, self.draws
        while True:
            while done < goal and (not done or time.perf_counter() < deadline):
                last = min(goal, done + length * (1 if self.time_limit else 4) * thread_count())
                chunks = [(first, min(length, last - first)) for first in range(done, last, length)]
                for codes, log_weights in parallel_map(draw, chunks):
                    sums.add(codes, log_weights)
                done = last
            if not sums.total:
                require_possible(graph)
            estimates = self._estimates(sums, question, log_bound) if sums.total else []
            failed = not estimates or estimates[0].converged is False
            reached = not failed and precise(estimates, self.target_stderr or 0.0)
            if reached or 2 * goal > most or time.perf_counter() >= deadline:
                break
            goal *= 2
        if not estimates:
            raise Declined(
                f"the evidence is possible, but none of {done:,} draws fitted it; use Gibbs or Exact"
            )
        return estimates

    def _estimates(
        self, sums: "_WeightedCounts", question: Question, log_bound: float
    ) -> list[Estimate]:
        ess = sums.total**2 / sums.total_of_squares
        unseen = math.exp(min(0.0, log_bound - sums.log_unit - math.log(sums.total)))
        converged: bool | None = True
        note, floor = "", max(1.0, self.prior_count) / ess
        if ess < MIN_ESS:
            converged = False
            note = f"the effective sample size of the weights is {ess:.0f}, below {MIN_ESS}"
        elif unseen > MAX_UNSEEN_SHARE:
            converged, note = None, "a rare draw that outweighs those seen cannot be ruled out"
        else:
            floor = max(floor, unseen)
        # The delta method: Var(share) = Σ w² (indicator - share)² / (Σ w)².
        shares = sums.weights / sums.total
        spread = sums.squares * (1 - 2 * shares) + shares**2 * sums.total_of_squares
        stderr = np.sqrt(np.maximum(spread, 0) / sums.total**2 + floor**2)
        cells = [math.prod(question.sizes)] if question.joint else question.sizes
        bounds = sums.offsets.tolist()
        return [
            Estimate(self._smoothed(shares[a:b], ess, count), stderr[a:b], converged, note)
            for a, b, count in zip(bounds, bounds[1:], cells, strict=False)
        ]


class _WeightedCounts:
    """Sums of weights and of their squares, by cell, in units of the greatest weight so far."""

    def __init__(self, question: Question):
        sizes = question.sizes
        if question.joint:
            sizes = [math.prod(sizes) if question.at is None else 2]
        self.offsets = np.cumsum([0, *sizes])
        self.weights, self.squares = np.zeros(self.offsets[-1]), np.zeros(self.offsets[-1])
        self.log_unit, self.total, self.total_of_squares = -math.inf, 0.0, 0.0

    def add(self, codes: np.ndarray, log_weights: np.ndarray) -> None:
        """Count (distributions, draws) codes."""
        high = float(log_weights.max())
        if high == -math.inf:
            return
        if high > self.log_unit and self.total:
            shrink = math.exp(self.log_unit - high)
            self.weights *= shrink
            self.squares *= shrink**2
            self.total, self.total_of_squares = (
                self.total * shrink,
                self.total_of_squares * shrink**2,
            )
        self.log_unit = max(self.log_unit, high)
        weights = np.exp(log_weights - self.log_unit)
        total, of_squares = _count(codes, weights, self.offsets, self.weights, self.squares)
        self.total, self.total_of_squares = self.total + total, self.total_of_squares + of_squares


@kernel
def _count(
    codes: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> tuple[float, float]:
    """Add each draw's weight and its square to the draw's cells; return the two totals."""
    for index in range(len(codes)):
        first, size = offsets[index], offsets[index + 1] - offsets[index]
        if size > 8:
            for draw in range(len(weights)):
                sums[unsigned(first + codes[index, draw])] += weights[draw]
                squares[unsigned(first + codes[index, draw])] += weights[draw] ** 2
            continue
        for code in range(size):  # With few cells, a vectorised pass for each is quicker.
            total = of_squares = 0.0
            for draw in range(len(weights)):
                weight = weights[draw] * (codes[index, draw] == code)
                total, of_squares = total + weight, of_squares + weight * weight
            sums[first + code] += total
            squares[first + code] += of_squares
    total = of_squares = 0.0
    for draw in range(len(weights)):
        total, of_squares = total + weights[draw], of_squares + weights[draw] ** 2
    return total, of_squares
