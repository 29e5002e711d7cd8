"""The best answer within a time and some memory, by whichever method suits the query."""

import copy
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from ppl_nbe.arguments import Seed, require_positive
from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_BLOCK_CELLS, MAX_EXACT_BYTES
from ppl_nbe.queries.answer import Answer
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.queries.tasks import Estimate, Mode
from ppl_nbe.runtime.clock import compile_clock
from ppl_nbe_baselines.inference import toulbar2
from ppl_nbe_baselines.inference.conditioning import NetworkEngine
from ppl_nbe_baselines.inference.exact import Exact
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import log_weights
from ppl_nbe_baselines.inference.local_search import improved
from ppl_nbe_baselines.inference.mini_buckets import MiniBuckets, Relaxation
from ppl_nbe_baselines.inference.narrowing import tree_cells
from ppl_nbe_baselines.inference.planning import CELL_BYTES
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.sampling.annealing import ANNEALING_BLOCK_CELLS, AnnealedSampling
from ppl_nbe_baselines.sampling.estimates import Shares, precise
from ppl_nbe_baselines.sampling.mcmc import Gibbs
from ppl_nbe_baselines.sampling.sampler import Job, WeightedSampler
from ppl_nbe_baselines.sampling.weighting import Draws, ImportanceSampling
from ppl_nbe_baselines.sampling.weights import Weighed

Result = TypeVar("Result")

_EXACT_SHARE, _LEAST_SHARE, _TRIAL_SHARE = 0.7, 0.25, 0.12
"""Of the time: for exact inference as predicted, for the rest at least, and for a trial."""

_PRECISE = 0.001
"""A converged answer with no standard error above this is not worth more time."""

_PROMISING_ESS, _PROMISING_SHARE = 150, 0.8
"""A trial gets the rest of the time with this effective sample size, or this share converged."""

_BUCKET_BYTES_A_SECOND = 3e6
_SPLITTING_SECONDS_AN_EDGE, _SPLITTING_SECONDS_A_TREE_CELL = 4e-5, 3e-7
_REGION_CELLS = 2**17


class Auto(NetworkEngine):
    """Exact where that fits the time and the memory, and else the best of the other engines.

    For marginals and the partition function it then tries `ImportanceSampling`, and goes on with it
    if the weights are even enough. If not, it tries `Gibbs`, and lastly `AnnealedSampling`. For a
    mode it starts from `MiniBuckets`, improves on that by local search, and hands over to
    `Toulbar2` if that is installed. An answer has the verdict of the method that gave it.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        time_limit: About the most seconds for one query, besides compiling on first use.
            `log_probability` on a Markov network is two queries.
        max_bytes: The memory that one query's tables may take.
        seed: The source of all randomness.
    """

    def __init__(
        self,
        network: Any,
        *,
        time_limit: float = 20,
        max_bytes: float = MAX_EXACT_BYTES,
        seed: Seed = 0,
    ):
        self.time_limit = require_positive("time_limit", time_limit)
        self.max_bytes = require_positive("max_bytes", max_bytes)
        super().__init__(network)
        self._exact = Exact(self.network, max_bytes=max_bytes, time_limit=_EXACT_SHARE * time_limit)
        self._exact.patience = self.time_limit
        self._portfolio = _Portfolio(self.network, self.time_limit, self.max_bytes, seed)

    def answer(self, query: Query) -> Answer:
        return self._best(lambda engine: engine.answer(query))

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        return self._best(lambda engine: engine.answer_each(targets, evidence))

    def answer_partition(self, evidence: Evidence) -> Estimate:
        return self._best(lambda engine: engine.answer_partition(evidence))

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        return self._best(lambda engine: engine.answer_mode(targets, evidence))

    def _best(self, ask: Callable[[NetworkEngine], Result]) -> Result:
        began = time.perf_counter()
        with suppress(Declined):
            return ask(self._exact)
        portfolio, left = copy.copy(self._portfolio), self.time_limit + began - time.perf_counter()
        portfolio.time_limit = 0.95 * max(left, _LEAST_SHARE * self.time_limit)
        for _ in range(3):  # A run that spent its time on compiling is no measure of the methods.
            with compile_clock() as compiling:
                result = ask(portfolio)
            if compiling() < max(1.0, _LEAST_SHARE * portfolio.time_limit):
                break
        return result


