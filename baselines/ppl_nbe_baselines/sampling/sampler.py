"""What all samplers share: seeds, the rule for stopping, and the form of their answers."""

import math
import time
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.tables.schema import Categorical
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.inference.conditioning import Conditioned, NetworkEngine
from ppl_nbe_baselines.inference.settings import between, positive
from ppl_nbe_baselines.sampling.streams import secret

WORK_A_SECOND = 5e8
"""A cautious figure for table cells read, used only to cut a run into short calls."""

MOST_WORK = 60 * WORK_A_SECOND
"""A run towards `target_stderr` with no time limit gives up after reading this many cells."""


class Question(NamedTuple):
    """What a run estimates: each variable's marginal, or else one joint of them all.

    `at` is the one configuration of the joint that is wanted, if not all are.
    """

    variables: tuple[Categorical, ...]
    joint: bool = False
    at: tuple[int, ...] | None = None

    @property
    def sizes(self) -> list[int]:
        return [len(variable.states) for variable in self.variables]


class Estimate(NamedTuple):
    """One distribution as a run has it so far. The arrays are flat."""

    table: np.ndarray
    stderr: np.ndarray
    converged: bool | None
    note: str


class Sampler(NetworkEngine):
    """An engine whose answers carry a Monte Carlo error.

    Its random numbers come from the seed and the query alone, so an answer depends neither on the
    number of threads nor on earlier queries.
    """

    table_cells = 64

    def __init__(
        self,
        network: Any,
        seed: Seed,
        prune: bool,
        prior_count: float,
        target_stderr: float | None,
        time_limit: float | None,
    ):
        self.prior_count = between("prior_count", prior_count, 0, math.inf)
        self.target_stderr = (
            None if target_stderr is None else positive("target_stderr", target_stderr)
        )
        self.time_limit = None if time_limit is None else positive("time_limit", time_limit)
        self._secret = secret(seed)
        super().__init__(network, prune)

    def answer(self, query: Query) -> Answer:
        variables = self.schema.categorical_at(query.targets)
        question = (
            Question(variables, True, query.at) if len(variables) > 1 else Question(variables)
        )
        ((table, stderr, converged, note),) = self._estimate(
            query.targets, query.evidence, question
        )
        if query.at is None:
            table, stderr = table.reshape(question.sizes), stderr.reshape(question.sizes)
        else:
            cell, shape = -1 if question.joint else query.at[0], [1] * len(variables)
            table, stderr = (
                np.array(table[cell], ndmin=len(shape)),
                np.array(stderr[cell], ndmin=len(shape)),
            )
        return Answer(asked_variables(self.schema, query), table, False, converged, stderr, note)

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        if not targets:
            self.condition(targets, evidence)
            return []
        variables = self.schema.categorical_at(targets)
        estimates = self._estimate(targets, evidence, Question(variables))
        return [
            Answer((variable,), table, False, converged, stderr, note)
            for variable, (table, stderr, converged, note) in zip(variables, estimates, strict=True)
        ]

    @abstractmethod
    def _sample(
        self, conditioned: Conditioned, question: Question, key: bytes, deadline: float
    ) -> list[Estimate]:
        """Run until a setting says to stop. `key` seeds the streams."""

    def _prepare(self, targets: Any, evidence: Evidence) -> tuple[Conditioned, bytes, float]:
        """The graph to sample, the key of its streams, and the time by which to stop."""
        deadline = time.perf_counter() + (self.time_limit or math.inf)
        conditioned = self.condition(targets, evidence)
        query = np.array(targets, "<i4").tobytes() + conditioned.state.astype("<i2").tobytes()
        return conditioned, self._secret + query, deadline

    def _estimate(self, targets: Any, evidence: Evidence, question: Question) -> list[Estimate]:
        conditioned, key, deadline = self._prepare(targets, evidence)
        estimates = self._sample(conditioned, question, key, deadline)
        if self.target_stderr is not None:
            for index, estimate in enumerate(estimates):
                if (reached := estimate.stderr.max()) > self.target_stderr and not estimate.note:
                    note = f"the run ended with a standard error of {reached:.2g}, above its target"
                    estimates[index] = estimate._replace(converged=False, note=note)
        return estimates

    def _smoothed(self, shares: np.ndarray, draws: float, cells: Any) -> np.ndarray:
        """Shares of `draws`, with the prior count spread evenly over a distribution's `cells`."""
        prior = self.prior_count / (draws + self.prior_count)
        return shares * (1 - prior) + prior / cells


def precise(estimates: list[Estimate], stderr: float) -> bool:
    """Whether every standard error is at most `stderr`."""
    return all(estimate.stderr.max() <= stderr for estimate in estimates)


def joint_codes(codes: np.ndarray, question: Question) -> np.ndarray:
    """The cell of the joint for (targets, ...) codes; with `at`, 1 for that cell and else 0."""
    if question.at is not None:
        hits = codes[0] == question.at[0]
        for own, code in zip(codes[1:], question.at[1:], strict=True):
            hits &= own == code
        return hits.astype(np.int32)
    cells = codes[0]
    for own, size in zip(codes[1:], question.sizes[1:], strict=True):
        cells = cells * size + own
    return cells
