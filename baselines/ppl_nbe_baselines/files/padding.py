"""A second state for a variable that has only one, which pyAgrum cannot read in BIF or NET."""

import numpy as np

from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.conditionals import Table, table_shapes
from ppl_nbe_baselines.networks.network import Network

_SPARE = "NBE_impossible"


def padded(network: Network) -> tuple[Schema, list[Table]]:
    """The same distribution, with a spare state of probability zero wherever one is needed."""
    variables, tables = network.schema.categorical, network.tables()
    schema = Schema.from_states(
        {v.name: (*v.states, _SPARE)[: max(2, len(v.states))] for v in variables}
    )
    shapes = table_shapes(schema, [(*table.parents, child) for child, table in enumerate(tables)])
    wider = []
    for table, shape in zip(tables, shapes, strict=True):
        probabilities = np.zeros(shape)
        probabilities[..., : table.probabilities.shape[-1]] = table.probabilities
        wider.append(Table(table.parents, probabilities))
    return schema, wider


def unpadded(network: Network) -> Network:
    """The network without the spare states that still have probability zero."""
    variables, tables = network.schema.categorical, network.tables()
    kept = [
        1 if v.states[1:] == (_SPARE,) and not table.probabilities[..., 1].any() else None
        for v, table in zip(variables, tables, strict=True)
    ]
    if not any(kept):
        return network
    schema = Schema.from_states(
        {v.name: v.states[:n] for v, n in zip(variables, kept, strict=True)}
    )
    cuts = [tuple(slice(kept[v]) for v in (*t.parents, child)) for child, t in enumerate(tables)]
    narrower = (Table(t.parents, t.probabilities[cut]) for t, cut in zip(tables, cuts, strict=True))
    return Network(schema, tuple(narrower))
