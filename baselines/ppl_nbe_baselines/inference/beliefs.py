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
    def _beliefs(self, graph: FactorGraph, fixed: dict[int, int]) -> tuple[np.ndarray, Verdict]:
        """(slots,) the beliefs with some variables fixed at a state, and how far to trust them."""

    def answer(self, query: Query) -> Answer:
        if len(query.targets) == 1 and query.at is None:
            return self.answer_each([query.targets[0]], query.evidence)[0]
        variables = asked_variables(self.schema, query)
        shape = [len(variable.states) for variable in variables]
        if (runs := math.prod(shape[:-1])) > self.most_runs:
            raise Declined(
                f"{type(self).__name__} needs {runs:,} runs for this joint and the limit is "
                f"{self.most_runs:,}; ask for fewer variables, or for one configuration with at="
            )
        graph, numbers, *_ = self.condition(query.targets, query.evidence)
        require_possible(graph)
        targets, offsets, verdicts = numbers.tolist(), first_slots(graph.sizes), []

        def chain_rule(fixed: dict[int, int]) -> np.ndarray:
            """The joint of the targets that come after the fixed ones, given those."""
            depth, (beliefs, verdict) = len(fixed), self._beliefs(graph, fixed)
            verdicts.append(verdict)
            target, first = targets[depth], 0 if query.at is None else query.at[depth]
            belief = beliefs[offsets[target] + first :][: shape[depth]]
            if depth == len(targets) - 1:
                return belief
            table = np.zeros(shape[depth:])
            for index in np.flatnonzero(belief > 1e-200).tolist():
                with suppress(ImpossibleEvidence):
                    table[index] = belief[index] * chain_rule(fixed | {target: first + index})
            return table if query.at is not None else table / (table.sum() or 1)

        table = chain_rule({})
        exact, converged, note = min(verdicts, key=lambda each: trust(*each[:2]))
        return Answer(variables, table, exact, converged, None, note)

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        graph, numbers, *_ = self.condition(targets, evidence)
        require_possible(graph)
        beliefs, (exact, converged, note) = self._beliefs(graph, {})
        return self._marginals(targets, graph, numbers, beliefs, exact, converged, note)


def fixing(graph: FactorGraph, fixed: dict[int, int]) -> FactorGraph:
    """The graph with factors that allow some variables only one state."""
    allowed = [np.arange(graph.sizes[variable]) == code for variable, code in fixed.items()]
    return with_unaries(graph, np.array(list(fixed)), np.concatenate(allowed)) if fixed else graph
