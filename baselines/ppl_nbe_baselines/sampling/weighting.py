"""Likelihood weighting."""

import math
import time
from itertools import pairwise
from typing import Any

import numpy as np

from ppl_nbe.arguments import require_whole
from ppl_nbe.diagnostics.verdict import MIN_ESS
from ppl_nbe.errors import Declined
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.threads import parallel_map, thread_count
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.inference.compiling import unsigned
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import NONE, extremes
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.sampling.estimates import Estimate, least_stderr, precise
from ppl_nbe_baselines.sampling.forward import sample_forward
from ppl_nbe_baselines.sampling.sampler import MOST_WORK, Job, Sampler

MAX_UNSEEN_SHARE = 0.01
"""The most that one more draw, of the greatest weight possible, may add to a converged answer."""

ALARMING_UNSEEN_SHARE = 0.2
"""Past this the answer has failed; between the two it is unchecked."""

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
        prior_count: float | None = None,
        target_stderr: float | None = None,
        time_limit: float | None = None,
    ):
        if isinstance(network, MarkovNetwork):
            raise Declined("likelihood weighting needs a directed network; use Gibbs")
        self.draws = require_whole("draws", draws, 1)
        super().__init__(network, seed, prune, prior_count, target_stderr, time_limit)

    def _sample(self, job: Job) -> list[Estimate]:
        graph, targets = job.conditioned.graph, job.conditioned.targets
        with np.errstate(divide="ignore"):
            log_values = np.log(graph.values)
            log_bound = np.log(extremes(graph.starts, graph.values)[1][graph.heads == NONE]).sum()

        def draw(chunk: range) -> tuple[np.ndarray, np.ndarray]:
            codes = np.empty((len(targets), len(chunk)), np.int32)
            log_weights, stream = np.zeros(len(chunk)), job.key + chunk.start.to_bytes(8)
            sample_forward(graph, log_values, counters(stream, 1)[0], targets, codes, log_weights)
            return job.question.cells_of(codes), log_weights

        work_a_draw = len(graph.scopes) + int(graph.sizes.sum())
        length = min(max(256, _WORK_A_CHUNK // work_a_draw), 1 << 15)
        most = math.inf if self.time_limit else MOST_WORK / work_a_draw if self.target_stderr else 0
        sums, done, goal = _WeightedCounts(job.question.cells), 0, self.draws
        while True:
            while done < goal and (not done or time.perf_counter() < job.deadline):
                last = min(goal, done + length * (1 if self.time_limit else 4) * thread_count())
                chunks = [range(at, min(at + length, last)) for at in range(done, last, length)]
                for cells, log_weights in parallel_map(draw, chunks):
                    sums.add(cells, log_weights)
                done = last
            if not sums.total and goal == self.draws:
                require_possible(graph)
            estimates = sums.estimates(log_bound) if sums.total else []
            if 2 * goal > most or time.perf_counter() >= job.deadline:
                break
            enough = estimates and estimates[0].converged is not False
            if enough and precise(estimates, self.target_stderr or 0.0):
                break
            goal *= 2
        if not estimates:
            raise Declined(f"none of {done:,} draws fitted the evidence; use Gibbs or Exact")
        return estimates


class _WeightedCounts:
    """Sums of weights and of their squares, by cell, in units of the greatest weight so far."""

    def __init__(self, cells: list[int]):
        self.offsets = np.cumsum([0, *cells])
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
            self.total *= shrink
            self.total_of_squares *= shrink**2
        self.log_unit = max(self.log_unit, high)
        weights = np.exp(log_weights - self.log_unit)
        total, of_squares = _count(codes, weights, self.offsets, self.weights, self.squares)
        self.total += total
        self.total_of_squares += of_squares

    def estimates(self, log_bound: float) -> list[Estimate]:
        """An estimate a distribution, given the log of a weight that no draw can exceed."""
        ess = self.total**2 / self.total_of_squares
        unseen = math.exp(min(0.0, log_bound - self.log_unit - math.log(self.total)))
        converged: bool | None = True
        note, floor = "", least_stderr(ess)
        if ess < MIN_ESS:
            converged = False
            note = f"the effective sample size of the weights is {ess:.0f}, below {MIN_ESS}"
        elif unseen > MAX_UNSEEN_SHARE:
            converged = None if unseen <= ALARMING_UNSEEN_SHARE else False
            note = "a rare draw that outweighs those seen cannot be ruled out"
        else:
            floor = max(floor, unseen)
        # The delta method: Var(share) = Σ w² (indicator - share)² / (Σ w)².
        shares = self.weights / self.total
        spread = self.squares * (1 - 2 * shares) + shares**2 * self.total_of_squares
        stderr = np.sqrt(np.maximum(spread, 0) / self.total**2 + floor**2)
        return [
            Estimate(shares[first:last], stderr[first:last], ess, False, converged, note)
            for first, last in pairwise(self.offsets.tolist())
        ]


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
