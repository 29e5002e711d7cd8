"""A distribution given as a product of non-negative tables, with no direction."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.checks import checked_factor, require_categorical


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

    def save(self, path: PathLike) -> None:
        """Write a model file (`.npz`) or a UAI file (`.uai`), which `read_network` opens."""
        from ppl_nbe_baselines.files.formats import write_network

        write_network(self, path)

    def __repr__(self) -> str:
        return f"MarkovNetwork(variables: {len(self.schema):,}, factors: {len(self.factors):,})"
