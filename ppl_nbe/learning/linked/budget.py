"""How large a run may be, and how many there may be, within the model's size and the effort."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.limits import MAX_PARAMETERS

FEWEST_RUNS, _MOST_RUNS = 4, 32
MOST_ROWS = 100_000
_PARAMETERS = 4e6, 24e6  # The model may have eight for each cell of 10,000 rows, within these.
_ALL_RUNS_WORK = 4e10  # At an effort of 1, in the units of `Budget.work`.


class Budget(NamedTuple):
    """What the runs on some rows may spend.

    Attributes:
        table_rows: Those of all one component's tables.
        share: The weight that the runs will have in the model.
    """

    data: TrainingSet
    effort: float
    components: int
    table_rows: float
    share: float

    @property
    def parameters(self) -> float:
        wanted = np.clip(8 * min(len(self.data), 10_000) * len(self.data.schema), *_PARAMETERS)
        return min(wanted * max(self.effort, 1), MAX_PARAMETERS)

    @property
    def largest_size(self) -> int:
        """The most components a run that leave room for `FEWEST_RUNS`."""
        affordable = self.effort * _ALL_RUNS_WORK / self.work(1)
        room = min(self.components, self.parameters / self.table_rows, affordable)
        return max(1, int(room / FEWEST_RUNS))

    def runs(self, size: int) -> int:
        wanted = self.effort * np.clip(len(self.data) / 100, 2 * FEWEST_RUNS, _MOST_RUNS)
        affordable = self.effort * _ALL_RUNS_WORK / self.work(size)
        room = min(self.components, self.parameters / self.table_rows) / size
        return max(1, int(min(wanted, affordable, room)))

    def work(self, size: int) -> float:
        """A run's cost in about nanoseconds. It is counted, not timed: a seed gives one model."""
        rows = min(len(self.data.tally[0]), self.rows)
        return size * (rows * self._row_work + 600 * self.table_rows)

    @property
    def rows(self) -> int:
        """The most distinct rows in one run: fewer where gaps make each of them dear."""
        affordable = self.effort * _ALL_RUNS_WORK / FEWEST_RUNS**2 / self._row_work
        return int(np.clip(affordable, MOST_ROWS // 5, MOST_ROWS))

    @property
    def _row_work(self) -> float:
        data, columns = self.data, len(self.data.schema)
        changes = min(3 * len(data.sparse.changes) / len(data.distinct), columns)
        gaps = (data.distinct.codes[:, :: 1 + len(data.distinct) // 1_000] < 0).mean()
        return 6 * (changes + 15) + 100 * gaps * min(self.table_rows, 300 * columns)
