"""Exact inference by variable elimination."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ppl_nbe.arguments import require_positive
from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.limits import MAX_EXACT_BYTES
from ppl_nbe.queries.answer import Answer, exact_answer
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.queries.tasks import Estimate, Mode, named_states
from ppl_nbe_baselines.inference.conditioning import NetworkEngine
from ppl_nbe_baselines.inference.elimination.decoding import best_state
from ppl_nbe_baselines.inference.elimination.passes import empty_beliefs, pass_back, send_messages
from ppl_nbe_baselines.inference.enumeration import MOST_FREE, enumerate_joint
from ppl_nbe_baselines.inference.graph import NONE, first_slots
from ppl_nbe_baselines.inference.planning import Goal, Plan, Planner, Run
from ppl_nbe_baselines.networks.network import Network

_QUICK_SHARE = 0.05
"""Marginals that take more than this share of the time limit are first tried one at a time."""


class Exact(NetworkEngine):
    """Exact answers, by variable elimination on what is left of the network for each query.

    A hard query gets a search for a good order. If its tables do not fit in memory, some variables
    are held at each of their configurations in turn, which takes more time.

    Args:
        network: A `Network`, a `MarkovNetwork` or a pgmpy network.
        max_bytes: The memory that one query's tables may take.
        time_limit: A query that is predicted to take more seconds than this raises `Declined`
            before it starts. The prediction is from the tables' sizes, and reads no clock.
    """

    patience = math.inf
    """Seconds on the clock: a query is abandoned once its runs show that it would take longer."""

    def __init__(self, network: Any, *, max_bytes: float = MAX_EXACT_BYTES, time_limit: float = 20):
        self.max_bytes = require_positive("max_bytes", max_bytes)
        self.time_limit = require_positive("time_limit", time_limit)
        super().__init__(network)
        self._planner = Planner(self.max_bytes)

    def answer(self, query: Query) -> Answer:
        targets, evidence, at = query
        if len(self._graph.sizes) - len(evidence.slots) <= MOST_FREE and not evidence.likelihoods:
            table = enumerate_joint(*self._fields, evidence.slots, np.array(targets, np.int64))
            if len(table):
                if at is not None:
                    table = table[[np.ravel_multi_index(at, self.schema.sizes[list(targets)])]]
                return exact_answer(self.schema, query, table)
        return self._answer(query, self._plan_for(query, self.time_limit))

    def answer_each(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        graph, numbers, *_ = self.condition(targets, evidence)
        plan = None
        if isinstance(self.network, Network):
            with suppress(Declined):
                plan = self._planner.plan(graph, Goal(passes=2), _QUICK_SHARE * self.time_limit)
            if plan is None:
                with suppress(Declined):
                    return self._one_at_a_time(targets, evidence)
        plan = plan or self._planner.plan(graph, Goal(passes=2), self.time_limit)
        total, beliefs = _WeightedMean(), None
        for run in self._runs(plan):
            if beliefs is None:
                firsts = first_slots(run.elimination.graph.sizes)
                beliefs = empty_beliefs(run.elimination, firsts[plan.order.variables])
            pass_back(run.elimination, beliefs)
            posteriors = np.zeros(graph.sizes.sum())
            posteriors[run.part.slots if run.part else ...] = beliefs.marginals
            total.add(run.log_total, posteriors)
        return self._marginals(targets, graph, numbers, total.mean())

    def answer_partition(self, evidence: Evidence) -> Estimate:
        conditioned = self.condition([], evidence, whole=True)
        plan = self._planner.plan(conditioned.graph, Goal(), self.time_limit)
        totals = [run.log_total for run in self._runs(plan)]
        return Estimate.exactly(conditioned.log_constant + np.logaddexp.reduce(totals))

    def answer_mode(self, targets: tuple[int, ...], evidence: Evidence) -> Mode:
        graph, numbers, _, _, log_constant = self.condition(targets, evidence, whole=True)
        plan, best = self._planner.plan(graph, Goal(maximised=numbers), self.time_limit), -math.inf
        for run in self._runs(plan):
            if run.log_total > best:
                best, state = run.log_total, best_state(run.elimination)
                state = run.part.widened(state) if run.part else state
        if best == -math.inf:
            raise ImpossibleEvidence
        states = named_states(self.schema, targets, state[numbers].tolist())
        return Mode(states, log_constant + best, True)

    def _plan_for(self, query: Query, seconds: float) -> Plan:
        conditioned = self.condition(query.targets, query.evidence)
        goal = Goal(conditioned.targets, query.at is None)
        return self._planner.plan(conditioned.graph, goal, seconds)

    def _answer(self, query: Query, plan: Plan) -> Answer:
        total = _WeightedMean()
        for run in self._runs(plan):
            graph, buckets, _, in_logs = run.elimination
            if query.at is None:
                table = graph.values[graph.starts[-2] :]
                table = np.exp(table) if in_logs else table
                mass = np.add.reduce(table)
                total.add(run.log_total + math.log(mass), table / mass)
            else:
                fixed = np.full(len(graph.sizes), NONE)
                fixed[plan.goal.spared] = query.at
                again = send_messages(graph, buckets, in_logs, fixed)
                log_share = again.log_total - run.elimination.log_total
                total.add(run.log_total, np.exp([min(log_share, 0.0)]))
        return exact_answer(self.schema, query, total.mean())

    def _one_at_a_time(self, targets: list[int], evidence: Evidence) -> list[Answer]:
        """A lone target leaves more barren, and may be easy where all together are not."""
        queries = [Query((target,), evidence) for target in targets]
        plans, left = [], self.time_limit
        for query in queries:
            plans.append(self._plan_for(query, left / 2))
            left -= plans[-1].seconds + plans[-1].planning_seconds
        return list(map(self._answer, queries, plans))

    def _runs(self, plan: Plan) -> Iterator[Run]:
        return self._watched_runs(plan) if len(plan.cutset) else plan.runs()

    def _watched_runs(self, plan: Plan) -> Iterator[Run]:
        count, began = plan.run_count, time.perf_counter()
        for done, run in enumerate(plan.runs()):
            spent = time.perf_counter() - began
            if not done:  # The first run may have had to compile.
                began += spent
            elif done > count / 16 and spent * count / done > self.patience:
                raise Declined(f"exact inference would take {spent * count / done:.3g} seconds")
            yield run


class _WeightedMean:
    """A mean of arrays whose weights come as logarithms."""

    def __init__(self) -> None:
        self._log_total = -math.inf

    def add(self, log_weight: float, array: np.ndarray) -> None:
        if self._log_total == -math.inf:
            self._log_total, self._mean = log_weight, array
            return
        log_total = np.logaddexp(self._log_total, log_weight)
        old, new = math.exp(self._log_total - log_total), math.exp(log_weight - log_total)
        self._log_total, self._mean = log_total, old * self._mean + new * array

    def mean(self) -> np.ndarray:
        if self._log_total == -math.inf:
            raise ImpossibleEvidence
        return self._mean
