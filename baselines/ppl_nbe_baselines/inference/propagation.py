"""Loopy belief propagation."""

import math
from typing import Any, Self

import numpy as np

from ppl_nbe.arguments import require_between, require_positive, require_whole
from ppl_nbe.errors import Declined
from ppl_nbe.limits import MAX_BP_RUNS
from ppl_nbe.queries.answer import Answer, asked_variables
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.runtime.threads import blocks, parallel_map
from ppl_nbe.tables.encoding import Rows
from ppl_nbe_baselines.inference.conditioning import NetworkEngine
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import FactorGraph
from ppl_nbe_baselines.inference.messages import final_beliefs, propagate, uniform_messages
from ppl_nbe_baselines.inference.propagation_rows import propagate_rows

_UNDAMPED_PASSES = 50
_WORK_A_CALL = 20_000_000


class LoopyBP(NetworkEngine):
    """Sum-product belief propagation. It is right on a polytree, and approximate elsewhere.

    `converged` says only that the messages settled: with loops they can settle on a wrong answer.
    A joint is answered by the chain rule, with one run for each configuration of the earlier
    variables; with `at=`, that is one run a variable.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        damping: The share of the old message kept at each update. By default none is for 50
            passes, and then half.
        tolerance: Stop when a pass moves no probability by more than this.
        max_iterations: The most passes over the factors.
        prune: Drop what cannot affect the answer.
    """

    table_cells = 32

    def __init__(
        self,
        network: Any,
        *,
        damping: float | None = None,
        tolerance: float = 1e-6,
        max_iterations: int = 1000,
        prune: bool = True,
    ):
        self.damping = None if damping is None else require_between("damping", damping, 0, 1)
        self.tolerance = require_positive("tolerance", tolerance)
        self.max_iterations = require_whole("max_iterations", max_iterations, 1)
        super().__init__(network, prune)

    @classmethod
    def paper(cls, network: Any) -> Self:
        """The paper's setting: stop when no probability moves by 1%, and drop nothing."""
        return cls(network, tolerance=0.01, prune=False)

    def answer(self, query: Query) -> Answer:
        variables = asked_variables(self.schema, query)
        shape = [len(variable.states) for variable in variables]
        if (runs := math.prod(shape[:-1])) > MAX_BP_RUNS:
            raise Declined(
                f"belief propagation needs {runs:,} runs for this joint and the limit is "
                f"{MAX_BP_RUNS:,}; ask for fewer variables, or for one configuration with at="
            )
        graph, numbers, *_ = self.condition(query.targets, query.evidence)
        require_possible(graph)
        targets, changes = numbers.tolist(), []

        def chain_rule(fixed: list[int]) -> np.ndarray:
            """The joint of the targets that come after the fixed ones, given those."""
            depth = len(fixed) // 2
            target = targets[depth]
            beliefs, offsets, change = self._run(graph, fixed)
            changes.append(change)
            first = 0 if query.at is None else query.at[depth]
            belief = beliefs[offsets[target] + first :][: shape[depth]]
            if depth == len(targets) - 1:
                return belief
            table = np.zeros(shape[depth:])
            for index in np.flatnonzero(belief > 1e-200).tolist():
                table[index] = belief[index] * chain_rule([*fixed, target, first + index])
            return table

        return self._answer(variables, chain_rule([]), changes)

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        graph, numbers, *_ = self.condition(targets, evidence)
        require_possible(graph)
        beliefs, offsets, change = self._run(graph, [])
        spans = zip(offsets[numbers].tolist(), offsets[numbers + 1].tolist(), strict=True)
        return [
            self._answer((variable,), beliefs[first:last], [change])
            for variable, (first, last) in zip(
                self.schema.categorical_at(targets), spans, strict=True
            )
        ]

    def answer_rows(self, targets: tuple[int, ...], rows: Rows) -> np.ndarray:
        if len(targets) > 1 or not self.prune:
            return super().answer_rows(targets, rows)
        (target,) = targets
        codes = np.ascontiguousarray(rows.codes.T)
        beliefs = np.full((len(rows), self.schema.sizes[target]), np.nan)
        passes = min(self.max_iterations, _UNDAMPED_PASSES)
        settings = target, self.table_cells, passes, self.damping or 0.0, self.tolerance

        def run(block: slice) -> None:
            propagate_rows(self._graph, self._topology, codes[block], *settings, beliefs[block])

        work_a_row = passes * (len(self._graph.values) + 20 * len(self._graph.scopes))
        parallel_map(run, blocks(len(rows), min(128, 1 + 5 * _WORK_A_CALL // work_a_row)))
        hard = np.flatnonzero(np.isnan(beliefs[:, 0]))
        beliefs[hard] = super().answer_rows(targets, rows.take(hard))
        return beliefs

    def _run(self, graph: FactorGraph, fixed: list[int]) -> tuple[np.ndarray, np.ndarray, float]:
        """Every slot's belief, each variable's first slot, and how far the last pass moved."""
        messages = uniform_messages(graph, np.array(fixed, np.int64))
        passes = 1 + _WORK_A_CALL // (len(graph.values) + 10 * len(messages.log_messages) + 1)
        done, change = 0, math.inf
        while done < self.max_iterations and change > self.tolerance:
            last, damping = min(done + passes, self.max_iterations), self.damping
            if damping is None:
                early = done < _UNDAMPED_PASSES
                last, damping = (min(last, _UNDAMPED_PASSES), 0.0) if early else (last, 0.5)
            done, change = last, propagate(graph, messages, done, last, damping, self.tolerance)
        return final_beliefs(messages), messages.offsets, change

    def _answer(self, variables: Any, table: np.ndarray, changes: list[float]) -> Answer:
        """The answer that some runs gave, judged by how far each moved in its last pass."""
        if math.isnan(sum(changes)):
            note = "messages conflict at odds of over 1e300, where they are cut off; use Exact"
        elif (change := max(changes)) > self.tolerance:
            note = f"after {self.max_iterations:,} passes a probability still moves by {change:.2g}"
        else:
            return Answer(variables, table, False, True)
        return Answer(variables, table, False, False, note=note)
