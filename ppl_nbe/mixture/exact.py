"""Exact inference in a mixture, compiled."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import ImpossibleEvidence, InputError
from ppl_nbe.mixture.answers import answer_from, answers_from
from ppl_nbe.mixture.evidence import soft_log_likelihoods
from ppl_nbe.mixture.kernels.conditionals import condition, conditional_marginal, fill_gaps
from ppl_nbe.mixture.kernels.posterior import fill_posteriors, log_terms, tabulate
from ppl_nbe.mixture.kernels.sparse import sparsify
from ppl_nbe.queries.answer import Answer
from ppl_nbe.queries.engine import Engine, require_possible
from ppl_nbe.queries.query import Evidence, Given, Query, joint_cells
from ppl_nbe.runtime.simd import aligned, aligned_zeros
from ppl_nbe.runtime.threads import blocks, parallel_map, single_threaded_blas
from ppl_nbe.tables.encoding import Rows, encode
from ppl_nbe.tables.schema import MISSING

if TYPE_CHECKING:
    from ppl_nbe.mixture.model import Mixture

_CALL_WORK = 2_000_000_000  # Multiplications in one call of a kernel: well under a second.
_TASK_WORK = 4_000_000  # Terms that make it worth waking another thread.
_BLOCK_CELLS = 65_536  # Posteriors held at once: half of a typical L2 cache.
_BATCH_ROWS = 65_536  # Rows held in sparse form at once.


class ExactMixture(Engine):
    """Exact answers from a mixture, in time linear in its components and the variables named.

    A variable that is neither asked for nor observed sums to one, and so costs nothing.
    """

    def __init__(self, mixture: "Mixture"):
        self.mixture = mixture = mixture_of(mixture)
        self.schema = mixture.schema
        self._logs = log_terms(mixture.components, np.float64)
        self._probabilities = aligned(mixture.probabilities)
        self._shortcuts = {
            variable.name: ((variable,), first, len(variable.states))
            for variable, first in zip(
                self.schema.categorical, self.schema.bounds.tolist(), strict=False
            )
        }
        self._possible = np.isfinite(self._logs[:-1]).all(axis=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mixture,)  # Pickle would lose the arrays' alignment.

    def query(self, variables: Any, given: Given = None, *, at: Any = None) -> Any:
        """An `Answer`, or a `Density` for a continuous variable. See `Engine.query`."""
        # The commonest query, one categorical variable given exact states of others, is about a
        # microsecond of arithmetic. It goes straight to the kernel.
        try:
            (name,) = variables if type(variables) is list else (variables,)
            asked, first, size = self._shortcuts[name]
            given = {} if given is None else given
            if at is not None or type(given) is not dict or name in given:
                raise KeyError
            slots = self.schema.slots
            observed = np.array([slots[other][state] for other, state in given.items()], np.int64)
        except (KeyError, TypeError, ValueError):
            return super().query(variables, given, at=at)
        table = np.empty(size)
        if (
            conditional_marginal(self._logs, self._probabilities, observed, first, table)
            == -math.inf
        ):
            raise ImpossibleEvidence
        return Answer(asked, table, True, True)

    def answer(self, query: Query) -> Any:
        return self._answer_from(self.condition(query.evidence)[0], query)

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Any]:
        posterior, _ = self.condition(evidence)
        return [self._answer_from(posterior, Query((target,), evidence)) for target in targets]

    def condition(self, evidence: Evidence) -> tuple[np.ndarray, float]:
        """P(component | evidence) as one aligned row, and log P(evidence)."""
        logs, slots = self._logs, evidence.slots
        if not evidence.is_plain:
            logs = logs[np.append(slots, -1)]
            slots = np.arange(len(slots))
            logs[-1, : self.mixture.n_components] += self._log_likelihoods(evidence)
        posterior, log_evidence = condition(logs, slots)
        if log_evidence == -math.inf:
            raise ImpossibleEvidence
        return posterior, log_evidence

    def answer_rows(self, targets: tuple[int, ...], rows: Rows) -> np.ndarray:
        if repeated := _few_patterns(rows):
            patterns, positions = repeated
            return self.answer_rows(targets, patterns).take(positions, axis=0)
        cells = joint_cells(self.schema, targets)
        tables = np.empty((len(rows), cells or 2))

        def use(block: slice, posteriors: np.ndarray) -> None:
            weights = posteriors[:, : self.mixture.n_components]
            tables[block] = answers_from(self.mixture, weights, targets)

        with single_threaded_blas():
            tables[self.scan(rows, use, cells) == -np.inf] = np.nan
        return tables

    def fill(self, rows: Rows) -> np.ndarray:
        """Fill the rows' gaps in place, each by its mode or mean. Return each row's log P."""
        means, bounds = aligned(self.mixture.means), self.schema.bounds
        probabilities = self._probabilities
        if empty := [slots[MISSING] for slots in self.schema.slots.values() if MISSING in slots]:
            probabilities = aligned(self.mixture.probabilities)
            probabilities[empty] = 0  # That a cell is missing is no guess at what it held.

        def gaps(block: slice, posteriors: np.ndarray) -> None:
            codes, values = rows.codes, rows.values
            fill_gaps(posteriors, block.start, probabilities, bounds, means, codes, values)

        return self.scan(rows, gaps)

    def summarize(
        self, frame: pd.DataFrame, out: np.ndarray, summary: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Fill `out` with a summary of each row's P(component | row), and return it."""

        def keep(block: slice, posteriors: np.ndarray) -> None:
            out[block] = summary(posteriors[:, : self.mixture.n_components])

        rows = encode(self.schema, frame, unknown="missing")
        require_possible(frame.index, self.scan(rows, keep) > -np.inf)
        return out

    def scan(
        self, rows: Rows, use: Callable[[slice, np.ndarray], None] | None = None, cells: int = 0
    ) -> np.ndarray:
        """log P(row) for each row.

        Args:
            use: Called, from any thread, with each block of rows and its P(component | row).
            cells: The sums over components that `use` makes for a row.
        """
        log_likelihoods = np.empty(len(rows))
        for batch in blocks(len(rows), _BATCH_ROWS):
            self._scan_batch(rows, batch, use, cells, log_likelihoods)
        log_likelihoods[rows.impossible] = -np.inf
        return log_likelihoods

    def _scan_batch(
        self,
        rows: Rows,
        batch: slice,
        use: Callable[[slice, np.ndarray], None] | None,
        cells: int,
        log_likelihoods: np.ndarray,
    ) -> None:
        mixture, count = self.mixture, batch.stop - batch.start
        part = Rows(rows.codes[:, batch], rows.values[:, batch], rows.impossible[batch])
        sparse = sparsify(self.schema, part, self._possible)
        tables = tabulate(sparse, self._logs, mixture.means, mixture.variances, -np.inf)
        row_work = self._logs.shape[1] * (
            len(sparse.changes) // count + len(part.values) + cells + 8
        )
        block_rows = max(64, _BLOCK_CELLS // self._logs.shape[1])
        block_rows = max(1, min(block_rows, count, _CALL_WORK // row_work))
        task_rows = block_rows * -(-_TASK_WORK // (row_work * block_rows))
        positions = np.arange(count)

        def work(task: slice) -> None:
            scratch = aligned_zeros(block_rows, mixture.n_components, np.float64)
            for start in range(task.start, task.stop, block_rows):
                block = positions[start : start + block_rows]
                where = slice(batch.start + start, batch.start + start + len(block))
                fill_posteriors(tables, sparse, block, scratch, log_likelihoods[where])
                if use is not None:
                    use(where, scratch[: len(block)])

        parallel_map(work, blocks(count, task_rows))

    def _log_likelihoods(self, evidence: Evidence) -> np.ndarray:
        """log P(all the evidence but its slots | component)."""
        logs = soft_log_likelihoods(self.mixture, evidence)
        if evidence.values:
            ranks = self.schema.ranks[list(evidence.values)]
            gaps = np.array(list(evidence.values.values()))[:, None] - self.mixture.means[ranks]
            constants = self._logs[self.schema.offsets[-1] + ranks, : len(logs)]
            with np.errstate(over="ignore"):
                logs += (constants - gaps**2 / (2 * self.mixture.variances[ranks])).sum(axis=0)
        return logs

    def _answer_from(self, posterior: np.ndarray, query: Query) -> Any:
        weights = posterior[:, : self.mixture.n_components]
        return answer_from(self.mixture, weights, query)


def mixture_of(model: Any) -> "Mixture":
    """A mixture as it is, or the one that an estimator has learned."""
    mixture: Any = getattr(model, "mixture_", model)
    if not hasattr(mixture, "components"):
        raise InputError(
            f"expected a Mixture or a fitted estimator, not this {type(model).__name__}"
        )
    return mixture


def _few_patterns(rows: Rows) -> tuple[Rows, np.ndarray] | None:
    """The distinct rows and each row's place among them, if few patterns are possible."""
    if len(rows) < 1_000 or rows.impossible.any() or not np.isnan(rows.values).all():
        return None
    radices = rows.codes.max(axis=1).astype(int) + 2
    if np.log(radices).sum() > math.log(len(rows) / 2):
        return None
    keys = np.zeros(len(rows), np.int64)
    for column in np.flatnonzero(radices > 1):
        keys = keys * radices[column] + (rows.codes[column] + 1)
    example = np.full(radices.prod(), -1)
    example[keys] = np.arange(len(rows))
    return rows.take(example[example >= 0]), (np.cumsum(example >= 0) - 1).take(keys)
