"""Between DataFrames and the arrays that kernels read."""

import math
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe.tables.columns.cells import as_times, factorize, strays, tally, tally_positions
from ppl_nbe.tables.columns.lookup import UNKNOWN, UNOBSERVED, lookup_for
from ppl_nbe.tables.columns.states import states_of
from ppl_nbe.tables.labels import Label, LabelIndex, as_number, distinct_names
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema

Unknown = Literal["error", "missing", "impossible"]
"""What a value that is no state of its variable does: raise, count as unobserved, or rule out its
row. The last two warn."""


@dataclass(frozen=True)
class Rows:
    """An encoded table, stored a column at a time in the schema's order.

    Attributes:
        codes: (categorical variables, rows) int16; `UNOBSERVED` where there is no value.
        values: (continuous variables, rows) float64; NaN where there is no value, or `BLANK`
            if that is a state.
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

    def distinct(self) -> tuple["Rows", np.ndarray]:
        """The distinct rows, and each row's position among them.

        They are ordered by how many of their cells are untypical, so that the processor can
        predict the length of a row's loop, and otherwise by a hash, which joins equal rows.
        """
        bits = self.values.view(np.int64)
        multipliers = np.random.default_rng(0).integers(2**63, size=len(self.codes) + len(bits)) | 1
        hashes, untypical = np.zeros((2, len(self)), np.int64)
        for column, multiplier in zip([*self.codes, *bits], multipliers, strict=True):
            hashes += (column ^ (column >> 31) if column.dtype == np.int64 else column) * multiplier
        for codes in self.codes:
            untypical += codes != np.bincount(codes[::7] - UNOBSERVED).argmax() + UNOBSERVED
        order = np.argsort((untypical << 44) + ((hashes >> 20) & (2**44 - 1)), kind="stable")

        fresh = np.r_[True, np.diff(hashes[order]) != 0]
        twins = np.flatnonzero(~fresh)
        later, earlier = order[twins], order[twins - 1]
        for column in [*self.codes, *bits]:
            fresh[twins[column[later] != column[earlier]]] = True
        members = np.empty(len(self), np.int64)
        members[order] = fresh.cumsum() - 1
        return self.take(order[fresh]), members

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
    if hasattr(table, "to_pandas"):  # Polars and Arrow tables have names and types to keep.
        table = table.to_pandas()
        if isinstance(table, pd.DataFrame):
            return table
    if isinstance(table, np.ma.MaskedArray) or getattr(
        getattr(table, "dtype", None), "names", None
    ):
        return pd.DataFrame(table)
    cells = np.asarray(table, dtype=object if isinstance(table, list) else None)
    if cells.ndim != 2:
        raise InputError(
            f"expected a table of rows and columns, not a {cells.ndim}-D {type(table).__name__}. "
            "Reshape your data, or pass a DataFrame"
        )
    frame = pd.DataFrame(cells, copy=False)
    return frame.infer_objects() if cells.dtype == object else frame


def as_fitted_frame(table: Any, columns: pd.Index, estimator: str) -> pd.DataFrame:
    """Like `as_frame`. An array has no names, so it takes those of the columns that were fitted."""
    frame = as_frame(table)
    if hasattr(table, "columns") or not isinstance(frame.columns, pd.RangeIndex):
        return frame
    if frame.shape[1] != len(columns):
        raise InputError(
            f"X has {frame.shape[1]} features, but {estimator} is expecting "
            f"{len(columns)} features as input"
        )
    return frame.set_axis(columns, axis="columns")


# pandas has no public view of its columns or blocks, and making a Series of a column costs more
# than encoding ten thousand of its cells.


def column_arrays(frame: pd.DataFrame) -> Iterator[Any]:
    """The NumPy or pandas array that holds each column."""
    return frame._iter_column_arrays()


def _blocks(frame: pd.DataFrame) -> list[tuple[Any, np.ndarray]]:
    """The arrays that hold a DataFrame, each with the positions of its columns."""
    return [(block.values, block.mgr_locs.as_array) for block in frame._mgr.blocks]


def match_columns(schema: Schema, frame: pd.DataFrame) -> dict[int, int]:
    """For each variable that `frame` has, by its position: the position of its column."""
    names = frame.columns.tolist()
    if tuple(names) == schema.names:
        return {position: position for position in range(len(names))}
    names, exact = distinct_names(names), schema.positions.exact
    columns = {exact[name]: column for column, name in enumerate(names) if name in exact}
    loose: dict[int, int] = {}
    for column, name in enumerate(names):
        position = None if name in schema.ignored else schema.positions.find(name)
        if position is None or position in columns:
            continue
        if loose.setdefault(position, column) != column:
            raise InputError(f"two columns are named {schema.names[position]!r}")
    return columns | loose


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

    In a continuous column, a stray word or an infinity is an error in evidence that allows no
    unknown value. Elsewhere it counts as missing, with a warning.
    """
    frame = as_frame(table)
    columns = match_columns(schema, frame)
    _check_columns(schema, frame, columns, hidden, evidence)
    for position in hidden:
        columns.pop(position, None)

    codes = np.empty((len(schema.categorical), len(frame)), np.int16)
    values = np.empty((len(schema.continuous), len(frame)))
    impossible = np.zeros(len(frame), bool)
    lookup = lookup_for(schema)
    empty = np.full_like(lookup.empty, UNOBSERVED) if evidence else lookup.empty
    positions = np.full(frame.shape[1], -1)
    positions[list(columns.values())] = list(columns)
    done = np.zeros(len(schema), bool)
    for block, held in _blocks(frame):
        lookup.encode_block(block, positions[held], empty, codes, values, done)
    done[lookup.dated] = False

    for position in np.flatnonzero(~done).tolist():
        variable, rank = schema.variables[position], schema.ranks[position]
        cells = frame.iloc[:, columns[position]].array if position in columns else None
        if isinstance(variable, Continuous):
            strict = evidence and unknown == "error"
            values[rank] = np.nan if cells is None else _numbers(variable, cells, strict)
        elif cells is None:
            codes[rank] = UNOBSERVED
        else:
            codes[rank] = _codes(variable, cells, empty[position])
            if (strange := codes[rank] == UNKNOWN).any():
                _report_unknown(variable, cells[strange], unknown)
                codes[rank, strange] = UNOBSERVED
                impossible |= strange & (unknown == "impossible")
    for position in () if evidence else lookup.blankable:
        if position in columns:
            column = values[schema.ranks[position]]
            column[np.isnan(column)] = BLANK
    return Rows(codes, values, impossible)


