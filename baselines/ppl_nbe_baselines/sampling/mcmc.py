"""Gibbs and Metropolis-Hastings sampling, and the verdict on their chains."""

import math
import time
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ppl_nbe.diagnostics.traces import indicator_dataset
from ppl_nbe.diagnostics.verdict import diagnose_codes
from ppl_nbe.errors import Declined, InputError, listing
from ppl_nbe.limits import MAX_BLOCK_CELLS, MAX_CHAINS, MAX_DRAW_BYTES
from ppl_nbe.queries.query import Given, resolve_evidence, resolve_targets
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.graph import NONE
from ppl_nbe_baselines.inference.settings import whole
from ppl_nbe_baselines.sampling.batches import joint_shares, marginal_shares
from ppl_nbe_baselines.sampling.chains import MAX_WALKER_RHAT, Chains
from ppl_nbe_baselines.sampling.sampler import (
    MOST_WORK,
    WORK_A_SECOND,
    Estimate,
    Question,
    Sampler,
    precise,
)

if TYPE_CHECKING:
    import xarray

PAPER_SETTINGS = {"1x1k": (1, 100, 1_000), "10x1k": (10, 100, 1_000), "10x10k": (10, 1_000, 10_000)}
"""Chains, burn-in and draws."""

_FIRST_DRAWS, _MOST_DEFAULT_DRAWS, _DEFAULT_STDERR = 1_000, 32_000, 0.005

_DIAGNOSED_DRAWS = 16_384
"""Longer chains are thinned to this for R-hat and ESS, whose cost is quadratic if they stick."""


