"""Population annealing: importance sampling along a ladder of powers, with resampling.

Particles start as uniform draws, which is the model to the power 0. At each rung they are weighed
by the rise in power, resampled if their weights have become uneven, and moved by Gibbs sweeps.
Those that descend from one start are a *family*. Families are nearly independent, so standard
errors and the effective sample size are taken over them (Chan and Lai, 2013).
"""

import math
import time
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import NONE, extremes, log_products, logarithms
from ppl_nbe_baselines.inference.narrowing import simplified
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.sampling.chains.blocks import form_block
from ppl_nbe_baselines.sampling.chains.running import Chains, Transition
from ppl_nbe_baselines.sampling.sampler import Job
from ppl_nbe_baselines.sampling.weights import WeightedSums

SWEEPS_A_RUNG, _MEMO_CELLS, _CHUNK = 2, 256, 256
_LOG_PENALTY = 12.0
"""On the way, a zero counts as this far below its table's least positive value, in logs."""


class Population(NamedTuple):
    """Particles at the top of a ladder. The mean of their weights estimates the graph's sum.

    Attributes:
        states: (particles, variables), with each family's together.
        families: (particles,) the start that each descends from.
        spreads: (rungs,) the standard deviation of the log product at each power but the last.
    """

    states: np.ndarray
    log_weights: np.ndarray
    families: np.ndarray
    ladder: np.ndarray
    spreads: np.ndarray

    @property
    def ess(self) -> float:
        """The effective number of families."""
        totals = self.family_weights()[1]
        weights = np.exp(totals - max(totals.max(), -1e300))
        return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0

    def family_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each family begins, and the log of its weight."""
        firsts = np.flatnonzero(np.diff(self.families, prepend=-1))
        return firsts, np.logaddexp.reduceat(self.log_weights, firsts)

    def even_ladder(self, rungs: int) -> np.ndarray:
        """Powers from 0 to 1 between which the weights would vary equally."""
        powers = self.ladder[: np.searchsorted(self.ladder, 1) + 1]
        lengths = np.diff(powers) * (self.spreads[: len(powers) - 1] + 1e-6)
        distances = np.concatenate([[0], lengths.cumsum()])
        return np.interp(np.linspace(0, distances[-1], rungs + 1), distances, powers)


class Annealer:
    """The path from uniform draws to one graph, with a block of it summed out."""

    too_quick = False
    """Whether the last population had even weights, and yet failed its checks."""

    def __init__(self, conditioned: Conditioned, block_cells: int):
        graph, log_constant = conditioned.graph, 0.0
        require_possible(graph)
        if (graph.heads == NONE).all() and not len(graph.nodes):  # No conditional or tree to lose.
            graph, _, _, log_constant = simplified(graph, conditioned.targets)
        self.graph = graph
        self.blocking = blocking = form_block(graph, block_cells)
        graph, self.factors = blocking.graph, np.flatnonzero(blocking.drawn_by == NONE)
        self.logs = blocking.log_values if len(blocking.log_values) else logarithms(graph.values)
        floors = np.log(extremes(graph.starts, graph.values)[0]) - _LOG_PENALTY
        self.soft_logs = np.where(
            self.logs > -np.inf, self.logs, np.repeat(floors, np.diff(graph.starts))
        )
        self.soft = Transition.of(
            blocking._replace(log_values=self.soft_logs), memo_cells=_MEMO_CELLS
        )
        log_constant += blocking.log_constant
        self.log_start = log_constant + np.log(graph.sizes[self.soft.sites]).sum()
        self.work_a_rung = 20 + SWEEPS_A_RUNG * self.soft.schedule.cost + 4 * len(self.factors)

    def climb(
        self, count: int, ladder: np.ndarray, key: bytes, deadline: float
    ) -> Population | None:
        """Take `count` particles up a ladder; None if the time runs out."""
        graph, rng = self.blocking.graph, np.random.default_rng(counters(key, 4))
        states = rng.integers(graph.sizes, size=(count, len(graph.sizes)))
        chains = Chains(self.soft, states, counters(key + b"chains", count))
        log_weights, families, spreads = np.full(count, self.log_start), np.arange(count), []
        for before, power in pairwise(ladder.tolist()):
            if time.perf_counter() > deadline:
                return None
            products = log_products(graph, self.soft_logs, self.factors, states)
            spreads.append(products.std())
            log_weights += (power - before) * products
            weights = np.exp(log_weights - log_weights.max())
            if weights.sum() ** 2 < 0.7 * count * (weights @ weights):
                chosen = resampled(weights, count, rng)
                states[:], families = states[chosen], families[chosen]
                log_weights[:] = log_weights.max() + math.log(weights.mean())
            chains.wander(SWEEPS_A_RUNG, power)
        log_weights[self.log_products(states) == -np.inf] = -np.inf
        return Population(states, log_weights, families, ladder, np.array(spreads))

    def log_products(self, states: np.ndarray) -> np.ndarray:
        return log_products(self.blocking.graph, self.logs, self.factors, states)

    def run_on(self, population: Population, sweeps: int, job: Job) -> bool:
        """Sweep the particles that have weight under the model itself; False if time runs out."""
        alive = np.flatnonzero(population.log_weights > -np.inf)
        transition = Transition.of(self.blocking, memo_cells=_MEMO_CELLS)
        chains = Chains(transition, population.states[alive], counters(job.key + b"on", len(alive)))
        while sweeps > 0 and job.seconds_left > 0:
            chains.wander(4)
            sweeps -= 4
        population.states[alive] = chains.record.states
        return sweeps <= 0

    def measure(self, population: Population, job: Job, key: bytes) -> WeightedSums:
        """Run each particle on as a Gibbs chain for a few draws, and sum those up by family."""
        import scipy.sparse

        states, log_weights, families, ladder, _ = population
        sums, alive = WeightedSums(job.estimand.cells), np.flatnonzero(log_weights > -np.inf)
        if not job.estimand.variables:
            totals = population.family_weights()[1]
            sums.add_shares(np.zeros((len(totals), sums.offsets[-1])), totals, len(states))
            return sums
        transition = Transition.of(self.blocking, job.conditioned.targets, memo_cells=_MEMO_CELLS)
        draws, families = min(max(2, len(ladder) // 8), 32), families[alive]
        cuts = np.unique(np.searchsorted(families, families[::_CHUNK]))
        for members, own in zip(
            np.split(alive, cuts[1:]), np.split(families, cuts[1:]), strict=True
        ):
            chains = Chains(
                transition, states[members], counters(key + own[:1].tobytes(), len(members))
            )
            chains.advance(0, draws)
            _, firsts, rows = np.unique(own, return_index=True, return_inverse=True)
            totals = np.logaddexp.reduceat(log_weights[members], firsts)
            parts = np.exp(log_weights[members] - totals[rows])
            averaging = scipy.sparse.csr_array((parts, (rows, np.arange(len(rows)))))
            sums.add_shares(averaging @ _chain_shares(chains, job), totals, len(members))
        sums.count = len(states)
        return sums


def resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling: `count` rising indices, each about as often as its weight asks."""
    ends = weights.cumsum()
    return np.searchsorted(ends, (np.arange(1, count + 1) - rng.random()) / count * ends[-1])


def _chain_shares(chains: Chains, job: Job) -> Any:
    """(chains, cells) each one's estimate from its few draws; sparse for a joint."""
    import scipy.sparse

    if job.estimand.joint:
        cells = job.estimand.cells_of(chains.record.codes)[0]
        rows, shape = np.indices(cells.shape)[0].ravel(), (chains.count, *job.estimand.cells)
        return scipy.sparse.csr_array(
            (np.full(cells.size, 1 / chains.draws), (rows, cells.ravel())), shape
        )
    cumulative = chains.record.partial_counts[:, 0] / chains.draws
    lasts = np.cumsum(job.estimand.sizes) - 1
    cumulative[:, lasts] = 1
    shares = np.diff(cumulative, axis=1, prepend=0)
    shares[:, lasts[:-1] + 1] = cumulative[:, lasts[:-1] + 1]
    return shares.clip(min=0)
