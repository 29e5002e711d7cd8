"""A network as a model file, which keeps its trees and the types of its labels.

The archive has four arrays. `parts` has a row for each conditional or factor: its form, and how
many items it takes from each of the other three, which hold those of all the parts in order.

| Form     | `variables`          | `branches`   | `values`                        |
|----------|----------------------|--------------|---------------------------------|
| 0 table  | the parents          |              | `Table.probabilities`, flat     |
| 1 tree   | what each test reads | as in `Tree` | `Tree.distributions`, flat      |
| 2 factor | the scope            |              | `Factor.values`, flat           |
"""

from typing import Any

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.archive import Archive, reading_archive, write_archive
from ppl_nbe_baselines.networks.conditionals import Conditional, Table, Tree
from ppl_nbe_baselines.networks.markov import Factor, MarkovNetwork
from ppl_nbe_baselines.networks.network import Network

_TABLE, _TREE, _FACTOR = 0, 1, 2
_ARRAYS = {"variables": np.int64, "branches": np.int64, "values": np.float64}


def write_model_file(network: Network | MarkovNetwork, path: PathLike) -> None:
    parts = network.conditionals if isinstance(network, Network) else network.factors
    flattened = [_flattened(part) for part in parts]
    rows = [[form, *map(len, pieces)] for form, pieces in flattened]
    arrays = {"parts": np.array(rows, np.int64).reshape(-1, 4)}
    for place, (name, dtype) in enumerate(_ARRAYS.items()):
        column = [np.asarray(pieces[place], dtype) for _, pieces in flattened]
        arrays[name] = np.concatenate([np.empty(0, dtype), *column])
    write_archive(path, Archive("network", network.schema, arrays))


def read_model_file(path: PathLike) -> Network | MarkovNetwork:
    with reading_archive(path) as (kind, schema, arrays):
        if kind != "network":
            raise InputError(f"it holds a {kind}, not a network; open it with nbe.load")
        forms, *lengths = arrays["parts"].T
        columns = map(_split, (arrays[name] for name in _ARRAYS), lengths)
        parts, sizes = list(zip(forms.tolist(), *columns, strict=True)), schema.sizes
        if (forms == _FACTOR).all():
            factors = (Factor(tuple(v), values.reshape(sizes[v])) for _, v, _, values in parts)
            return MarkovNetwork(schema, tuple(factors))

        conditionals: list[Conditional] = []
        for size, (form, variables, branches, values) in zip(sizes, parts, strict=True):
            fans = sizes[variables]
            if form == _TABLE:
                conditionals.append(Table(tuple(variables), values.reshape(*fans, size)))
            elif form == _TREE:
                starts = fans.cumsum() - fans
                conditionals.append(Tree(variables, starts, branches, values.reshape(-1, size)))
            else:
                raise InputError(f"a conditional has the unknown form {form}")
        return Network(schema, tuple(conditionals))


def _flattened(part: Conditional | Factor) -> tuple[int, tuple[Any, Any, np.ndarray]]:
    if isinstance(part, Table):
        return _TABLE, (part.parents, (), part.probabilities.ravel())
    if isinstance(part, Tree):
        return _TREE, (part.tested, part.branches, part.distributions.ravel())
    return _FACTOR, (part.scope, (), part.values.ravel())


def _split(array: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    if array.shape != (lengths.sum(),) or (lengths < 0).any():
        raise InputError("its arrays do not have the lengths that it lists for them")
    return np.split(array, lengths.cumsum())[:-1]
