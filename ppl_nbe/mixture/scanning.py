"""P(component | row) for a long table, a block of rows at a time and on every thread."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.engine import Use
from ppl_nbe.mixture.kernels.patterns import find_patterns, multiply_out, multiply_rows
from ppl_nbe.mixture.kernels.posterior import fill_posteriors, tabulate
from ppl_nbe.mixture.kernels.sparse import sparsify
from ppl_nbe.runtime.simd import aligned_zeros
from ppl_nbe.runtime.threads import blocks, parallel_map
from ppl_nbe.tables.encoding import Rows

_CALL_WORK = 2_000_000_000  # Multiplications in one call of a kernel: well under a second.
_TASK_WORK = 4_000_000  # Terms that make it worth waking another thread.
_BLOCK_CELLS = 65_536  # Posteriors held at once: half of a typical L2 cache.
_BATCH_ROWS = 65_536  # Rows that are laid out for a kernel at once.
_MOST_GROUPS = 24  # With more, a row's few differences from a typical row may be quicker to add.
_PATTERN_CELLS = 2**16  # In the table of one group.


class Method(NamedTuple):
    """A way to work through a batch of rows.

    Attributes:
        fill: Takes a block's first row. Writes its P(component | row) and its log P(row).
        terms: About how many a row has.
    """

    fill: Callable[[int, np.ndarray, np.ndarray], None]
    terms: int


class Scanner:
    """A mixture's components, with their aligned `log_terms` and tables, and the first slots."""

    def __init__(
        self, components: Components, logs: np.ndarray, tables: np.ndarray, bounds: np.ndarray
    ):
        self._components, self._logs, self._tables, self._bounds = components, logs, tables, bounds
        self._possible = np.isfinite(logs[:-1]).all(axis=1)

    def scan(self, rows: Rows, use: Use | None = None, cells: int = 0) -> np.ndarray:
        """log P(row) for each row.

        Args:
            use: Called with each block's aligned and padded P(component | row).
            cells: The sums over components that `use` makes for a row.
        """
        log_likelihoods = np.empty(len(rows))
        for batch in blocks(len(rows), _BATCH_ROWS):
            self._scan_batch(rows, batch, use, cells, log_likelihoods)
        log_likelihoods[rows.impossible] = -np.inf
        return log_likelihoods

    def method(self, rows: Rows) -> Method:
        """The quicker way that is open to these rows."""
        return self._by_products(rows) or self._by_logs(rows)

    def _scan_batch(
        self, rows: Rows, batch: slice, use: Use | None, cells: int, log_likelihoods: np.ndarray
    ) -> None:
        count, width = batch.stop - batch.start, self._logs.shape[1]
        codes = np.ascontiguousarray(rows.codes[:, batch])
        part = Rows(codes, rows.values[:, batch], rows.impossible[batch])
        fill, terms = self.method(part)
        row_work = width * (terms + cells + 8)
        block_rows = max(1, min(max(64, _BLOCK_CELLS // width), count, _CALL_WORK // row_work))
        task_rows = block_rows * -(-_TASK_WORK // (row_work * block_rows))

        def work(task: slice) -> None:
            scratch = aligned_zeros(block_rows, self._components.size, np.float64)
            for start in range(task.start, task.stop, block_rows):
                where = slice(batch.start + start, batch.start + min(start + block_rows, count))
                fill(start, scratch, log_likelihoods[where])
                if use is not None:
                    use(where, scratch[: where.stop - where.start])

        parallel_map(work, blocks(count, task_rows))

    def _by_logs(self, rows: Rows) -> Method:
        """For any rows."""
        sparse = sparsify(self._bounds, rows, self._possible)
        tables = tabulate(sparse, self._logs, self._components.gaussians, -np.inf)

        def fill(start: int, posteriors: np.ndarray, logs: np.ndarray) -> None:
            fill_posteriors(tables, sparse, np.arange(start, start + len(logs)), posteriors, logs)

        return Method(fill, len(sparse.changes) // len(rows) + len(rows.values))

    def _by_products(self, rows: Rows) -> Method | None:
        """For rows with no Gaussians and few patterns. A block that might underflow takes logs."""
        if not np.isnan(rows.values).all():
            return None
        weights, size = self._components.weights, self._components.size
        most = min(256, len(rows) // 16, _PATTERN_CELLS // size)
        patterns = find_patterns(rows.codes, most, _MOST_GROUPS)
        if not 0 < patterns.firsts[-1] <= min(len(rows), _MOST_GROUPS * _PATTERN_CELLS // size):
            return None
        table = aligned_zeros(patterns.firsts[-1], size, np.float64)
        multiply_out(patterns, self._bounds, self._tables, weights, table)
        by_logs = cache(lambda: self._by_logs(rows))

        def fill(start: int, posteriors: np.ndarray, logs: np.ndarray) -> None:
            if multiply_rows(table, size, patterns.keys, start, posteriors, logs):
                np.log(logs, out=logs)
            else:
                by_logs().fill(start, posteriors, logs)

        return Method(fill, len(patterns.keys))
