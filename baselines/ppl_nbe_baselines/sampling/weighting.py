"""Importance sampling: from the prior, which is likelihood weighting, and from mini-buckets."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.arguments import Seed, require_whole
from ppl_nbe.errors import Declined
from ppl_nbe.runtime.threads import parallel_map, thread_count
from ppl_nbe_baselines.inference.conditioning import Conditioned
from ppl_nbe_baselines.inference.elimination.decoding import draw_states
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import NONE, extremes, log_products, log_weights, logarithms
from ppl_nbe_baselines.inference.mini_buckets import (
    MINI_BUCKET_BYTES,
    TUNING_PASSES,
    BucketSettings,
    Relaxation,
)
from ppl_nbe_baselines.inference.streams import counters
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.sampling.forward import sample_forward
from ppl_nbe_baselines.sampling.sampler import MOST_WORK, Job, WeightedSampler
from ppl_nbe_baselines.sampling.weights import Weighed, WeightedSums, too_uneven

MAX_UNSEEN_SHARE = 0.01
"""The most that one more draw, of the greatest weight possible, may add to a converged answer."""

ALARMING_UNSEEN_SHARE = 0.2
"""Past this the answer has failed; between the two it is unchecked."""

_WORK_A_CHUNK = 2_000_000
_TUNING_SHARE = 0.3
"""The share of a time limit that tuning mini-buckets may take."""


class Proposal(NamedTuple):
    """A distribution to draw a graph's states from.

    Attributes:
        draw: From a stream and a count: (targets, draws) int32 codes, and each draw's log weight.
        work_a_draw: About how many cells a draw reads.
        upper: The log of a weight that no draw can exceed, and so a bound on the graph's sum.
        lower: A lower bound on the log of that sum.
    """

    draw: Callable[[np.uint64, int], tuple[np.ndarray, np.ndarray]]
    work_a_draw: int
    upper: float
    lower: float = -math.inf


class Draws:
    """The draws of one job from a proposal, which can be added to."""

    def __init__(self, proposal: Proposal, job: Job):
        self.proposal, self.sums, self.done = proposal, WeightedSums(job.estimand.cells), 0

    def chunks(self, job: Job, goal: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Further draws, until there have been `goal` or the time is up; always a first chunk."""
        length = min(max(256, _WORK_A_CHUNK // self.proposal.work_a_draw), 1 << 15)

        def draw(chunk: range) -> tuple[np.ndarray, np.ndarray]:
            stream = counters(job.key + chunk.start.to_bytes(8), 1)[0]
            return self.proposal.draw(stream, len(chunk))

        while self.done < goal and (not self.done or job.seconds_left > 0):
            first = self.done
            self.done = int(min(goal, first + length * (1 if job.is_timed else 4) * thread_count()))
            starts = range(first, self.done, length)
            yield from parallel_map(draw, [range(at, min(at + length, self.done)) for at in starts])

    def extend(self, job: Job, goal: int) -> None:
        """Draw up to `goal`, and double that for as long as the job asks for more."""
        most = MOST_WORK / self.proposal.work_a_draw if job.target_stderr else 0
        while True:
            for codes, weights in self.chunks(job, goal):
                self.sums.add_draws(job.estimand.cells_of(codes), weights)
            if not self.sums.total:
                require_possible(job.conditioned.graph)
            elif (
                job.target_stderr
                and (result := self.result()).converged
                and result.largest_stderr <= job.target_stderr
            ):
                return
            goal = 2 * max(goal, self.done)
            if job.seconds_left <= 0 or (goal > most and not job.is_timed):
                return

    def result(self) -> Weighed:
        """The verdict rests on the weights, and on whether one far above them can be ruled out."""
        sums, (_, _, upper, lower) = self.sums, self.proposal
        if not sums.total:
            raise Declined(f"none of {self.done:,} draws fitted the evidence; use Gibbs or Auto")
        unseen = math.exp(min(0.0, upper - sums.log_unit - math.log(sums.total)))
        result = Weighed(sums, False, too_uneven(sums), lower=lower, upper=upper)
        if result.note:
            return result
        if unseen <= MAX_UNSEEN_SHARE:
            return result._replace(converged=True, unseen=unseen)
        converged = None if unseen <= ALARMING_UNSEEN_SHARE else False
        note = "a rare draw that outweighs those seen cannot be ruled out"
        return result._replace(converged=converged, note=note)


class ProposalSampler(WeightedSampler):
    """Independent draws, each weighed by the model's product over its chance of being drawn."""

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
        self.draws = require_whole("draws", draws, 1)
        super().__init__(network, seed, prune, prior_count, target_stderr, time_limit)

    @abstractmethod
    def proposal(self, job: Job) -> Proposal:
        """What to draw from."""

    def weigh(self, job: Job) -> Weighed:
        draws = Draws(self.proposal(job), job)
        draws.extend(job, self.draws)
        return draws.result()

    def best_state(self, job: Job) -> np.ndarray:
        graph, targets, *_ = job.conditioned
        draws, best = Draws(self.proposal(job), job), -math.inf
        for codes, _ in draws.chunks(job, math.inf if job.is_timed else self.draws):
            states = codes[targets.argsort()].T
            if (values := log_weights(graph, states)).max() > best:
                best, state = values.max(), states[values.argmax()]
        if best == -math.inf:
            require_possible(graph)
            raise Declined(f"none of {draws.done:,} draws fitted the evidence; use Gibbs or Auto")
        return state


class LikelihoodWeighting(ProposalSampler):
    """Draw each free variable given its parents, and weigh the draw by the evidence's likelihood.

    Args:
        network: A `Network` or a pgmpy network.
        draws: The number of draws; with a target or a time limit, of the first of them.
        seed, prune, prior_count, target_stderr, time_limit: As for `Gibbs`.
    """

    def __init__(self, network: Any, **settings: Any):
        super().__init__(network, **settings)
        if isinstance(self.network, MarkovNetwork):
            raise Declined("likelihood weighting needs a directed network; use ImportanceSampling")

    def proposal(self, job: Job) -> Proposal:
        graph, targets, *_ = job.conditioned
        log_values = logarithms(graph.values)
        highs = extremes(graph.starts, graph.values)[1][graph.heads == NONE]

        def draw(stream: np.uint64, count: int) -> tuple[np.ndarray, np.ndarray]:
            codes, weights = np.empty((len(targets), count), np.int32), np.zeros(count)
            sample_forward(graph, log_values, stream, targets, codes, weights)
            return codes, weights

        work = len(graph.scopes) + int(graph.sizes.sum())
        return Proposal(draw, work, float(logarithms(highs).sum()))


class ImportanceSampling(ProposalSampler):
    """Importance sampling with weighted mini-buckets as the proposal (Liu, Fisher and Ihler, 2015).

    No weight can exceed the mini-buckets' bound, so no mode can go unnoticed in an answer that is
    marked converged. `log_partition` carries the bounds of `MiniBuckets`.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        max_bytes, i_bound, iterations: As for `MiniBuckets`.
        settings: `draws` and the rest, as for `LikelihoodWeighting`.
    """

    def __init__(
        self,
        network: Any,
        *,
        max_bytes: float = MINI_BUCKET_BYTES,
        i_bound: int | None = None,
        iterations: int = TUNING_PASSES,
        **settings: Any,
    ):
        self.splitting = BucketSettings(max_bytes, i_bound, iterations).checked()
        super().__init__(network, **settings)

    def proposal(self, job: Job) -> Proposal:
        deadline = job.within(_TUNING_SHARE).deadline
        relaxation = Relaxation(job.conditioned.graph, self.splitting, deadline=deadline)
        return _from_buckets(relaxation, job.conditioned)


def _from_buckets(relaxation: Relaxation, conditioned: Conditioned) -> Proposal:
    simpler, targets = relaxation.simpler, conditioned.targets
    extended, buckets, _, _ = relaxation.buckets.elimination
    factors = np.arange(len(simpler.graph.roots))

    def draw(stream: np.uint64, count: int) -> tuple[np.ndarray, np.ndarray]:
        states = np.empty((count, len(extended.sizes)), np.int64)
        log_chances = draw_states(extended, buckets, stream, states)
        weights = log_products(extended, extended.values, factors, states) - log_chances
        codes = simpler.widened(states).T[targets].astype(np.int32, order="C")
        return codes, weights + simpler.log_constant

    lower = None if len(targets) else relaxation.lower()
    work = 4 * len(extended.scopes) + 10 * int(extended.sizes.sum())
    return Proposal(draw, work, relaxation.upper, -math.inf if lower is None else lower)
