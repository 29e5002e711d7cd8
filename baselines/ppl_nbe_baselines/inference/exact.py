"""Exact inference by variable elimination."""

import math
from typing import Any

import numpy as np

from ppl_nbe.arguments import require_positive
from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_EXACT_BYTES, MAX_EXPANDED_TREE_CELLS
from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe_baselines.inference.conditioning import NetworkEngine
from ppl_nbe_baselines.inference.elimination.buckets import expanded_cells
from ppl_nbe_baselines.inference.elimination.ordering import KEEP, MUST_GO, Order, best_order
from ppl_nbe_baselines.inference.elimination.passes import (
    Elimination,
    all_marginals,
    eliminate,
    log_probability,
)
from ppl_nbe_baselines.inference.graph import NONE, FactorGraph, first_slots

_CELL_BYTES = 8
_WORK_A_CELL = 16
"""Products are never stored, so they may have this many times the cells that the budget holds."""

_REMEMBERED_EDGES = 500_000
"""Elimination orders are remembered until their graphs may have this many edges in all."""


class Exact(NetworkEngine):
    """Exact answers, by variable elimination on what is left of the network for each query.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        max_bytes: The memory that one query's tables may take. A query that needs more raises
            `Declined` before any of it is allocated.
    """

    def __init__(self, network: Any, *, max_bytes: float = MAX_EXACT_BYTES):
        self.max_bytes = require_positive("max_bytes", max_bytes)
        super().__init__(network)
        self._orders: dict[tuple[bytes, ...], Order] = {}

    def answer(self, query: Query) -> Answer:
        graph, targets, *_ = self.condition(query.targets, query.evidence)
        variables = asked_variables(self.schema, query)
        if query.at is None:
            table = _joint(_possible(eliminate(graph, self._order(graph, targets))))
        else:
            order, fixed = self._order(graph, targets[:0]), np.full(len(graph.sizes), NONE)
            fixed[targets] = query.at
            log_share = log_probability(_possible(eliminate(graph, order)), fixed)
            table = np.array(math.exp(min(log_share, 0.0)))
        return Answer(variables, table.reshape([len(v.states) for v in variables]), True, True)

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        graph, numbers, *_ = self.condition(targets, evidence)
        try:
            order = self._order(graph, numbers[:0], copies=2)
        except Declined:
            # Each target alone has more barren variables, and may fit where all together do not.
            return super().answer_each(targets, evidence)
        posteriors = all_marginals(_possible(eliminate(graph, order)))
        offsets = first_slots(graph.sizes).tolist()
        return [
            Answer((variable,), posteriors[offsets[number] : offsets[number + 1]], True, True)
            for variable, number in zip(
                self.schema.categorical_at(targets), numbers.tolist(), strict=True
            )
        ]

    def _order(self, graph: FactorGraph, kept: np.ndarray, copies: int = 1) -> Order:
        """An order that leaves the joint of `kept`, with `copies` of its messages in the budget."""
        budget = self.max_bytes / _CELL_BYTES
        tree_cells = expanded_cells(graph, np.arange(len(graph.sizes))) if len(graph.nodes) else 0
        if tree_cells > MAX_EXPANDED_TREE_CELLS:
            raise Declined(
                f"exact inference would expand this query's trees to {tree_cells:.3g} cells, "
                f"and the limit is {MAX_EXPANDED_TREE_CELLS:,}; use Gibbs or LoopyBP"
            )
        structure = tuple([a.tobytes() for a in (graph.sizes, graph.bounds, graph.scopes, kept)])
        if (order := self._orders.get(structure)) is None:
            order = _plan(graph, kept, budget * _WORK_A_CELL)
            if len(self._orders) * (len(self._graph.scopes) + 200) > _REMEMBERED_EDGES:
                self._orders.clear()
            self._orders[structure] = order
        if not order.complete or tree_cells + copies * order.cells > budget:
            raise Declined(
                f"exact inference on the {len(graph.sizes):,} variables that bear on this query "
                f"needs more than its memory budget of {self.max_bytes:,.0f} bytes; "
                "raise max_bytes, or use Gibbs or LoopyBP"
            )
        return order


def _plan(graph: FactorGraph, kept: np.ndarray, work_limit: float) -> Order:
    """Sum out all but the kept variables; then, in a last step, multiply what is left."""
    roles = np.full(len(graph.sizes), MUST_GO)
    roles[kept] = KEEP
    order = best_order(graph.sizes, graph.bounds, graph.scopes, roles, work_limit)
    if not len(kept):
        return order
    return Order(
        np.concatenate([order.variables, [NONE]]),
        np.concatenate([order.bounds, [len(order.separators) + len(kept)]]),
        np.concatenate([order.separators, kept]),
        order.work,
        order.cells + math.prod(graph.sizes[kept].tolist()),
        order.complete,
    )


def _possible(elimination: Elimination) -> Elimination:
    if -math.inf in elimination.scales.tolist():
        raise ImpossibleEvidence
    return elimination


def _joint(elimination: Elimination) -> np.ndarray:
    """The last message, normalised."""
    table = elimination.graph.values[elimination.graph.starts[-2] :]
    if elimination.in_logs:
        table = np.exp(table)
    return table / table.sum()
