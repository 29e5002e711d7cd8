"""The step that every network engine starts from: a network and a query become a small graph."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ppl_nbe.arguments import require_flag
from ppl_nbe.errors import Declined, ImpossibleEvidence
from ppl_nbe.queries.answer import Answer, trust
from ppl_nbe.queries.engine import Engine
from ppl_nbe.queries.query import Evidence, unobserved
from ppl_nbe.queries.tasks import Estimate, Mode, named_states
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import (
    NO_VALUES,
    NOTHING,
    FactorGraph,
    extremes,
    first_slots,
    flatten,
    incidence,
    log_scale,
    log_weights,
    logarithms,
)
from ppl_nbe_baselines.inference.relevance import RELEVANT, SEPARATED, Topology
from ppl_nbe_baselines.inference.restriction import conditioned_graph
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.networks.network import Network, as_network

_prepared: WeakKeyDictionary[Any, tuple[FactorGraph, Topology, float]] = WeakKeyDictionary()


class Conditioned(NamedTuple):
    """What is left of a network for one query.

    Attributes:
        graph: A product over the free variables that remain, proportional to their posterior.
        targets: The targets' numbers in that graph.
        state: The evidence on the whole network: a state for each variable, or NONE.
        numbers: For each variable of the whole network, its number in the graph, or NONE.
        log_constant: The log of what the graph's product leaves out. If the whole network was
            kept, that times the graph's sum is the partition function.
    """

    graph: FactorGraph
    targets: np.ndarray
    state: np.ndarray
    numbers: np.ndarray
    log_constant: float

    def position(self, number: int) -> int:
        """The position in the schema of one of the graph's variables."""
        return self.numbers.tolist().index(number)


class NetworkEngine(Engine):
    """An engine over a `Network`, a `MarkovNetwork` or a pgmpy network.

    Nothing that an answer depends on changes after construction, so threads may share an engine.
    """

    table_cells = 64
    """A tree that the evidence leaves with at most this many cells becomes a table."""

    def __init__(self, network: Any, prune: bool = True):
        self.network = as_network(network)
        self.schema = self.network.schema
        self.prune = require_flag("prune", prune)
        if self.network not in _prepared:
            _prepared[self.network] = _prepare(self.network)
        self._graph, self._topology, self._log_scale = _prepared[self.network]
        # numba takes in plain tuples twice as quickly as named ones, which a small query feels.
        self._fields = tuple(self._graph), tuple(self._topology)

    def answer_probability(self, evidence: Evidence) -> Estimate:
        if not isinstance(self.network, MarkovNetwork):
            return self.answer_partition(evidence)
        part = self.answer_partition(evidence)
        if part.value == -math.inf:
            return part
        if evidence.is_plain and not len(evidence.slots):
            return Estimate.exactly(0)
        return _ratio(part, self.answer_partition(Evidence(NOTHING)))

    def condition(
        self, targets: Sequence[int], evidence: Evidence, whole: bool = False
    ) -> Conditioned:
        """Fix the evidence and, with `prune`, drop what cannot affect the targets.

        With `whole`, drop only what sums to one, as the tasks PR and MAP need.

        Raises:
            ImpossibleEvidence: A part that was fixed or dropped rules the evidence out. Whether
                the graph that is left has any possible state is for the engine to find.
        """
        wanted = asked = np.array(targets, np.int64)
        if not self.prune or (whole and isinstance(self.network, MarkovNetwork)):
            free = np.ones(len(self.schema), bool)
            free[self.schema.owners[evidence.slots]] = False
            wanted = np.flatnonzero(free)
        known = evidence.slots, *self._weights(evidence)
        arguments = *self._fields, *known, wanted, whole, self.table_cells
        kept, numbers, state, log_constant, doubtful = conditioned_graph(*arguments, RELEVANT)
        if log_constant == -math.inf:
            raise ImpossibleEvidence
        if doubtful:
            require_possible(conditioned_graph(*arguments, SEPARATED)[0])
        return Conditioned(kept, numbers[asked], state, numbers, log_constant + self._log_scale)

    def _require_all(self, targets: Sequence[int], evidence: Evidence) -> None:
        """Decline marginal MAP, in an engine that cannot sum some variables out of a mode."""
        if len(targets) < len(unobserved(self.schema, evidence)):
            raise Declined(
                f"{type(self).__name__} finds the most probable assignment of all the free "
                "variables only; for some of them, use Exact, MiniBuckets or Auto"
            )

    def _marginals(
        self,
        targets: Sequence[int],
        graph: FactorGraph,
        numbers: np.ndarray,
        beliefs: np.ndarray,
        exact: bool = True,
        converged: bool | None = True,
        note: str = "",
    ) -> list[Answer]:
        """An answer for each target, from a probability for each of a graph's slots."""
        offsets = first_slots(graph.sizes).tolist()
        answers = []
        for variable, at in zip(self.schema.categorical_at(targets), numbers.tolist(), strict=True):
            table = beliefs[offsets[at] : offsets[at + 1]]
            answers.append(Answer((variable,), table, exact, converged, None, note))
        return answers

    def _mode(
        self, targets: Sequence[int], conditioned: Conditioned, state: np.ndarray, doubt: str
    ) -> Mode:
        """The mode at a state of every variable of a graph. It is proved if there is no `doubt`."""
        value = conditioned.log_constant + float(log_weights(conditioned.graph, state[None])[0])
        states = named_states(self.schema, targets, state[conditioned.targets].tolist())
        return Mode(states, value, not doubt, doubt)

    def _weights(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """The variables with set or likelihood evidence, and a log weight for every slot."""
        if not evidence.likelihoods:
            return NOTHING, NO_VALUES
        offsets = self.schema.offsets
        weights = np.zeros(offsets[-1])
        for variable, likelihood in evidence.likelihoods.items():
            if not likelihood.any():
                raise ImpossibleEvidence(
                    f"the evidence allows no state of {self.schema.names[variable]!r}"
                )
            weights[offsets[variable] : offsets[variable + 1]] = logarithms(likelihood)
        return np.array(list(evidence.likelihoods), np.int64), weights


def _prepare(network: Network | MarkovNetwork) -> tuple[FactorGraph, Topology, float]:
    graph, schema = flatten(network), network.schema
    order = network.order if isinstance(network, Network) else range(len(schema))
    firsts, factors, _ = incidence(len(schema), graph.bounds, graph.scopes)
    _, _, zeros = extremes(graph.starts, graph.values)
    codes = np.arange(len(schema.owners)) - schema.offsets[schema.owners]
    topology = Topology(np.array(order, np.int64), firsts, factors, zeros, schema.owners, codes)
    return graph, topology, log_scale(network)


def _ratio(part: Estimate, whole: Estimate) -> Estimate:
    """The log of the ratio of two independent estimates, which is as doubtful as the worse."""
    if part.exact and whole.exact:
        return Estimate.exactly(part.value - whole.value)
    worse = min(part, whole, key=lambda each: trust(each.exact, each.converged))
    errors = [each.stderr for each in (part, whole) if each.stderr is not None]
    lower = None if part.lower is None or whole.upper is None else part.lower - whole.upper
    upper = None if part.upper is None or whole.lower is None else part.upper - whole.lower
    stderr = math.hypot(*errors) if errors else None
    value = part.value - whole.value
    return Estimate(value, False, worse.converged, stderr, lower, upper, worse.note)
