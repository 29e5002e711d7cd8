"""The E step under a graph. A complete row still adds one table row for each variable."""

from dataclasses import replace

import numpy as np

from ppl_nbe.learning import em
from ppl_nbe.learning.training_set import TrainingSet
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.kernels.sparse import sparsify
from ppl_nbe.mixture.linked.graph import Graph
from ppl_nbe.mixture.linked.layout import pack, scratch_for
from ppl_nbe.mixture.linked.model import Member
from ppl_nbe.mixture.linked.tasks import add_expected_counts
from ppl_nbe.runtime.threads import blocks

_GAPPY_ROWS = 256  # In one call of a kernel.


class Families:
    """Training rows as a graph's tables see them.

    Complete rows are recoded, so that the naive Bayes kernel takes each variable with its parents
    for one column. Rows with gaps go through exact inference.
    """

    def __init__(self, data: TrainingSet, graph: Graph):
        present, weights = data.tally
        rows = data.distinct.take(present)
        self.graph, self.total_weight = graph, data.total_weight
        self._is_gappy = gappy = rows.codes.min(axis=0) < 0
        self._gappy, self._gappy_weights = rows.codes[:, gappy].T.copy(), weights[gappy]
        whole = rows.take(np.flatnonzero(~gappy))
        whole = replace(whole, codes=graph.family_codes(whole.codes))
        self._complete = replace(
            data,
            bounds=graph.offsets,
            distinct=whole,
            sparse=sparsify(graph.offsets, whole),
            members=np.arange(len(whole)),
            weights=weights[~gappy],
        )

    def expect(self, model: Member) -> tuple[np.ndarray, np.ndarray, float]:
        """Each component's rows, the (table rows, components) counts, and the rows' score."""
        if len(self._complete.members):
            (totals, counts, _), mean = em.expect(self._complete, Components.of_tables(*model[1:]))
            score = mean * self._complete.total_weight
        else:
            totals, counts, score = 0 * model.weights, 0 * model.probabilities, 0.0
        if len(self._gappy):
            more, logs = self._through_gaps(model)
            totals, counts = totals + more[-1], counts + more[:-1]
            score += logs @ self._gappy_weights
        return totals, counts, score / self.total_weight

    def log_likelihoods(self, model: Member) -> np.ndarray:
        """log P(row) for each distinct row of the data's tally."""
        logs = np.empty(len(self._is_gappy))
        if len(self._complete.members):
            components = Components.of_tables(*model[1:])
            logs[~self._is_gappy] = em.log_likelihoods(self._complete, components)
        if len(self._gappy):
            logs[self._is_gappy] = self._through_gaps(model)[1]
        return logs

    def _through_gaps(self, model: Member) -> tuple[np.ndarray, np.ndarray]:
        packed = pack([model])
        scratch, counts = scratch_for(packed), np.zeros_like(packed.logs)
        counts = counts.reshape(len(model.probabilities) + 1, -1)
        logs = [
            add_expected_counts(packed, scratch, self._gappy[b], self._gappy_weights[b], counts)
            for b in blocks(len(self._gappy), _GAPPY_ROWS)
        ]
        return counts[:, : len(model.weights)], np.concatenate(logs)
