"""Gibbs and Metropolis-Hastings sampling: their settings, and when they stop."""

import math
import time
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ppl_nbe.arguments import Seed, require_choice, require_flag, require_whole
from ppl_nbe.diagnostics.traces import indicator_dataset
from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_BLOCK_CELLS, MAX_CHAINS, MAX_DRAW_BYTES
from ppl_nbe.queries.query import Given, resolve_evidence, resolve_targets
from ppl_nbe_baselines.inference.graph import NONE, log_weights
from ppl_nbe_baselines.sampling.chains.missed_modes import Report, in_words, search_for_modes
from ppl_nbe_baselines.sampling.chains.running import Chains, start_chains
from ppl_nbe_baselines.sampling.chains.verdicts import estimate
from ppl_nbe_baselines.sampling.estimates import Shares, precise
from ppl_nbe_baselines.sampling.sampler import MOST_WORK, WORK_A_SECOND, Job, Sampler

if TYPE_CHECKING:
    import xarray

PAPER_SETTINGS = {"1x1k": (1, 100, 1_000), "10x1k": (10, 100, 1_000), "10x10k": (10, 1_000, 10_000)}
"""Chains, burn-in and draws."""

_FIRST_DRAWS, _MOST_DEFAULT_DRAWS, _DEFAULT_STDERR = 1_000, 32_000, 0.005


