"""The parts of a Markov network, from tables over named variables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks.checks import checked_factor, describe_row
from ppl_nbe_baselines.networks.conditionals import table_shapes

_Names = tuple[Label, ...]
_Weights = dict[tuple[Label, ...], Any] | np.ndarray


def parts_of_factors(
    factors: Any, states: Mapping[Any, Iterable[Label]]
) -> tuple[Schema, list[tuple[tuple[int, ...], np.ndarray]]]:
    """See `MarkovNetwork.from_factors`."""
    try:
        named = list(map(_named, factors.items() if isinstance(factors, Mapping) else factors))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            "factors map a name, or a tuple of names, to {states: weight} or an array of numbers"
        ) from None
    schema = Schema.from_states(_states(named, states))
    scopes = [tuple(map(schema.position, names)) for names, _ in named]
    table_shapes(schema, scopes)
    tables = []
    for (names, weights), scope in zip(named, scopes, strict=True):
        what = f"the factor of {listing(names)}"
        values = _array(schema, scope, weights, what) if isinstance(weights, dict) else weights
        tables.append(checked_factor(schema, scope, values, what))
    return schema, tables


def _named(factor: Any) -> tuple[_Names, _Weights]:
    """Any of the accepted forms, with names and configurations as tuples."""
    if isinstance(factor, pd.Series) and None not in factor.index.names:
        factor = list(factor.index.names), factor
    names, table = factor
    names = tuple(names) if isinstance(names, list | tuple) else (names,)
    if isinstance(table, pd.DataFrame):
        table = table.stack(future_stack=True)
    if isinstance(table, pd.Series) and set(table.index.names) == set(names) and len(names) > 1:
        table = table.reorder_levels(list(names))
    if not isinstance(table, Mapping | pd.Series):
        return names, np.array(table, float)
    weights = {key if isinstance(key, tuple) else (key,): w for key, w in table.items()}
    if len(weights) < len(table) or any(len(key) != len(names) for key in weights):
        raise InputError(
            f"the factor of {listing(names)} needs each configuration once, "
            f"as {len(names)} state(s)"
        )
    return names, weights


def _states(named: list[tuple[_Names, _Weights]], given: Mapping[Any, Any]) -> dict[Any, Any]:
    """The states that were given, then those of the other variables in the order met."""
    labels: dict[Label, dict[Label, None]] = {name: {} for names, _ in named for name in names}
    lengths: dict[Label, int] = {}
    for names, weights in named:
        if isinstance(weights, dict):
            for name, own in zip(names, zip(*weights, strict=True), strict=False):
                labels[name] |= dict.fromkeys(own)
        else:
            lengths.update(zip(names, weights.shape, strict=False))
    states = dict(given)
    for name in (name for name in labels if name not in given):
        states[name] = range(lengths[name]) if name in lengths else labels[name] or [0]
        if not set(labels[name]) <= set(states[name]):
            raise InputError(
                f"an array does not say in which order it has the states of {name!r}; "
                f"pass states={{{name!r}: [{listing(labels[name])}]}}"
            )
    return states


def _array(schema: Schema, scope: tuple[int, ...], weights: Any, what: str) -> np.ndarray:
    variables, values = schema.categorical_at(scope), np.full(schema.sizes[list(scope)], None)
    for states, weight in weights.items():
        values[tuple(v.code(state) for v, state in zip(variables, states, strict=True))] = weight
    if len(lacking := np.argwhere(pd.isna(values))):
        raise InputError(f"{what} has no weight{describe_row(schema, scope, lacking[0])}")
    return values
