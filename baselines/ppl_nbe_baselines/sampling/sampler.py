"""What all samplers share: seeds, settings for stopping, prior counts and the form of answers."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.arguments import Seed, generator, require_between, require_positive
from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.queries.tasks import Estimate, Mode
from ppl_nbe_baselines.inference.conditioning import Conditioned, NetworkEngine
from ppl_nbe_baselines.sampling.estimates import Estimand, Shares
from ppl_nbe_baselines.sampling.weights import Weighed

WORK_A_SECOND = 5e8
"""A cautious figure for table cells read. It sizes calls and budgets, and no clock adjusts it."""

MOST_WORK = 60 * WORK_A_SECOND
"""A run towards `target_stderr` with no time limit gives up after reading this many cells."""


class Job(NamedTuple):
    """One run of a sampler.

    Attributes:
        estimand: What to estimate. If it has no variables, that is the partition function.
        key: The seed of all its random streams.
        deadline: A `time.perf_counter` at which to stop, or infinity.
        target_stderr: A standard error at which to stop.
    """

    conditioned: Conditioned
    estimand: Estimand
    key: bytes
    deadline: float
    target_stderr: float | None

    @property
    def is_timed(self) -> bool:
        return self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.perf_counter()

    def within(self, share: float) -> "Job":
        """The same job, with only a share of the time that is left."""
        return self._replace(deadline=time.perf_counter() + share * self.seconds_left)


class Sampler(NetworkEngine):
    """An engine whose answers carry a Monte Carlo error.

    Its random numbers come from the seed and the query alone, so an answer depends neither on the
    number of threads nor on earlier queries.
    """

    def __init__(
        self,
        network: Any,
        seed: Seed,
        prune: bool,
        prior_count: float | None,
        target_stderr: float | None,
        time_limit: float | None,
    ):
        if prior_count is not None:
            require_between("prior_count", prior_count, 0)
        for name, value in ("target_stderr", target_stderr), ("time_limit", time_limit):
            if value is not None:
                require_positive(name, value)
        self.prior_count = prior_count
        self.target_stderr, self.time_limit = target_stderr, time_limit
        self._secret = generator(seed).bytes(16)
        super().__init__(network, prune)

    def answer(self, query: Query) -> Answer:
        joint = len(query.targets) > 1
        job = self._job(query.targets, query.evidence, joint, query.at if joint else None)
        return self._answer(query, *self.sample(job))

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        job = self._job(targets, evidence)
        estimates = zip(targets, self.sample(job) if targets else [], strict=True)
        return [self._answer(Query((target,), evidence), each) for target, each in estimates]

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        self._require_all(targets, evidence)
        job = self._job(targets, evidence, whole=True)
        if not targets:
            return self._mode(targets, job.conditioned, job.conditioned.targets, "")
        return self._mode(targets, job.conditioned, self.best_state(job), "it is the best drawn")

    @abstractmethod
    def sample(self, job: Job) -> list[Shares]:
        """Estimate each distribution of the job, until a setting says to stop."""

    @abstractmethod
    def best_state(self, job: Job) -> np.ndarray:
        """The likeliest state of the job's graph that is drawn. Every variable is a target."""

    def _job(
        self,
        targets: Sequence[int],
        evidence: Evidence,
        joint: bool = False,
        at: tuple[int, ...] | None = None,
        whole: bool = False,
    ) -> Job:
        deadline = time.perf_counter() + (self.time_limit or math.inf)
        conditioned = self.condition(targets, evidence, whole)
        query = np.array(targets, "<i4").tobytes() + conditioned.state.astype("<i2").tobytes()
        estimand = Estimand(self.schema.categorical_at(targets), joint, at)
        return Job(conditioned, estimand, self._secret + query, deadline, self.target_stderr)

    def _verdict(self, stderr: Any, converged: bool | None, note: str) -> tuple[bool | None, str]:
        """A run's own verdict, unless it missed the target."""
        if self.target_stderr and np.max(stderr) > self.target_stderr and converged is not False:
            note = f"the run ended with a standard error of {np.max(stderr):.2g}, above its target"
            return False, note
        return converged, note

    def _answer(self, query: Query, estimate: Shares) -> Answer:
        shares, stderr, counts, partial, converged, note = estimate
        converged, note = self._verdict(stderr, converged, note)
        variables = asked_variables(self.schema, query)
        if query.at is not None:
            cell = query.at[0] if len(variables) == 1 else 1
            shares, stderr = shares[cell : cell + 1], stderr[cell : cell + 1]
        prior = (0.001 if partial else 1) if self.prior_count is None else self.prior_count
        weight, shape = prior / (counts + prior), [len(v.states) for v in variables]
        table = shares.reshape(shape) * (1 - weight) + weight * self._prior(query)
        return Answer(variables, table, False, converged, stderr.reshape(shape), note)

    def _prior(self, query: Query) -> np.ndarray | float:
        """The even distribution over the configurations that the evidence does not rule out."""
        sizes, likelihoods = self.schema.sizes, query.evidence.likelihoods
        if likelihoods.keys().isdisjoint(query.targets):
            return 1 / math.prod([int(sizes[target]) for target in query.targets])
        allowed = [likelihoods.get(t, np.ones(sizes[t])) > 0 for t in query.targets]
        priors = [mask / mask.sum() for mask in allowed]
        if query.at is not None:
            priors = [prior[[code]] for prior, code in zip(priors, query.at, strict=True)]
        return reduce(np.multiply.outer, priors)


class WeightedSampler(Sampler):
    """A sampler whose draws have weights, the mean of which estimates the partition function."""

    @abstractmethod
    def weigh(self, job: Job) -> Weighed:
        """Draw until a setting says to stop."""

    def sample(self, job: Job) -> list[Shares]:
        return self.weigh(job).shares()

    def answer_partition(self, evidence: Evidence) -> Estimate:
        job = self._job([], evidence, whole=True)
        constant = job.conditioned.log_constant
        if not len(job.conditioned.graph.sizes):
            return Estimate.exactly(constant)
        weighed = self.weigh(job)
        converged, note = self._verdict(weighed.log_stderr, weighed.converged, weighed.note)
        value = min(max(weighed.sums.log_mean, weighed.lower), weighed.upper)
        lower, upper = (
            constant + b if math.isfinite(b) else None for b in (weighed.lower, weighed.upper)
        )
        return Estimate(constant + value, False, converged, weighed.log_stderr, lower, upper, note)
