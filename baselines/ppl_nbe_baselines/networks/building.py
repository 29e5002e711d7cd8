"""The parts of a network, from a person's labelled rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.checks import describe_row
from ppl_nbe_baselines.networks.conditionals import Conditional, Table, table_shapes

Parts = tuple[Schema, tuple[Table, ...]]
"""The arguments of `Network`."""

_Row = tuple[dict[Label, Label], dict[Label, float]]


def parts_of_rows(tables: Mapping[Any, Any]) -> Parts:
    """See `Network.from_rows`."""
    if not isinstance(tables, Mapping):
        raise InputError(
            f"expected a mapping from variables to rows, not a {type(tables).__name__}"
        )
    rows = [_rows(name, table) for name, table in tables.items()]
    schema = Schema.from_states({name: own[0][1] for name, own in zip(tables, rows, strict=True)})
    conditionals = []
    for child, name in enumerate(schema.names):
        try:
            conditionals.append(_table(schema, child, rows[child]))
        except InputError as error:
            raise type(error)(f"in the table of {name!r}: {error}") from error
    return schema, tuple(conditionals)


def _rows(name: Label, table: Any) -> list[_Row]:
    """Any of the accepted forms of a table, as (parents' states, probabilities) pairs."""
    if isinstance(table, pd.DataFrame):
        labelled = None not in table.index.names
        given = table.index.to_frame().to_dict("records") if labelled else [{}] * len(table)
        table = zip(given, table.to_dict("records"), strict=True)
    elif isinstance(table, Mapping | pd.Series):
        table = [({}, table)]
    try:
        rows = [
            (dict(given.items()), {state: float(p) for state, p in distribution.items()})
            for given, distribution in table
        ]
    except (TypeError, ValueError, AttributeError):
        rows = []
    if not rows:
        raise InputError(
            f"the table of {name!r} must be {{state: probability}}, or a list of "
            "({parent: state}, {state: probability}) rows"
        )
    return rows


def _table(schema: Schema, child: int, rows: list[_Row]) -> Table:
    parents = tuple(sorted({schema.position(name) for given, _ in rows for name in given}))
    [shape] = table_shapes(schema, [(*parents, child)])
    variables = schema.categorical
    probabilities, uses = np.zeros(shape), np.zeros(shape[:-1], int)
    for given, distribution in rows:
        states = {schema.position(name): state for name, state in given.items()}
        row = tuple(variables[p].code(states[p]) if p in states else slice(None) for p in parents)
        uses[row] += 1
        for state, probability in distribution.items():
            probabilities[(*row, variables[child].code(state))] = probability
    if (uses != 1).any():
        codes = tuple(np.argwhere(uses != 1)[0])
        count = "more than one row" if uses[codes] else "no row"
        raise InputError(f"there is {count}{describe_row(schema, parents, codes)}")
    return Table(parents, probabilities)


def intervened(
    schema: Schema, conditionals: Sequence[Conditional], interventions: Mapping[Any, Any]
) -> tuple[Conditional, ...]:
    """See `Network.do`."""
    if not isinstance(interventions, Mapping | pd.Series):
        raise InputError(
            f"interventions map variables to states; got a {type(interventions).__name__}"
        )
    changed = list(conditionals)
    for name, setting in interventions.items():
        if isinstance(setting, list | set):
            raise InputError(f"set {name!r} to one state, or to {{state: probability}}")
        chances = setting if isinstance(setting, Mapping | pd.Series) else {setting: 1}
        child = schema.position(name)
        changed[child] = _table(schema, child, _rows(name, chances))
    return tuple(changed)