def decode(schema: Schema, codes: np.ndarray, values: np.ndarray | None = None) -> pd.DataFrame:
    """The DataFrame of arrays laid out as in `Rows`. The state `MISSING` becomes an empty cell."""
    columns: dict[Label, Any] = {}
    for variable, rank in zip(schema, schema.ranks, strict=True):
        if isinstance(variable, Categorical):
            column = pd.Categorical.from_codes(codes[rank], variable.index.rename(None))
            emptied = column.remove_categories(MISSING) if variable.has_missing else column
            columns[variable.name] = emptied
        elif values is not None:
            columns[variable.name] = variable.values(values[rank])
    return pd.DataFrame(columns, copy=False)


def with_new_states(schema: Schema, frame: pd.DataFrame) -> Schema:
    """The schema, with the values of `frame` that it lacks added after each variable's states."""
    variables, arrays = list(schema), list(column_arrays(frame))
    for position, column in match_columns(schema, frame).items():
        variable = variables[position]
        if isinstance(variable, Categorical):
            found = tally(arrays[column])
            new = np.array(
                [_code(variable, label, 0) == UNKNOWN for label in found.labels.tolist()]
            )
            if new.any():
                states = states_of(variable.name, found.where(new), keep_case=False, notes=[])
                variables[position] = Categorical(variable.name, (*variable.states, *states))
    return Schema(tuple(variables), schema.ignored)


def _check_columns(
    schema: Schema,
    frame: pd.DataFrame,
    columns: dict[int, int],
    hidden: Collection[int],
    evidence: bool,
) -> None:
    fitted = (*schema.names, *schema.ignored)
    numbered = frame.shape[1] > len(fitted) and set(fitted) == set(range(len(fitted)))
    if numbered and frame.columns.dtype.kind == "i":
        # With no names to go by, there is no telling which columns are the extra ones.
        raise InputError(f"the table has {frame.shape[1]} columns and the model has {len(fitted)}")
    if evidence and len(columns) < frame.shape[1]:
        ignored, matched = LabelIndex(schema.ignored), set(columns.values())
        for column, name in enumerate(distinct_names(frame.columns.tolist())):
            if column not in matched and ignored.find(name) is None:
                raise InputError(f"two columns are named {schema[name].name!r}")
    elif not evidence and len(columns) < len(schema):
        absent = [n for p, n in enumerate(schema.names) if p not in columns and p not in hidden]
        if absent:
            raise InputError(f"the table lacks columns that the model has: {listing(absent)}")


def _code(variable: Categorical, label: Label, empty: int) -> int:
    """A cell's code. Marks such as "?" and infinities are empty cells, unless they are states."""
    code = variable.codes.find(label)
    if code is not None:
        return code
    number = as_number(label)
    return UNKNOWN if number is None or math.isfinite(number) else empty


def _codes(variable: Categorical, cells: Any, empty: int) -> np.ndarray:
    positions, labels = factorize(cells)
    table = [*(_code(variable, label, empty) for label in labels), empty]
    return np.array(table, np.int16).take(positions)


def _numbers(variable: Continuous, cells: Any, strict: bool) -> np.ndarray:
    if variable.calendar and cells.dtype.kind in "mM":
        return variable.calendar.numbers(cells)
    positions, labels = factorize(cells)
    found = tally_positions(positions, labels)
    if variable.calendar:
        found = as_times(found, variable.calendar)
    if note := strays(variable.name, found):
        if strict:
            stray = found.labels[found.words | np.isinf(found.numbers)][0]
            what = variable.calendar.kind if variable.calendar else "finite number"
            raise InputError(f"the evidence on {variable.name!r} needs a {what}, not {stray!r}")
        warnings.warn(note, DataWarning, stacklevel=4)
    table = np.append(found.numbers, np.nan)
    return np.where(np.isinf(table), np.nan, table).take(positions)


def _report_unknown(variable: Categorical, cells: Any, unknown: Unknown) -> None:
    strange = factorize(cells)[1]
    if unknown == "error":
        variable.code(strange[0])
    effect = "count as unobserved" if unknown == "missing" else "give their rows probability zero"
    warnings.warn(
        f"the column {variable.name!r} has values not seen in training ({listing(strange)}); "
        f"these cells ({len(cells):,}) {effect}",
        DataWarning,
        stacklevel=4,
    )
