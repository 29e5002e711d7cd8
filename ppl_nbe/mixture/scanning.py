"""P(component | row) for a long table, a block of rows at a time and on every thread."""

import numpy as np

from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.engine import Use
from ppl_nbe.mixture.kernels.posterior import fill_posteriors, tabulate
from ppl_nbe.mixture.kernels.sparse import sparsify
from ppl_nbe.runtime.simd import aligned_zeros
from ppl_nbe.runtime.threads import blocks, parallel_map
from ppl_nbe.tables.encoding import Rows

_CALL_WORK = 2_000_000_000  # Multiplications in one call of a kernel: well under a second.
_TASK_WORK = 4_000_000  # Terms that make it worth waking another thread.
_BLOCK_CELLS = 65_536  # Posteriors held at once: half of a typical L2 cache.
_BATCH_ROWS = 65_536  # Rows held in sparse form at once.


class Scanner:
    """A mixture's components, with their `log_terms` and the first slot of each table."""

    def __init__(self, components: Components, logs: np.ndarray, bounds: np.ndarray):
        self._components, self._logs, self._bounds = components, logs, bounds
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

    def _scan_batch(
        self, rows: Rows, batch: slice, use: Use | None, cells: int, log_likelihoods: np.ndarray
    ) -> None:
        count, width = batch.stop - batch.start, self._logs.shape[1]
        part = Rows(rows.codes[:, batch], rows.values[:, batch], rows.impossible[batch])
        sparse = sparsify(self._bounds, part, self._possible)
        tables = tabulate(sparse, self._logs, self._components.gaussians, -np.inf)
        row_work = width * (len(sparse.changes) // count + len(part.values) + cells + 8)
        block_rows = max(1, min(max(64, _BLOCK_CELLS // width), count, _CALL_WORK // row_work))
        task_rows = block_rows * -(-_TASK_WORK // (row_work * block_rows))
        positions = np.arange(count)

        def work(task: slice) -> None:
            scratch = aligned_zeros(block_rows, self._components.size, np.float64)
            for start in range(task.start, task.stop, block_rows):
                block = positions[start : start + block_rows]
                where = slice(batch.start + start, batch.start + start + len(block))
                fill_posteriors(tables, sparse, block, scratch, log_likelihoods[where])
                if use is not None:
                    use(where, scratch[: len(block)])

        parallel_map(work, blocks(count, task_rows))
