"""What the engines share that give each variable a belief, and a joint by the chain rule."""

import math
from abc import abstractmethod
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_BP_RUNS
from ppl_nbe.queries.answer import Answer, asked_variables, trust
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe_baselines.inference.conditioning import NetworkEngine
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import FactorGraph, first_slots, with_unaries


class Verdict(NamedTuple):
    """As in `Answer`."""

    exact: bool
    converged: bool | None
    note: str


EXACT = Verdict(True, True, "")


class BeliefEngine(NetworkEngine):
    """An engine whose one run approximates every marginal of a graph.

    A joint takes one run for each configuration of the earlier variables; with `at=`, that is one
    run a variable.
    """

    most_runs = MAX_BP_RUNS

    @abstractmethod
    def _beliefs(self, graph: FactorGraph) -> tuple[np.ndarray, Verdict]:
        """(slots,) each variable's belief, and how far to trust them."""

    def answer(self, query: Query) -> Answer:
        variables = asked_variables(self.schema, query)
        shape = [len(variable.states) for variable in variables]
        if (runs := math.prod(shape[:-1])) > self.most_runs:
            raise Declined(
                f"{type(self).__name__} needs {runs:,} runs for this joint and the limit is "
                f"{self.most_runs:,}; ask for fewer variables, or for one configuration with at="
            )
        whole, targets, *_ = self.condition(query.targets, query.evidence)
        require_possible(whole)
        offsets, verdicts = first_slots(whole.sizes), []

        def chain_rule(graph: FactorGraph, depth: int) -> np.ndarray:
            """The joint of the targets from `depth` on, in a graph that holds the earlier ones."""
            beliefs, verdict = self._beliefs(graph)
            verdicts.append(verdict)
            target, first = targets[depth], 0 if query.at is None else query.at[depth]
            belief = beliefs[offsets[target] + first :][: shape[depth]]
            if depth == len(targets) - 1:
                return belief
            table = np.zeros(shape[depth:])
            for index in np.flatnonzero(belief > 1e-200).tolist():
                only = np.arange(whole.sizes[target]) == first + index
                with suppress(ImpossibleEvidence):
                    rest = chain_rule(with_unaries(graph, target[None], only), depth + 1)
                    table[index] = belief[index] * rest
            return table if query.at is not None else table / (table.sum() or 1)

        table = chain_rule(whole, 0)
        exact, converged, note = min(verdicts, key=lambda each: trust(*each[:2]))
        return Answer(variables, table, exact, converged, None, note)

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        graph, numbers, *_ = self.condition(targets, evidence)
        require_possible(graph)
        beliefs, (exact, converged, note) = self._beliefs(graph)
        return self._marginals(targets, graph, numbers, beliefs, exact, converged, note)
