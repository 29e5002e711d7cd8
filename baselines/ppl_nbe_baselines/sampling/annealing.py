"""The annealed sampler: how large its populations are, and when one can be trusted."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppl_nbe.arguments import Seed, require_flag, require_whole
from ppl_nbe.diagnostics.verdict import MIN_ESS
from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_DRAW_BYTES
from ppl_nbe.tables.labels import Label
from ppl_nbe_baselines.inference.feasibility import made_possible
from ppl_nbe_baselines.inference.graph import NONE
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.sampling.chains.blocks import TIE
from ppl_nbe_baselines.sampling.chains.missed_modes import AWAY, in_words, search_for_modes
from ppl_nbe_baselines.sampling.chains.running import Chains
from ppl_nbe_baselines.sampling.population import SWEEPS_A_RUNG, Annealer, Population, resampled
from ppl_nbe_baselines.sampling.sampler import MOST_WORK, WORK_A_SECOND, Job, WeightedSampler
from ppl_nbe_baselines.sampling.weights import Weighed, too_uneven

ANNEALING_BLOCK_CELLS = 2**20

_FIRST_PARTICLES, _FIRST_RUNGS, _GROWTH = 128, 16, 4.0
_DEFAULT_WORK, _DEFAULT_STDERR = 3 * WORK_A_SECOND, 0.01
_LEAST_FAMILIES = 8

_COLDEST = 16.0
"""The power that the search for a mode goes on to."""

_WATCHED_CHAINS, _WATCHED_DRAWS, _LONGEST_WATCH = 256, 64, 2048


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
        block_cells = require_whole("block_cells", block_cells, 1, 2**26)
        self.block_cells = block_cells if require_flag("blocks", blocks) else 0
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
    watched = resampled(weights, _WATCHED_CHAINS, rng)
    streams = counters(job.key + b"watch", len(watched))
    chains = Chains(annealer.soft, population.states[watched], streams, 1)
    chains.advance(0, _WATCHED_DRAWS // 2, job.deadline)
    early = chains.visit_shares
    chains.forget()
    sweeps = min(SWEEPS_A_RUNG * len(population.ladder), _LONGEST_WATCH)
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