class _Portfolio(WeightedSampler):
    """The approximate methods, each tried in turn while the last was not good enough."""

    def __init__(self, network: Any, time_limit: float, max_bytes: float, seed: Seed):
        super().__init__(network, seed, True, 0.01, None, time_limit)
        cells = max(1, int(max_bytes / CELL_BYTES / 3))
        bucket_bytes = min(max_bytes, _BUCKET_BYTES_A_SECOND * time_limit)
        self._region_cells = min(cells, _REGION_CELLS)
        self._buckets = MiniBuckets(network, max_bytes=bucket_bytes)
        self._importance = ImportanceSampling(network, max_bytes=bucket_bytes)
        self._gibbs = Gibbs(network, block_cells=min(cells, MAX_BLOCK_CELLS // 4))
        self._annealing = AnnealedSampling(network, block_cells=min(cells, ANNEALING_BLOCK_CELLS))

    def sample(self, job: Job) -> list[Shares]:
        job = job._replace(target_stderr=_PRECISE)
        drawn = self._importance_if_promising(job)
        if drawn and (drawn.converged or job.seconds_left <= 0):
            return drawn.shares()
        with suppress(Declined):
            trial = self._gibbs.sample(job.within(_TRIAL_SHARE)._replace(target_stderr=0.02))
            passed = sum(each.converged is True for each in trial)
            if passed >= _PROMISING_SHARE * len(trial):
                if passed == len(trial) and precise(trial, _PRECISE):
                    return trial
                longer = self._gibbs.sample(job)
                return trial if any(each.converged is None for each in longer) else longer
        return self._or_annealed(drawn, job).shares()

    def weigh(self, job: Job) -> Weighed:
        job = job._replace(target_stderr=_PRECISE)
        drawn = self._importance_if_promising(job)
        if drawn and (drawn.converged or job.seconds_left <= 0):
            return drawn
        return self._or_annealed(drawn, job)

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        job = self._job(targets, evidence, whole=True)
        graph, numbers, *_ = job.conditioned
        require_possible(graph)
        try:
            _require_time_to_split(job)
            deadline = job.within(2 * _TRIAL_SHARE).deadline
            relaxation = Relaxation(graph, self._buckets.splitting, numbers, deadline)
        except Declined:
            if len(numbers) < len(graph.sizes):
                raise
            return self._mode(
                targets, job.conditioned, self.best_state(job), "it is the best drawn"
            )
        simpler, rng = relaxation.simpler, np.random.default_rng(counters(job.key, 4))

        def judged(state: np.ndarray) -> Mode:
            return self._buckets.judged(targets, job.conditioned, state, relaxation.upper)

        best = judged(simpler.widened(state := relaxation.good_state()))
        if best.exact or len(numbers) < len(graph.sizes):
            return best
        state = improved(simpler.graph, state, self._region_cells, job.within(0.25).deadline, rng)
        states = [simpler.widened(state)]
        if (best := judged(states[0])).exact:
            return best
        if toulbar2.is_installed() and (seconds := int(0.45 * job.seconds_left)):
            with suppress(Declined):
                state, proved = toulbar2.solve(graph, seconds, grace=1 + seconds / 2)
                if proved:
                    return self._mode(targets, job.conditioned, state, "")
                states.append(state)
        with suppress(Declined):
            states.append(self.best_state(job.within(0.6)))
        for rank, state in enumerate(states):
            deadline = job.within(1 / (len(states) - rank)).deadline
            states[rank] = improved(graph, state, self._region_cells, deadline, rng)
        return judged(states[log_weights(graph, np.array(states)).argmax()])

    def best_state(self, job: Job) -> np.ndarray:
        return self._annealing.best_state(job)

    def _importance_if_promising(self, job: Job) -> Weighed | None:
        """A trial of importance sampling, with the rest of the time if it goes well."""
        with suppress(Declined):
            _require_time_to_split(job)
            draws = Draws(self._importance.proposal(job), job)
            draws.extend(job.within(_TRIAL_SHARE), 1_000)
            if draws.sums.ess >= _PROMISING_ESS:
                draws.extend(job, draws.done)
            return draws.result()
        return None

    def _or_annealed(self, drawn: Weighed | None, job: Job) -> Weighed:
        """Annealing's result, within any bounds so far, unless the draws so far are better."""
        try:
            annealed = self._annealing.weigh(job)
        except Declined:
            if drawn is None:
                raise
            return drawn
        if drawn is None:
            return annealed
        if drawn.sums.ess > max(annealed.sums.ess, _PROMISING_ESS / 10):
            return drawn
        return annealed._replace(lower=drawn.lower, upper=drawn.upper)


def _require_time_to_split(job: Job) -> None:
    """Decline mini-buckets for a graph so large that forming them would take most of the time."""
    graph = job.conditioned.graph
    seconds = _SPLITTING_SECONDS_AN_EDGE * len(graph.scopes)
    if seconds + _SPLITTING_SECONDS_A_TREE_CELL * tree_cells(graph) > job.seconds_left / 2:
        raise Declined("there is too little time to form mini-buckets")
