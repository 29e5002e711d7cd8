"""Between DataFrames and the arrays that kernels read."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema

UNOBSERVED = -1
"""The code of a cell that is to be summed out."""

Unknown = Literal["error", "missing", "impossible"]
"""What a value that is no state of its variable does: raise, count as unobserved, or rule out its
row. The last two warn."""

_UNKNOWN = -2


@dataclass(frozen=True)
class Rows:
    """An encoded table, stored a column at a time in the schema's order.

    Attributes:
        codes: (categorical variables, rows) int16; `UNOBSERVED` where there is no value.
        values: (continuous variables, rows) float64; NaN where there is no value.
        impossible: (rows,) bool; the rows that an unknown value ruled out.
    """

    codes: np.ndarray
    values: np.ndarray
    impossible: np.ndarray

    def __len__(self) -> int:
        return len(self.impossible)

    def take(self, rows: np.ndarray) -> "Rows":
        """The rows at these positions."""
        return Rows(self.codes.take(rows, 1), self.values.take(rows, 1), self.impossible[rows])

    def join(self, other: "Rows") -> "Rows":
        """These rows, then the other's."""
        return Rows(
            np.hstack([self.codes, other.codes]),
            np.hstack([self.values, other.values]),
            np.hstack([self.impossible, other.impossible]),
        )


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame as it is; a 2-D array or a list of rows with its columns numbered from 0."""
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "tocsr"):
        raise InputError("sparse matrices are not supported: pass a DataFrame or a dense array")
    cells = np.asarray(table, dtype=object if isinstance(table, list) else None)
    if cells.ndim != 2:
        raise InputError(
            f"expected a table of rows and columns, not a {cells.ndim}-D {type(table).__name__}. "
            "Reshape your data, or pass a DataFrame"
        )
    return pd.DataFrame(cells, copy=False).infer_objects()


def match_columns(schema: Schema, frame: pd.DataFrame) -> dict[int, int]:
    """For each variable that `frame` has, by its position: the position of its column."""
    columns: dict[int, int] = {}
    for column, name in enumerate(frame.columns):
        position = None if name in schema.ignored else schema.positions.find(name)
        if position in columns:
            raise InputError(f"two columns are named {schema.names[position]!r}")
        if position is not None:
            columns[position] = column
    return columns


def encode(
    schema: Schema,
    table: Any,
    *,
    unknown: Unknown = "error",
    hidden: Collection[int] = (),
    evidence: bool = False,
) -> Rows:
    """Encode a table, matching columns to variables by name.

    Args:
        unknown: What a value that is no state of its variable does.
        hidden: Positions of variables to leave unobserved, whether or not the table has them.
        evidence: Read each row as the evidence of a query: columns may be absent, a column that
            the model does not know is an error, and an empty cell is always unobserved.
    """
    frame = as_frame(table)
    columns = match_columns(schema, frame)
    if evidence:
        for name in frame.columns.delete(list(columns.values())):
            if name not in schema.ignored:
                schema.position(name)
    elif absent := [n for p, n in enumerate(schema.names) if p not in columns and p not in hidden]:
        raise InputError(f"the table lacks columns that the model has: {listing(absent)}")

    codes = np.full((len(schema.categorical), len(frame)), UNOBSERVED, np.int16)
    values = np.full((len(schema.continuous), len(frame)), np.nan)
    impossible = np.zeros(len(frame), bool)
    series = [column for _, column in frame.items()]
    for position, column in columns.items():
        if position in hidden:
            continue
        variable, rank = schema.variables[position], schema.ranks[position]
        if isinstance(variable, Continuous):
            values[rank] = _numbers(variable, series[column])
            continue
        empty = UNOBSERVED if evidence else variable.codes.exact.get(MISSING, UNOBSERVED)
        codes[rank] = _codes(variable, series[column], empty)
        if codes[rank].min(initial=0) == _UNKNOWN:
            strange = codes[rank] == _UNKNOWN
            _report_unknown(variable, series[column][strange], unknown)
            codes[rank, strange] = UNOBSERVED
            impossible |= strange & (unknown == "impossible")
    return Rows(codes, values, impossible)


def decode(schema: Schema, codes: np.ndarray, values: np.ndarray | None = None) -> pd.DataFrame:
    """The DataFrame of arrays laid out as in `Rows`. The state `MISSING` becomes an empty cell."""
    columns: dict[Label, Any] = {}
    for variable, rank in zip(schema, schema.ranks, strict=True):
        if isinstance(variable, Categorical):
            column = pd.Categorical.from_codes(codes[rank], variable.index.rename(None))
            has_missing = MISSING in variable.codes.exact
            columns[variable.name] = column.remove_categories(MISSING) if has_missing else column
        elif values is not None:
            columns[variable.name] = values[rank]
    return pd.DataFrame(columns, copy=False)


def with_new_states(schema: Schema, frame: pd.DataFrame) -> Schema:
    """The schema, with the values of `frame` that it lacks added after each variable's states."""
    variables = list(schema)
    for position, column in match_columns(schema, frame).items():
        variable = variables[position]
        if isinstance(variable, Categorical):
            seen = frame.iloc[:, column].dropna().unique().tolist()
            if new := [value for value in seen if variable.codes.find(value) is None]:
                states = (*variable.states, *sorted(new, key=str))
                variables[position] = Categorical(variable.name, states)
    return Schema(tuple(variables), schema.ignored)


def _codes(variable: Categorical, column: pd.Series, empty: int) -> np.ndarray:
    """Look up each distinct value once."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        positions, distinct = column.array.codes, column.dtype.categories
    else:
        positions, distinct = pd.factorize(column)
    found = map(variable.codes.find, distinct.tolist())
    lookup = np.array([*(_UNKNOWN if code is None else code for code in found), empty], np.int16)
    return lookup.take(positions)


def _numbers(variable: Continuous, column: pd.Series) -> np.ndarray:
    try:
        numbers = column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"the column {variable.name!r} must hold numbers: {error}") from error
    if np.isinf(numbers).any():
        raise InputError(f"the column {variable.name!r} holds an infinite value (inf)")
    return numbers


def _report_unknown(variable: Categorical, cells: pd.Series, unknown: Unknown) -> None:
    strange = cells.unique().tolist()
    if unknown == "error":
        variable.code(strange[0])
    effect = "count as unobserved" if unknown == "missing" else "give their rows probability zero"
    warnings.warn(
        f"the column {variable.name!r} has values not seen in training ({listing(strange)}); "
        f"these cells ({len(cells):,}) {effect}",
        DataWarning,
        stacklevel=4,
    )
