"""A Bayesian network over categorical variables."""

from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.encoding import Unknown, decode, encode
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema
from ppl_nbe.tables.splits import Seed
from ppl_nbe_baselines.networks.conditionals import Conditional, Table
from ppl_nbe_baselines.networks.markov import MarkovNetwork


@dataclass(frozen=True, eq=False)
class Network:
    """P(x) = Π P(x_i | parents of i), with a conditional for each variable of the schema."""

    schema: Schema
    conditionals: tuple[Conditional, ...]

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The variables' positions, parents before children."""
        parents = {child: c.parents for child, c in enumerate(self.conditionals)}
        try:
            return tuple(TopologicalSorter(parents).static_order())
        except CycleError as error:
            cycle = " -> ".join(str(self.schema.names[position]) for position in error.args[1])
            raise InputError(f"the network has a cycle: {cycle}") from None

    @property
    def edges(self) -> list[tuple[Label, Label]]:
        """Each (parent, child), by name."""
        names = self.schema.names
        families = zip(names, self.conditionals, strict=True)
        return [(names[parent], child) for child, c in families for parent in c.parents]

    def score_samples(self, table: Any, unknown: Unknown = "impossible") -> np.ndarray:
        """log P(row) for each row of a table."""
        rows = encode(self.schema, table, unknown=unknown)
        possible = ~rows.impossible
        codes = np.ascontiguousarray(rows.codes[:, possible])
        if (codes < 0).any():
            raise InputError("the table has empty cells in columns that had none in training")
        scores = np.full(len(rows), -np.inf)
        scores[possible] = self.log_likelihoods(codes)
        return scores

    @classmethod
    def from_pgmpy(cls, model: Any) -> "Network":
        """The network of a pgmpy `DiscreteBayesianNetwork`."""
        cpds = [model.get_cpds(node) for node in model.nodes]
        schema = Schema.from_states({cpd.variable: cpd.state_names[cpd.variable] for cpd in cpds})
        tables = []
        for cpd in cpds:
            values = np.moveaxis(np.asarray(cpd.values, np.float64), 0, -1)
            values = np.ascontiguousarray(values / values.sum(-1, keepdims=True))
            tables.append(Table(tuple(map(schema.position, cpd.variables[1:])), values))
        return cls(schema, tuple(tables))

    def sample(self, n: int, seed: Seed = None) -> pd.DataFrame:
        """Draw `n` rows, each variable given its parents."""
        rng = np.random.default_rng(seed)
        codes = np.zeros((len(self.schema), n), np.int16)
        for variable in self.order:
            conditional = self.conditionals[variable]
            bounds = conditional.distributions.cumsum(axis=1)
            rows = conditional.locate(codes)
            draws = rng.random(n) * bounds[rows, -1]
            for state_bounds in bounds.T[:-1]:
                codes[variable] += state_bounds[rows] <= draws
        return decode(self.schema, codes)

    def log_likelihoods(self, codes: np.ndarray) -> np.ndarray:
        """log P(row) for each column of `codes`, a (variables, rows) array with no gaps."""
        total = np.zeros(codes.shape[1])
        with np.errstate(divide="ignore"):
            for states, conditional in zip(codes, self.conditionals, strict=True):
                total += np.log(conditional.distributions)[conditional.locate(codes), states]
        return total


def as_network(model: Any) -> Network | MarkovNetwork:
    """A network of ours as it is, and a pgmpy network converted."""
    if isinstance(model, Network | MarkovNetwork):
        return model
    if hasattr(model, "get_cpds"):
        return Network.from_pgmpy(model)
    raise InputError(f"expected a Network or a pgmpy network, not a {type(model).__name__}")
