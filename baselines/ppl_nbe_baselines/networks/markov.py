"""A distribution given as a product of non-negative tables, with no direction."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppl_nbe.tables.schema import Schema


class Factor(NamedTuple):
    """A float64 table with an axis for each position in `scope`."""

    scope: tuple[int, ...]
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class MarkovNetwork:
    """P(x) ∝ Π factor(x). Engines that need no parent order accept it in place of a `Network`."""

    schema: Schema
    factors: tuple[Factor, ...]
