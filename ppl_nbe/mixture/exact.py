"""Exact inference in a naive Bayes mixture, compiled."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_nbe.errors import ImpossibleEvidence, InputError
from ppl_nbe.mixture.answers import NO_EVIDENCE, joints_from, log_likelihoods
from ppl_nbe.mixture.engine import CompleteEngine, Use
from ppl_nbe.mixture.gaps import draw_from, guesses_of
from ppl_nbe.mixture.kernels.conditionals import Guesses, condition, conditional_joint, fill_gaps
from ppl_nbe.mixture.kernels.posterior import log_terms
from ppl_nbe.mixture.scanning import Scanner
from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.query import Evidence, Query, joint_cells
from ppl_nbe.runtime.draws import pick
from ppl_nbe.runtime.simd import aligned
from ppl_nbe.runtime.threads import single_threaded_blas
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.schema import Categorical

if TYPE_CHECKING:
    from ppl_nbe.mixture.model import Mixture

_SMALL_JOINT = 100_000  # Cells times components. A larger one is quicker as a matrix product.


class ExactMixture(CompleteEngine):
    """Exact answers from a mixture, in time linear in its components and the variables named.

    A variable that is neither asked for nor observed sums to one, and so costs nothing.
    """

    mixture: "Mixture"

    def __init__(self, mixture: "Mixture"):
        super().__init__(mixture)
        if not hasattr(self.mixture, "components"):
            raise InputError("ExactMixture takes a naive Bayes mixture; use this model's .engine")
        self._size = self.mixture.n_components
        self._logs = log_terms(self.mixture.components, np.float64)
        self._probabilities = aligned(self.mixture.probabilities)
        self.scanner = Scanner(
            self.mixture.components, self._logs, self._probabilities, self.leaves.bounds
        )
        self._spans = np.column_stack([self.leaves.offsets[:-1], self.schema.sizes])
        self._singles: dict[tuple[int, ...], Any] = {
            (position,): ((variable,), self._spans[[position]], len(variable.states))
            for position, variable in enumerate(self.schema)
            if isinstance(variable, Categorical)
        }

    def answer(self, query: Query) -> Any:
        """A small joint of categorical variables, given states, takes one call of a kernel."""
        targets, evidence, at = query
        if at is None and targets in self._singles:
            asked, spans, shape = self._singles[targets]
        elif len(targets) > 1 or at:
            asked, spans = asked_variables(self.schema, query), self._spans.take(targets, 0)
            shape = [len(variable.states) for variable in asked]
            if at:
                spans[:, 0] += at
                spans[:, 1] = 1
            elif math.prod(shape) * self._size > _SMALL_JOINT:
                return super().answer(query)
        else:
            return super().answer(query)
        if not evidence.is_plain:
            return super().answer(query)
        slots = evidence.slots if self.leaves is self.schema else self._leaf_slots[evidence.slots]
        table = np.empty(shape)
        if (
            conditional_joint(self._logs, self._probabilities, slots, spans, table.ravel())
            == -math.inf
        ):
            raise ImpossibleEvidence
        return Answer(asked, table, True, True)

    def joint(self, query: Query) -> np.ndarray:
        return joints_from(self.mixture, self._posterior(query.evidence), query)[0]

    def each(self, targets: list[int], evidence: Evidence) -> list[np.ndarray]:
        posterior = self._posterior(evidence)
        return [joints_from(self.mixture, posterior, Query((t,), evidence))[0] for t in targets]

    def joints(self, targets: tuple[int, ...], rows: Rows, use: Use) -> None:
        query = Query(targets, NO_EVIDENCE)

        def answer(block: slice, posteriors: np.ndarray) -> None:
            use(block, joints_from(self.mixture, posteriors[:, : self._size], query))

        with single_threaded_blas():
            self.scanner.scan(rows, answer, joint_cells(self.leaves, targets))

    def log_evidence(self, evidence: Evidence) -> float:
        return self._condition(evidence)[1]

    def scan(self, rows: Rows, use: Use | None = None) -> np.ndarray:
        if use is None:
            return self.scanner.scan(rows)
        return self.scanner.scan(rows, lambda block, padded: use(block, padded[:, : self._size]))

    def fill(self, rows: Rows, recorded: Rows) -> np.ndarray:
        guesses = self._guesses

        def gaps(block: slice, posteriors: np.ndarray) -> None:
            fill_gaps(posteriors, block.start, guesses, recorded.codes, recorded.values)

        return self.scanner.scan(rows, gaps)

    def draw_gaps(self, rows: Rows, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        chosen, uniforms = np.empty(len(rows), int), rng.random(len(rows))
        with np.errstate(divide="ignore"):
            logs = [self.mixture.leaves[p].log_likelihood(evidence) for p in evidence.likelihoods]
        gaps = rows.codes[self.leaves.ranks[list(evidence.likelihoods)]].T < 0

        def choose(block: slice, posteriors: np.ndarray) -> None:
            if logs:
                tilts = gaps[block] @ np.maximum(logs, -1e3)
                posteriors = posteriors * np.exp(tilts - tilts.max(axis=1, keepdims=True))
            chosen[block] = pick(posteriors, uniforms[block])

        log_likelihoods = self.scan(rows, choose)
        draw_from(self.mixture, chosen, rows, evidence, rng)
        return log_likelihoods

    def draw(self, rows: Rows, evidence: Evidence, rng: np.random.Generator) -> None:
        chosen = rng.choice(self._size, len(rows), p=self._posterior(evidence)[0])
        draw_from(self.mixture, chosen, rows, evidence, rng)

    def together(self, events: list[Evidence], first: slice) -> np.ndarray:
        likelihoods = np.exp([log_likelihoods(self.mixture, event) for event in events])
        return likelihoods[first] * self.mixture.weights @ likelihoods.T

    def _condition(self, evidence: Evidence) -> tuple[np.ndarray, float]:
        """P(component | evidence) as one aligned row, and log P(evidence)."""
        logs, slots = self._logs, evidence.slots
        if not evidence.is_plain:
            logs = logs[np.append(slots, -1)]
            slots = np.arange(len(slots))
            logs[-1, : self._size] += log_likelihoods(self.mixture, evidence)
        return condition(logs, slots)

    def _posterior(self, evidence: Evidence) -> np.ndarray:
        posterior, log_evidence = self._condition(evidence)
        if log_evidence == -math.inf:
            raise ImpossibleEvidence
        return posterior[:, : self._size]

    @cached_property
    def _guesses(self) -> Guesses:
        return guesses_of(self.mixture)