class MarkovChainSampler(Sampler):
    """What Gibbs and Metropolis-Hastings share: all but the update of one variable."""

    metropolis = False
    block_cells = 0

    def __init__(
        self,
        network: Any,
        *,
        chains: int = 4,
        burn_in: int = 100,
        draws: int | None = None,
        seed: Seed = None,
        dispersed: bool = True,
        prune: bool = True,
        prior_count: float = 1.0,
        target_stderr: float | None = None,
        time_limit: float | None = None,
    ):
        self.chains = whole("chains", chains, 1, MAX_CHAINS)
        self.burn_in = whole("burn_in", burn_in, 0)
        self.draws = None if draws is None else whole("draws", draws, 1)
        self.dispersed = dispersed
        super().__init__(network, seed, prune, prior_count, target_stderr, time_limit)

    def trace(self, variables: Any, given: Given = None) -> "xarray.Dataset":
        """The draws of a variable, or of a list of them, for ArviZ: an indicator for each state.

        For one variable these are the very draws behind `query`.
        """
        targets = resolve_targets(self.schema, variables)
        question = Question(self.schema.categorical_at(targets))
        evidence = resolve_evidence(self.schema, given, targets)
        conditioned, key, deadline = self._prepare(targets, evidence)
        indicator_bytes = 8 * self.chains * sum(question.sizes)
        chains, _ = self._run(conditioned, question, key, deadline, indicator_bytes)
        return indicator_dataset(question.variables, chains.record.codes)

    def _sample(
        self, conditioned: Conditioned, question: Question, key: bytes, deadline: float
    ) -> list[Estimate]:
        return self._run(conditioned, question, key, deadline, 0)[1]

    def _run(
        self,
        conditioned: Conditioned,
        question: Question,
        key: bytes,
        deadline: float,
        extra_bytes_a_draw: int,
    ) -> tuple[Chains, list[Estimate]]:
        """Draw, and double the draws for as long as the settings ask for more."""
        chains = Chains(
            conditioned,
            key,
            self.chains,
            block_cells=self.block_cells,
            dispersed=self.dispersed,
            metropolis=self.metropolis,
        )
        draws = self.draws or _FIRST_DRAWS
        most = MAX_DRAW_BYTES / (chains.bytes_a_draw + extra_bytes_a_draw)
        if draws > most:
            raise Declined(
                f"{self.chains:,} chains of {draws:,} draws of these variables are past the limit "
                f"of {MAX_DRAW_BYTES:,} bytes; ask for fewer draws or fewer variables"
            )
        stderr = self.target_stderr or 0.0
        if self.time_limit is None and self.target_stderr is not None:
            most = min(most, MOST_WORK / chains.work_a_draw)
        elif self.time_limit is None:
            stderr = _DEFAULT_STDERR
            affordable = (
                0 if self.draws or chains.may_be_cut else WORK_A_SECOND / chains.work_a_draw
            )
            most = min(most, affordable, _MOST_DEFAULT_DRAWS)

        chains.advance(self.burn_in, draws, deadline)
        while True:
            began = time.perf_counter()
            estimates = self._estimates(chains, conditioned, question)
            now = time.perf_counter()
            failed = not chains.may_be_cut and any(e.converged is False for e in estimates)
            # Summing up twice the draws will take twice as long, and must fit in the time too.
            stop_at = deadline - 2 * (now - began)
            if (
                2 * chains.draws > most
                or now >= stop_at
                or (not failed and precise(estimates, stderr))
            ):
                return chains, estimates
            chains.advance(0, chains.draws, stop_at)

    def _estimates(
        self, chains: Chains, conditioned: Conditioned, question: Question
    ) -> list[Estimate]:
        thinning = -(-chains.draws // _DIAGNOSED_DRAWS)
        thinned = np.ascontiguousarray(chains.record.codes[..., ::thinning])
        mixes = not (chains.tied or chains.metropolis)
        diagnoses = [
            diagnose_codes(codes, variable.states, mixes)
            for codes, variable in zip(thinned, question.variables, strict=True)
        ]
        doubt, sizes, draws = (
            self._doubt(chains, conditioned),
            question.sizes,
            chains.draws * self.chains,
        )
        if question.joint:
            order = None if self.block_cells else conditioned.targets.argsort().tolist()
            shares, variances = joint_shares(chains.record, question, order)
            parts = [(shares, variances, math.prod(sizes), diagnoses)]
            draws *= 1 if order is None else len(order)
        else:
            shares, variances = marginal_shares(chains.record, sizes)
            parts, first = [], 0
            for size, diagnosis in zip(sizes, diagnoses, strict=True):
                own = slice(first, first := first + size)
                parts.append((shares[own], variances[own], size, [diagnosis]))

        estimates = []
        for shares, variances, cells, checks in parts:
            worst = min(checks, key=lambda check: _SEVERITY[check.converged])
            converged, note = worst.converged, worst.note
            if doubt and (converged is not False or chains.may_be_cut):
                converged, note = False, doubt
            # A state that was never drawn is not known to be rarer than one effective draw.
            effective = thinning * min(min(check.ess.tolist()) for check in checks)
            floor = max(1.0, self.prior_count) / effective if effective > 0 else 0.5
            stderr = np.sqrt(variances + floor**2)
            estimates.append(
                Estimate(self._smoothed(shares, draws, cells), stderr, converged, note)
            )
        return estimates

    def _doubt(self, chains: Chains, conditioned: Conditioned) -> str:
        """Why the chains cannot be trusted even if the targets' draws look well mixed."""
        if chains.may_be_cut:
            name = self.schema.names[conditioned.position(int(chains.sways.argmax()))]
            return (
                f"zeros tie {name!r} to other variables that are resampled one at a time, "
                "so some states may be out of the chains' reach"
            )
        walker, rhat = chains.doubt()
        if walker == NONE:
            return ""
        name = self.schema.names[conditioned.position(walker)]
        if math.isnan(rhat):
            return f"{name!r} is tied to its neighbours and never moved, so the chains may be stuck"
        return f"the chains disagree on {name!r}: R-hat is {rhat:.3f}, above {MAX_WALKER_RHAT}"


_SEVERITY = {False: 0, None: 1, True: 2}


class Gibbs(MarkovChainSampler):
    """Gibbs sampling, with tied variables resampled as a block.

    A single variable's estimate is Rao-Blackwellised: each state counts with its conditional
    probability. A joint is estimated from counts.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        blocks: False gives the textbook sampler, which changes one variable at a time.
        block_cells: The table cells that summing out the block may take for one query.
        chains: The number of chains. With one, convergence cannot be confirmed.
        burn_in: Sweeps to discard at the start of each chain.
        draws: Sweeps to keep in each chain. By default 1,000, doubled up to five times until the
            checks pass and every standard error is at most 0.005.
        seed: The source of all randomness.
        dispersed: Start every second chain far from the one before. False starts each by sampling
            every variable given its parents. Either way, starts are made to fit the evidence.
        prune: Drop what cannot affect the answer.
        prior_count: Draws' worth of probability spread over all cells, to keep each above zero.
        target_stderr: Go on doubling the draws until every standard error is at most this.
        time_limit: Draw for at most this many seconds a query; with no target, for all of them.
    """

    def __init__(
        self,
        network: Any,
        *,
        blocks: bool = True,
        block_cells: int = MAX_BLOCK_CELLS,
        **settings: Any,
    ):
        self.block_cells = whole("block_cells", block_cells, 1, 2**26) if blocks else 0
        super().__init__(network, **settings)

    @classmethod
    def paper(cls, network: Any, setting: str = "1x1k", *, seed: Seed = None) -> Self:
        """One of the paper's samplers: single-site, nothing dropped, started from the parents."""
        if setting not in PAPER_SETTINGS:
            raise InputError(f"the paper's settings are {listing(PAPER_SETTINGS)}, not {setting!r}")
        chains, burn_in, draws = PAPER_SETTINGS[setting]
        plain = {"blocks": False, "dispersed": False, "prune": False}
        return cls(network, chains=chains, burn_in=burn_in, draws=draws, seed=seed, **plain)


class MetropolisHastings(MarkovChainSampler):
    """Single-site Metropolis-Hastings: propose any of a variable's states with equal chance.

    It takes the arguments of `Gibbs`, except those for blocks. Estimates are plain counts.
    """

    metropolis = True
