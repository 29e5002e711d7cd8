"""From what a file says about each variable to a network, whatever the file's format."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.files.aliases import restored
from ppl_nbe_baselines.files.padding import unpadded
from ppl_nbe_baselines.networks.conditionals import Table, table_shapes
from ppl_nbe_baselines.networks.network import Network


class Family(NamedTuple):
    """A table as a file gives it: a flat list in which the child's state varies fastest."""

    child: Label
    parents: Sequence[Label]
    values: np.ndarray


def assemble(schema: Schema, families: Iterable[Family], notes: Sequence[str] = ()) -> Network:
    """The network with exactly one of these tables for each variable, and its notes' labels."""
    tables: dict[int, Table] = {}
    for name, parents, values in families:
        *scope, child = family = tuple(map(schema.position, [*parents, name]))
        [shape] = table_shapes(schema, [family])
        if child in tables:
            raise InputError(f"{name!r} has two tables")
        if len(values) != math.prod(shape):
            raise InputError(
                f"the table of {name!r} has {len(values):,} numbers, "
                f"and its states and its parents' need {math.prod(shape):,}"
            )
        tables[child] = Table(tuple(scope), values.reshape(shape))
    if lacking := [name for child, name in enumerate(schema.names) if child not in tables]:
        raise InputError(f"there is no table for {listing(lacking)}; is the file cut short?")
    if any(notes):
        schema = Schema(tuple(map(restored, schema.categorical, notes)))
    return unpadded(Network(schema, tuple(tables[child] for child in range(len(schema)))))


def numbers(words: Sequence[str], what: str) -> np.ndarray:
    """The words as float64, or an error that says where they are from."""
    try:
        return np.array(words, np.float64)
    except ValueError as error:
        raise InputError(f"{what} must hold only numbers: {str(error)[:80]}") from None
