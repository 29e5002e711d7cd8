"""The step that every network engine starts from: a network and a query become a small graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ppl_nbe.arguments import require_flag
from ppl_nbe.errors import ImpossibleEvidence
from ppl_nbe.queries.engine import Engine
from ppl_nbe.queries.query import Evidence
from ppl_nbe_baselines.inference.feasibility import require_possible
from ppl_nbe_baselines.inference.graph import FactorGraph, extremes, flatten, incidence
from ppl_nbe_baselines.inference.relevance import RELEVANT, SEPARATED, Topology, sort_parts
from ppl_nbe_baselines.inference.restriction import restrict
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.networks.network import Network, as_network

_NO_VARIABLES, _NO_WEIGHTS = np.empty(0, np.int64), np.empty(0)

_prepared: WeakKeyDictionary[Any, tuple[FactorGraph, Topology]] = WeakKeyDictionary()


class Conditioned(NamedTuple):
    """What is left of a network for one query.

    Attributes:
        graph: A product over the free variables that remain, proportional to their posterior.
        targets: The targets' numbers in that graph.
        state: The evidence on the whole network: a state for each variable, or NONE.
        numbers: For each variable of the whole network, its number in the graph, or NONE.
    """

    graph: FactorGraph
    targets: np.ndarray
    state: np.ndarray
    numbers: np.ndarray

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
        self._graph, self._topology = _prepared[self.network]

    def condition(self, targets: Sequence[int], evidence: Evidence) -> Conditioned:
        """Fix the evidence and, with `prune`, drop what cannot affect the targets.

        Raises:
            ImpossibleEvidence: A part that was fixed or dropped rules the evidence out. Whether
                the graph that is left has any possible state is for the engine to find.
        """
        graph, topology = self._graph, self._topology
        wanted = asked = np.array(targets, np.int64)
        if not self.prune:
            free = np.ones(len(graph.sizes), bool)
            free[topology.owners[evidence.slots]] = False
            wanted = np.flatnonzero(free)
        weighted, log_weights = self._weights(evidence)
        relevance, separated = sort_parts(graph, topology, evidence.slots, weighted, wanted)
        arguments = graph, topology.order, relevance
        kept, numbers, possible = restrict(*arguments, RELEVANT, log_weights, self.table_cells)
        if possible and separated:
            dropped, _, possible = restrict(*arguments, SEPARATED, log_weights, self.table_cells)
            if possible:
                require_possible(dropped)
        if not possible:
            raise ImpossibleEvidence
        return Conditioned(kept, numbers[asked], relevance.state, numbers)

    def _weights(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """The variables with set or likelihood evidence, and a log weight for every slot."""
        if not evidence.likelihoods:
            return _NO_VARIABLES, _NO_WEIGHTS
        offsets = self.schema.offsets
        log_weights = np.zeros(offsets[-1])
        for variable, likelihood in evidence.likelihoods.items():
            if not likelihood.any():
                raise ImpossibleEvidence(
                    f"the evidence allows no state of {self.schema.names[variable]!r}"
                )
            with np.errstate(divide="ignore"):
                log_weights[offsets[variable] : offsets[variable + 1]] = np.log(likelihood)
        return np.array(list(evidence.likelihoods), np.int64), log_weights


def _prepare(network: Network | MarkovNetwork) -> tuple[FactorGraph, Topology]:
    graph, schema = flatten(network), network.schema
    order = network.order if isinstance(network, Network) else range(len(schema))
    firsts, factors, _ = incidence(len(schema), graph.bounds, graph.scopes)
    _, _, zeros = extremes(graph.starts, graph.values)
    codes = np.arange(len(schema.owners)) - schema.offsets[schema.owners]
    return graph, Topology(np.array(order, np.int64), firsts, factors, zeros, schema.owners, codes)
