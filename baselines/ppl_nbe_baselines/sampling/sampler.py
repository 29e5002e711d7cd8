"""What all samplers share: seeds, settings for stopping, prior counts and the form of answers."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.arguments import generator, require_between, require_positive
from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.inference.conditioning import Conditioned, NetworkEngine
from ppl_nbe_baselines.sampling.estimates import Estimate, Question

WORK_A_SECOND = 5e8
"""A cautious figure for table cells read. It sizes calls and budgets, and no clock adjusts it."""

MOST_WORK = 60 * WORK_A_SECOND
"""A run towards `target_stderr` with no time limit gives up after reading this many cells."""


class Job(NamedTuple):
    """One run of a sampler: `key` seeds its streams, and `deadline` is a `time.perf_counter`."""

    conditioned: Conditioned
    question: Question
    key: bytes
    deadline: float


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
        return self._answer(query, *self._sample(job))

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        job = self._job(targets, evidence)
        estimates = zip(targets, self._sample(job) if targets else [], strict=True)
        return [self._answer(Query((target,), evidence), each) for target, each in estimates]

    @abstractmethod
    def _sample(self, job: Job) -> list[Estimate]:
        """Run until a setting says to stop."""

    def _job(
        self,
        targets: Sequence[int],
        evidence: Evidence,
        joint: bool = False,
        at: tuple[int, ...] | None = None,
    ) -> Job:
        deadline = time.perf_counter() + (self.time_limit or math.inf)
        conditioned = self.condition(targets, evidence)
        query = np.array(targets, "<i4").tobytes() + conditioned.state.astype("<i2").tobytes()
        question = Question(self.schema.categorical_at(targets), joint, at)
        return Job(conditioned, question, self._secret + query, deadline)

    def _answer(self, query: Query, estimate: Estimate) -> Answer:
        shares, stderr, counts, partial, converged, note = estimate
        if self.target_stderr and stderr.max() > self.target_stderr and converged is not False:
            converged = False
            note = f"the run ended with a standard error of {stderr.max():.2g}, above its target"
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
