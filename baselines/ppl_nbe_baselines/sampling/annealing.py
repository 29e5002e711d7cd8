"""Population annealing: importance sampling along a ladder of powers, with resampling.

Particles start as uniform draws, which is the model to the power 0. At each rung they are weighed
by the rise in power, resampled if their weights have become uneven, and moved by Gibbs sweeps.
Those that descend from one start are a *family*. Families are nearly independent, so standard
errors and the effective sample size are taken over them (Chan and Lai, 2013).
"""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.arguments import require_flag, require_whole
from ppl_nbe.diagnostics.verdict import MIN_ESS
from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_DRAW_BYTES
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.feasibility import made_possible, require_possible
from ppl_nbe_baselines.inference.graph import NONE, extremes, log_products, logarithms
from ppl_nbe_baselines.inference.narrowing import simplified
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.sampling.chains.blocks import TIE, form_block
from ppl_nbe_baselines.sampling.chains.missed_modes import AWAY, in_words, search_for_modes
from ppl_nbe_baselines.sampling.chains.running import Chains, Transition
from ppl_nbe_baselines.sampling.sampler import MOST_WORK, WORK_A_SECOND, Job, WeightedSampler
from ppl_nbe_baselines.sampling.weights import Weighed, WeightedSums, too_uneven

ANNEALING_BLOCK_CELLS = 2**20

_FIRST_PARTICLES, _FIRST_RUNGS, _GROWTH = 128, 16, 4.0
_SWEEPS_A_RUNG, _MEMO_CELLS = 2, 256
_DEFAULT_WORK, _DEFAULT_STDERR = 3 * WORK_A_SECOND, 0.01
_LEAST_FAMILIES = 8
_LOG_PENALTY = 12.0
"""On the way, a zero counts as this far below its table's least positive value, in logs."""

_COLDEST = 16.0
"""The power that the search for a mode goes on to."""

_WATCHED_CHAINS, _WATCHED_DRAWS, _LONGEST_WATCH, _CHUNK = 256, 64, 2048, 256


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
        self.work_a_rung = 20 + _SWEEPS_A_RUNG * self.soft.schedule.cost + 4 * len(self.factors)

    def climb(
        self, count: int, ladder: np.ndarray, key: bytes, deadline: float
    ) -> Population | None:
        """Take `count` particles up a ladder; None if the time runs out."""
        graph, rng = self.blocking.graph, np.random.default_rng(counters(key, 4))
        states = rng.integers(graph.sizes, size=(count, len(graph.sizes)))
        chains, families = (
            Chains(self.soft, states, counters(key + b"chains", count)),
            np.arange(count),
        )
        log_weights, spreads = np.full(count, self.log_start), []
        for before, power in pairwise(ladder.tolist()):
            if time.perf_counter() > deadline:
                return None
            products = log_products(graph, self.soft_logs, self.factors, states)
            spreads.append(products.std())
            log_weights += (power - before) * products
            weights = np.exp(log_weights - log_weights.max())
            if weights.sum() ** 2 < 0.7 * count * (weights @ weights):
                chosen = _resampled(weights, count, rng)
                states[:], families = states[chosen], families[chosen]
                log_weights[:] = log_weights.max() + math.log(weights.mean())
            chains.wander(_SWEEPS_A_RUNG, power)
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