class MarkovChainSampler(Sampler):
    """What Gibbs and Metropolis-Hastings share: all but the update of one variable."""

    metropolis = False
    block_cells = 0

    def __init__(
        self,
        network: Any,
        *,
        chains: int | None = None,
        burn_in: int = 100,
        draws: int | None = None,
        seed: Seed = None,
        dispersed: bool = True,
        prune: bool = True,
        prior_count: float | None = None,
        target_stderr: float | None = None,
        time_limit: float | None = None,
    ):
        self.chains = None if chains is None else require_whole("chains", chains, 1, MAX_CHAINS)
        self.burn_in = require_whole("burn_in", burn_in, 0)
        self.draws = None if draws is None else require_whole("draws", draws, 1)
        self.dispersed = require_flag("dispersed", dispersed)
        super().__init__(network, seed, prune, prior_count, target_stderr, time_limit)

    def trace(self, variables: Any, given: Given = None) -> "xarray.Dataset":
        """The draws of a variable, or of a list of them, for ArviZ: an indicator for each state.

        For one variable these are the very draws behind `query`.
        """
        targets = resolve_targets(self.schema, variables)
        job = self._job(targets, resolve_evidence(self.schema, given, targets))
        chains, _ = self._run(job, indicators=sum(job.estimand.sizes))
        return indicator_dataset(job.estimand.variables, chains.record.codes)

    def sample(self, job: Job) -> list[Shares]:
        return self._run(job)[1]

    def best_state(self, job: Job) -> np.ndarray:
        graph, targets, *_ = job.conditioned
        chains, best, done = self._start(job), -math.inf, 0
        draws = math.inf if job.is_timed else self.burn_in + (self.draws or _FIRST_DRAWS)
        while done < draws and not (done and job.seconds_left <= 0):
            chains.advance(
                0, int(min(draws - done, 1 + 2**22 // chains.bytes_a_draw)), job.deadline
            )
            states = chains.record.codes[targets.argsort()].reshape(len(targets), -1).T
            if (values := log_weights(graph, states)).max() > best:
                best, state = values.max(), states[values.argmax()]
            done += chains.draws
            chains.forget()
        return state

    def _start(self, job: Job) -> Chains:
        return start_chains(
            job.conditioned,
            job.key,
            self.chains,
            block_cells=self.block_cells,
            dispersed=self.dispersed,
            metropolis=self.metropolis,
        )

    def _run(self, job: Job, indicators: int = 0) -> tuple[Chains, list[Shares]]:
        """Draw, and double the draws for as long as the settings ask for more."""
        chains, report = self._start(job), None
        goal, most = self._goal(chains, job, indicators)
        began = time.perf_counter()
        chains.advance(self.burn_in, self.draws or _FIRST_DRAWS, job.deadline)
        while True:
            estimates = estimate(chains, job, self.schema.names)
            if chains.tied and any(each.converged for each in estimates):
                if report is None or report.stray != NONE:
                    patience = chains.draws * min(chains.count / 100, 1)
                    graph = job.conditioned.graph
                    report = search_for_modes(chains, graph, job.key, job.deadline, patience)
                estimates = self._after_search(estimates, report, chains, job)
            # At the pace so far, and with time to spare for summing up, how much more would fit.
            now = time.perf_counter()
            growth = min(1.0, 0.7 * (job.deadline - now) / (now - began))
            if growth < 0.2 or (1 + growth) * chains.draws > most:
                return chains, estimates
            mixed = chains.may_be_cut or all(each.converged is not False for each in estimates)
            if mixed and precise(estimates, goal):
                return chains, estimates
            chains.advance(0, math.ceil(growth * chains.draws), job.deadline)

    def _after_search(
        self, estimates: list[Shares], report: Report, chains: Chains, job: Job
    ) -> list[Shares]:
        """The estimates with what the probes found in their verdicts and their errors."""
        converged, note = in_words(report, job.conditioned, self.schema.names)
        unseen = report.unseen(chains)
        return [
            each._replace(stderr=np.hypot(each.stderr, unseen), converged=converged, note=note)
            if each.converged
            else each
            for each in estimates
        ]

    def _goal(self, chains: Chains, job: Job, indicators: int) -> tuple[float, float]:
        """The standard error to aim for, and the most draws a chain to spend on it."""
        most = MAX_DRAW_BYTES / (chains.bytes_a_draw + 8 * chains.count * indicators)
        if (draws := self.draws or _FIRST_DRAWS) > most:
            raise Declined(
                f"{chains.count:,} chains of {draws:,} draws of these variables are past the limit "
                f"of {MAX_DRAW_BYTES:,} bytes; ask for fewer draws or fewer variables"
            )
        if job.is_timed:
            return job.target_stderr or 0.0, most
        if job.target_stderr:
            return job.target_stderr, min(most, MOST_WORK / chains.work_a_draw)
        if self.draws or chains.may_be_cut:
            return math.inf, draws
        return _DEFAULT_STDERR, min(most, _MOST_DEFAULT_DRAWS, WORK_A_SECOND / chains.work_a_draw)


class Gibbs(MarkovChainSampler):
    """Gibbs sampling, with tied variables resampled as a block.

    A single variable's estimate is Rao-Blackwellised: each state counts with its conditional
    probability. A joint is estimated from counts. The block is filled cheapest first, and variables
    with no evidence at or below them join it for free. Chains run on `thread_limit` threads.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        blocks: False gives the textbook sampler, which changes one variable at a time.
        block_cells: The table cells that summing out the block may take for one query.
        chains: By default 4, or 16 if tied variables are left outside the block, unless zeros join
            those, which fails the verdict whatever the chains. With one, convergence cannot be
            confirmed.
        burn_in: Sweeps to discard at the start of each chain.
        draws: Sweeps to keep in each chain. By default 1,000, doubled up to five times until the
            checks pass and every standard error is at most 0.005.
        seed: The source of all randomness.
        dispersed: Start every second chain far from the one before. False starts each by sampling
            every variable given its parents. Either way, starts are made to fit the evidence.
        prune: Drop what cannot affect the answer.
        prior_count: Draws' worth of probability spread over all cells, to keep each above zero.
            By default one for counts, and a thousandth for a Rao-Blackwellised estimate.
        target_stderr: Go on doubling the draws until every standard error is at most this.
            A missed target is marked not converged.
        time_limit: Draw for at most this many seconds a query. With no target, draw until they
            are up or the draws reach their limit on memory.
    """

    def __init__(
        self,
        network: Any,
        *,
        blocks: bool = True,
        block_cells: int = MAX_BLOCK_CELLS,
        **settings: Any,
    ):
        if require_flag("blocks", blocks):
            self.block_cells = require_whole("block_cells", block_cells, 1, 2**26)
        super().__init__(network, **settings)

    @classmethod
    def paper(cls, network: Any, setting: str = "1x1k", *, seed: Seed = None) -> Self:
        """One of the paper's samplers: single-site, nothing dropped, started from the parents.

        It counts a joint after each update of one of its variables, and adds one prior count.
        """
        require_choice("the paper's setting", setting, *PAPER_SETTINGS)
        chains, burn_in, draws = PAPER_SETTINGS[setting]
        return cls(
            network,
            chains=chains,
            burn_in=burn_in,
            draws=draws,
            seed=seed,
            blocks=False,
            dispersed=False,
            prune=False,
            prior_count=1,
        )


class MetropolisHastings(MarkovChainSampler):
    """Single-site Metropolis-Hastings: propose any of a variable's states with equal chance.

    It takes the arguments of `Gibbs`, except those for blocks. Estimates are plain counts.
    """

    metropolis = True
