"""A distribution given as a product of non-negative tables, with no direction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.checks import checked_factor, require_categorical
from ppl_nbe_baselines.networks.named_factors import parts_of_factors
from ppl_nbe_baselines.networks.pgmpy_models import factors_of_pgmpy, pgmpy_markov_model


class Factor(NamedTuple):
    """A float64 table with an axis for each position in `scope`."""

    scope: tuple[int, ...]
    values: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class MarkovNetwork:
    """P(x) ∝ Π factor(x). Engines that need no parent order accept it in place of a `Network`."""

    schema: Schema
    factors: tuple[Factor, ...]

    def __post_init__(self) -> None:
        require_categorical(self.schema)
        factors = []
        for number, (scope, values) in enumerate(self.factors):
            factors.append(Factor(*checked_factor(self.schema, scope, values, f"factor {number}")))
            if not factors[-1].values.any():
                raise InputError(f"factor {number} is zero everywhere, so no state is possible")
        object.__setattr__(self, "factors", tuple(factors))

    @classmethod
    def from_factors(
        cls, factors: Any, states: Mapping[Any, Iterable[Label]] | None = None
    ) -> "MarkovNetwork":
        """A network written by hand, by the names of its variables and states.

        Args:
            factors: A mapping from a name, or a tuple of names, to a table; or a list of such
                pairs. A table is `{states: weight}` for every configuration, or an array with an
                axis a name. In a list, a Series with named index levels is a factor by itself.
            states: Each variable's states, in the order of the arrays' axes. By default they are
                those that the tables name, or else 0, 1, ...

        Examples:
            >>> agree = {("y", "y"): 3, ("y", "n"): 1, ("n", "y"): 1, ("n", "n"): 3}
            >>> MarkovNetwork.from_factors({("ann", "bob"): agree, "ann": {"y": 2, "n": 1}})
            MarkovNetwork(variables: 2, factors: 2)
        """
        schema, tables = parts_of_factors(factors, states or {})
        return cls(schema, tuple(Factor(*table) for table in tables))

    @classmethod
    def from_pgmpy(cls, model: Any) -> "MarkovNetwork":
        """The network of a pgmpy `DiscreteMarkovNetwork`, `FactorGraph` or `JunctionTree`."""
        return cls.from_factors(*factors_of_pgmpy(model))

    def to_pgmpy(self) -> Any:
        """The same distribution as a pgmpy `DiscreteMarkovNetwork`."""
        return pgmpy_markov_model(self.schema, self.factors)

    def save(self, path: PathLike) -> None:
        """Write a model file (`.npz`) or a UAI file (`.uai`), which `read_network` opens."""
        from ppl_nbe_baselines.files.formats import write_network

        write_network(self, path)

    def __repr__(self) -> str:
        return f"MarkovNetwork(variables: {len(self.schema):,}, factors: {len(self.factors):,})"
