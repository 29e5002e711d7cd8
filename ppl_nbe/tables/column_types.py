"""Deciding what kind of variable each column of a table is."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.encoding import as_frame
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema, Variable

MAX_CODES = 12
"""A column of whole numbers with more distinct values than this is continuous."""

Missing = Literal["marginalize", "state"]
Columns = Iterable[Label] | Literal["all"] | None


def infer_schema(
    table: Any,
    *,
    categorical: Columns = None,
    continuous: Columns = None,
    missing: Missing = "marginalize",
) -> Schema:
    """The variables of a table.

    A column of numbers is continuous, unless they are all whole and at most 12 of them differ.
    Every other column is categorical. A pandas categorical keeps its declared states.

    Args:
        categorical: Columns that are categorical whatever they hold, or "all" the others.
        continuous: Columns that are continuous whatever they hold, or "all" the others.
        missing: With "state", the empty cells of a categorical column form one more state.

    >>> schema = infer_schema(pd.DataFrame({"doors": [2, 4, 4], "price": [9.5, 12.0, 20.5]}))
    >>> schema["doors"], schema["price"]
    (Categorical(name='doors', states=(2, 4)), Continuous(name='price', resolution=2.5))
    """
    frame = as_frame(table)
    if frame.empty:
        raise InputError(f"the table is empty: {len(frame)} rows and {frame.shape[1]} columns")
    if missing not in ("marginalize", "state"):
        raise InputError(f"missing must be 'marginalize' or 'state', not {missing!r}")
    forced = _forced_types(frame, categorical, continuous)
    return Schema(
        tuple(_variable(name, column, forced.get(name), missing) for name, column in frame.items())
    )


def _forced_types(
    frame: pd.DataFrame, categorical: Columns, continuous: Columns
) -> dict[Label, type]:
    forced: dict[Label, type] = {}
    requests = {Categorical: categorical, Continuous: continuous}
    for kind, columns in requests.items():
        if columns is None or (isinstance(columns, str) and columns == "all"):
            continue
        for name in [columns] if isinstance(columns, str) else columns:
            if name not in frame.columns:
                raise InputError(f"no column {name!r}; the columns are {listing(frame.columns)}")
            if forced.setdefault(name, kind) is not kind:
                raise InputError(f"{name!r} cannot be both categorical and continuous")
    for kind, columns in requests.items():
        if isinstance(columns, str) and columns == "all":
            forced = dict.fromkeys(frame.columns, kind) | forced
    return forced


def _variable(name: Label, column: pd.Series, kind: type | None, missing: Missing) -> Variable:
    if isinstance(column.dtype, pd.CategoricalDtype) and kind is not Continuous:
        states = column.dtype.categories.tolist()
    elif kind is Continuous or (is_numeric_dtype(column) and not is_bool_dtype(column)):
        numbers = np.sort(column.dropna().unique().astype(np.float64))
        whole = bool((numbers == np.round(numbers)).all())
        if kind is Continuous or (kind is None and (not whole or len(numbers) > MAX_CODES)):
            steps = np.diff(numbers)
            return Continuous(name, float(steps.min()) if len(steps) else 1.0)
        states = [int(number) for number in numbers] if whole else numbers.tolist()
    else:
        states = sorted(column.dropna().unique().tolist(), key=str)
    if missing == "state" and MISSING not in states and column.hasnans:
        states.append(MISSING)
    return Categorical(name, tuple(states))