class AnnealedSampling(WeightedSampler):
    """A population of Gibbs chains that is cooled from uniform draws to the model.

    It weighs modes that a single chain cannot cross between, and estimates the partition function.
    By default it runs in rounds, each four times the last and with its ladder spaced by what the
    last one saw, until the checks pass and every standard error is at most 0.01, or for a few
    seconds' work. `most_probable` cools further, with no block.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        particles, rungs: Give either, and a short first round is followed by one with so many
            particles, 1,024 by default, and so many powers, 256 by default.
        blocks, block_cells, seed, prune, prior_count, target_stderr, time_limit: As for `Gibbs`.
    """

    def __init__(
        self,
        network: Any,
        *,
        particles: int | None = None,
        rungs: int | None = None,
        blocks: bool = True,
        block_cells: int = ANNEALING_BLOCK_CELLS,
        seed: Seed = None,
        prune: bool = True,
        prior_count: float | None = None,
        target_stderr: float | None = None,
        time_limit: float | None = None,
    ):
        self.particles = None if particles is None else require_whole("particles", particles, 2)
        self.rungs = None if rungs is None else require_whole("rungs", rungs, 1, 10**7)
        self.block_cells = require_whole("block_cells", block_cells, 1, 2**26) * require_flag(
            "blocks", blocks
        )
        super().__init__(network, seed, prune, prior_count, target_stderr, time_limit)

    def weigh(self, job: Job) -> Weighed:
        annealer, result = Annealer(job.conditioned, self.block_cells), None
        goal = job.target_stderr or (0.0 if job.is_timed else _DEFAULT_STDERR)
        for population, key in self._rounds(annealer, job):
            if not (ess := population.ess):
                continue
            verdict = (
                _checked(annealer, population, job, self.schema.names) if ess >= MIN_ESS else None
            )
            sums = annealer.measure(population, job, key)
            annealer.too_quick = verdict is not None and verdict[0] is False
            converged, note = verdict or (False, too_uneven(sums))
            if converged is None and result and result.converged:
                break  # The time ran out for this round's checks.
            result = Weighed(sums, converged, note, partial=not job.estimand.joint)
            fixed = self.particles or self.rungs
            if converged and result.largest_stderr <= goal and not fixed:
                break
        if result is None:
            raise Declined("no particle fitted the evidence in the end; use Gibbs or Exact")
        return result

    def best_state(self, job: Job) -> np.ndarray:
        annealer, best, state = Annealer(job.conditioned, 0), -math.inf, None
        for population, _ in self._rounds(annealer, job, cooling=True):
            values = annealer.log_products(population.states)
            if state is not None and values.max() == best > -math.inf and not job.is_timed:
                break
            if state is None or values.max() >= best:
                best, state = values.max(), population.states[values.argmax()]
        return made_possible(annealer.graph, np.array(state))

    def _rounds(
        self, annealer: Annealer, job: Job, cooling: bool = False
    ) -> Iterator[tuple[Population, bytes]]:
        """Ever larger populations and their keys, while the work and the time allow."""
        most = MAX_DRAW_BYTES // (16 * len(annealer.blocking.couplings) + 64)
        if (self.particles or 0) > most:
            raise Declined(
                f"{self.particles:,} particles are past the limit of {MAX_DRAW_BYTES:,} bytes"
            )
        budget = math.inf if job.is_timed else MOST_WORK if job.target_stderr else _DEFAULT_WORK
        count, rungs, deadline = float(min(_FIRST_PARTICLES, most)), float(_FIRST_RUNGS), math.inf
        ladder = np.linspace(0, 1, _FIRST_RUNGS + 1) ** 3
        for number in range(64):
            began, key = time.perf_counter(), job.key + bytes([number])
            if cooling:
                ladder = np.append(ladder, np.geomspace(1, _COLDEST, 4 + len(ladder) // 4)[1:])
            if not (population := annealer.climb(int(count), ladder, key, deadline)):
                return
            yield population, key
            if self.particles or self.rungs:
                if number:
                    return
                count, rungs = self.particles or min(1024, most), self.rungs or 256
            else:
                work = count * (rungs + 16) * annealer.work_a_rung
                room = min(budget / work, 0.8 * job.seconds_left / (time.perf_counter() - began))
                # The last round uses all that is left, and the one before it leaves room for that.
                growth = max(room, 0) if room < _GROWTH + 2 else min(_GROWTH, room / (_GROWTH + 1))
                needs_rungs = population.ess < count / 4 or annealer.too_quick
                wider = min(growth**0.3 if needs_rungs else growth, most / count)
                if growth < 1.2 or (wider < 1.2 and not needs_rungs):
                    return
                count, rungs, budget = count * wider, rungs * growth / wider, budget - growth * work
            ladder, deadline = population.even_ladder(int(rungs)), job.deadline


def _checked(
    annealer: Annealer, population: Population, job: Job, names: Sequence[Label]
) -> tuple[bool | None, str]:
    """The verdict on a population whose weights are even, which it also moves on if that is good.

    Even weights do not show a narrow mode that lost its particles on the way up. So some particles
    are watched as chains. They must not drift, and probes from them must come back, unless they
    are in a mode that many families came to. The modes that probes do come back from are
    then weighed by running every particle on for longer than that took.
    """
    if annealer.blocking.strongest <= TIE:
        return True, ""
    rng = np.random.default_rng(counters(job.key, 4))
    weights = np.exp(population.log_weights - population.log_weights.max())
    watched = _resampled(weights, _WATCHED_CHAINS, rng)
    streams = counters(job.key + b"watch", len(watched))
    chains = Chains(annealer.soft, population.states[watched], streams, 1)
    chains.advance(0, _WATCHED_DRAWS // 2, job.deadline)
    early = chains.visit_shares
    chains.forget()
    sweeps = min(_SWEEPS_A_RUNG * len(population.ladder), _LONGEST_WATCH)
    chains.advance(sweeps, _WATCHED_DRAWS, job.deadline)
    late = chains.visit_shares
    drift, noise = abs((late - early).mean(axis=0)), (late - early).std(axis=0)
    if (drift > 0.01 + 4.5 * noise / math.sqrt(chains.count)).any():
        return False, "the particles drift when they are run on, so they were cooled too quickly"
    weighed = _weighed_modes(early, late, population.families[watched])
    report = search_for_modes(chains, annealer.graph, job.key, job.deadline, sweeps, weighed)
    if report.finished and report.stray == NONE:
        report = report._replace(finished=annealer.run_on(population, 8 + 2 * report.waited, job))
    return in_words(report, job.conditioned, names)


def _weighed_modes(early: np.ndarray, late: np.ndarray, families: np.ndarray) -> np.ndarray:
    """(slots,) the states of modes that many families came to, and that chains keep to.

    `early` and `late` are (chains, slots) shares of visits. A mode that chains still enter, or that
    a few lucky families have filled, may hold far more than its particles do.
    """
    was_in, is_in = (shares > early.mean(axis=0) + 0.75 * AWAY for shares in (early, late))
    stayed, moved = was_in & is_in, (was_in != is_in).sum(axis=0)
    firsts = np.flatnonzero(np.diff(families, prepend=-1))
    distinct, count = np.logical_or.reduceat(stayed, firsts).sum(axis=0), stayed.sum(axis=0)
    return (count >= 4 * moved) & (distinct >= np.maximum(_LEAST_FAMILIES, count / 2))


def _resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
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
    cumulative, lasts = (
        chains.record.partial_counts[:, 0] / chains.draws,
        np.cumsum(job.estimand.sizes) - 1,
    )
    cumulative[:, lasts] = 1
    shares = np.diff(cumulative, axis=1, prepend=0)
    shares[:, lasts[:-1] + 1] = cumulative[:, lasts[:-1] + 1]
    return shares.clip(min=0)
