"""Loopy belief propagation."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ppl_nbe.arguments import require_between, require_positive, require_whole
from ppl_nbe.limits import MAX_EXPANDED_TREE_CELLS
from ppl_nbe.queries.query import Evidence
from ppl_nbe.queries.tasks import Estimate, Mode
from ppl_nbe.runtime.threads import blocks, parallel_map
from ppl_nbe.tables.encoding import Rows
from ppl_nbe_baselines.inference.beliefs import EXACT, BeliefEngine, Verdict
from ppl_nbe_baselines.inference.elimination.buckets import expanded_cells
from ppl_nbe_baselines.inference.feasibility import made_possible, require_possible
from ppl_nbe_baselines.inference.graph import FactorGraph, log_weights
from ppl_nbe_baselines.inference.messages import (
    Messages,
    bethe_log_partition,
    final_beliefs,
    likeliest,
    propagate,
    uniform_messages,
)
from ppl_nbe_baselines.inference.narrowing import as_tables
from ppl_nbe_baselines.inference.propagation_rows import propagate_rows

_UNDAMPED_PASSES = 50
_WORK_A_CALL = 20_000_000
_PASSES_A_DECODING = 10
_SETTLED = Verdict(False, None, "the messages settled, but with loops their error is unknown")


class LoopyBP(BeliefEngine):
    """Belief propagation. It is exact where the evidence leaves no loop, and else approximate.

    With loops the messages can settle on a wrong answer, so `converged` is then None at best.
    `log_partition` is the Bethe estimate, and `most_probable` passes max-product messages.

    A message is cut off at odds of 1e300, and an answer in which such a message is outvoted is
    marked not converged. From a tree too large to become a table, odds past 1e13 count as a zero.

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

    def answer_partition(self, evidence: Evidence) -> Estimate:
        graph, *_, log_constant = self.condition([], evidence, whole=True)
        require_possible(graph)
        messages, (exact, converged, note) = self._settle(graph, {})
        value = log_constant + bethe_log_partition(graph, messages)
        return Estimate.exactly(value) if exact else Estimate(value, False, converged, note=note)

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        self._require_all(targets, evidence)
        conditioned = self.condition(targets, evidence, whole=True)
        require_possible(conditioned.graph)
        settings = self.max_iterations, self.damping, self.tolerance
        state, proved = most_believed(conditioned.graph, MAX_EXPANDED_TREE_CELLS, *settings)
        doubt = "" if proved else "with loops, max-product can miss the best"
        return self._mode(targets, conditioned, made_possible(conditioned.graph, state), doubt)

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

    def _beliefs(self, graph: FactorGraph, fixed: dict[int, int]) -> tuple[np.ndarray, Verdict]:
        messages, verdict = self._settle(graph, fixed)
        return final_beliefs(messages), verdict

    def _settle(self, graph: FactorGraph, fixed: dict[int, int]) -> tuple[Messages, Verdict]:
        messages = uniform_messages(graph)
        for variable, code in fixed.items():
            own = messages.log_beliefs[messages.offsets[variable] : messages.offsets[variable + 1]]
            own[:], own[code] = -math.inf, 0.0
        *_, change = _rounds(graph, messages, self.max_iterations, self.damping, self.tolerance)
        if math.isnan(change):
            note = "messages conflict at odds of over 1e300, where they are cut off; use Exact"
        elif change > self.tolerance:
            note = f"after {self.max_iterations:,} passes a probability still moves by {change:.2g}"
        else:
            return messages, EXACT if messages.loop_free else _SETTLED
        return messages, Verdict(False, False, note)


def most_believed(
    graph: FactorGraph,
    most_cells: float = 1e5,
    passes: int = 30,
    damping: float | None = 0.3,
    tolerance: float = 1e-4,
) -> tuple[np.ndarray, bool]:
    """The best state that max-product's beliefs point to as it runs, and whether it is proved.

    The state may have probability zero. Trees that would take more than `most_cells` as tables
    cannot pass max-product messages, so sum-product ones are then used.
    """
    maximise = (
        not len(graph.nodes) or expanded_cells(graph, np.arange(len(graph.sizes))) <= most_cells
    )
    graph = as_tables(graph) if maximise else graph
    messages = uniform_messages(graph)
    # Between equally good states, all variables must choose the same one.
    messages.log_beliefs[:] = 1e-9 * np.random.default_rng(0).random(len(messages.log_beliefs))
    rounds = _rounds(graph, messages, passes, damping, tolerance, maximise)
    changes, states = zip(*[(change, likeliest(messages)) for change in rounds], strict=True)
    best = states[::-1][log_weights(graph, np.array(states[::-1])).argmax()]
    return best, maximise and messages.loop_free and not math.isnan(changes[-1])


def _rounds(
    graph: FactorGraph,
    messages: Messages,
    passes: int,
    damping: float | None,
    tolerance: float,
    maximise: bool = False,
) -> Iterator[float]:
    """Propagate a few passes at a time, and yield how far the last of them moved a belief."""
    each = 1 + _WORK_A_CALL // (len(graph.values) + 10 * len(messages.log_messages) + 1)
    each, done, change = min(each, _PASSES_A_DECODING) if maximise else each, 0, math.inf
    while done < passes and change > tolerance:
        last, kept = min(done + each, passes), damping
        if kept is None and done < _UNDAMPED_PASSES:
            last, kept = min(last, _UNDAMPED_PASSES), 0.0
        elif kept is None:
            kept = 0.5
        done, change = last, propagate(graph, messages, done, last, kept, tolerance, maximise)
        yield change
