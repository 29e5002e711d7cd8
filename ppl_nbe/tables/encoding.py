"""Between DataFrames and the arrays that kernels read."""

import math
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.tables.columns.cells import as_times, factorize, strays, tally, tally_positions
from ppl_nbe.tables.columns.codes import are_abbreviations
from ppl_nbe.tables.columns.states import states_of
from ppl_nbe.tables.frames import as_frame, column_arrays, match_columns
from ppl_nbe.tables.labels import Label, LabelIndex, as_number, distinct_names
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema, Variable

UNOBSERVED = -1
"""The code of a cell that is to be summed out."""

_UNKNOWN = -2
_NUMBER_TYPES = frozenset(map(np.dtype, "?bhilBHILqQfd"))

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

    @classmethod
    def of_codes(cls, codes: np.ndarray) -> "Rows":
        return cls(codes, np.empty((0, codes.shape[1])), np.zeros(codes.shape[1], bool))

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
            counts = np.bincount(codes[::7] - UNOBSERVED, minlength=1)
            untypical += codes != counts.argmax() + UNOBSERVED
        order = np.argsort((untypical << 44) + ((hashes >> 20) & (2**44 - 1)), kind="stable")

        fresh = np.r_[True, np.diff(hashes[order]) != 0][: len(self)]
        twins = np.flatnonzero(~fresh)
        later, earlier = order[twins], order[twins - 1]
        for column in [*self.codes, *bits]:
            fresh[twins[column[later] != column[earlier]]] = True
        members = np.empty(len(self), np.int64)
        members[order] = fresh.cumsum() - 1
        return self.take(order[fresh]), members

    def join(self, other: "Rows") -> "Rows":
        """These rows, then the other's."""
        codes, values = np.hstack([self.codes, other.codes]), np.hstack([self.values, other.values])
        return Rows(codes, values, np.hstack([self.impossible, other.impossible]))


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
    if len(columns) < frame.shape[1]:
        _refuse_extra_columns(schema, frame.columns, set(columns.values()), evidence)
    if not evidence and (absent := sorted({*range(len(schema))}.difference(columns, hidden))):
        names = listing(schema.names[position] for position in absent)
        raise InputError(f"the table lacks columns that the model has: {names}")
    codes = np.full((len(schema.categorical), len(frame)), UNOBSERVED, np.int16)
    values = np.full((len(schema.continuous), len(frame)), np.nan)
    impossible = np.zeros(len(frame), bool)
    arrays, ranks = column_arrays(frame), schema.ranks.tolist()
    for position, column in columns.items():
        variable, rank, cells = schema.variables[position], ranks[position], arrays[column]
        if position in hidden:
            continue
        if isinstance(variable, Continuous):
            values[rank] = _numbers(variable, cells, strict=evidence and unknown == "error")
            if variable.has_missing and not evidence:
                values[rank, np.isnan(values[rank])] = BLANK
            continue
        empty = UNOBSERVED if evidence else variable.codes.exact.get(MISSING, UNOBSERVED)
        if not _write_codes(variable, cells, empty, codes[rank]):
            strange = codes[rank] == _UNKNOWN
            _report_unknown(variable, cells[strange], unknown)
            codes[rank, strange] = UNOBSERVED
            impossible |= strange & (unknown == "impossible")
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
    variables, arrays = list(schema), column_arrays(frame)
    for position, column in match_columns(schema, frame).items():
        variable = variables[position]
        if isinstance(variable, Categorical):
            found = tally(arrays[column])
            new = [_code(variable, label, 0) == _UNKNOWN for label in found.labels.tolist()]
            if any(new):
                states = states_of(variable.name, found.where(np.array(new)), notes=[])
                variables[position] = Categorical(variable.name, (*variable.states, *states))
    return Schema(tuple(variables), schema.ignored)


def _refuse_extra_columns(schema: Schema, names: pd.Index, used: set[int], every: bool) -> None:
    """Refuse numbered ones, since there is no telling which are extra; or `every` unknown one."""
    fitted, width = {*schema.names, *schema.ignored}, len(names)
    if width > len(fitted) and fitted == set(range(len(fitted))) and names.dtype.kind == "i":
        raise InputError(f"the table has {width} columns and the model has {len(fitted)}")
    ignored = LabelIndex(schema.ignored)
    for column, name in enumerate(distinct_names(names) if every else []):
        if column not in used and ignored.find(name) is None:
            raise InputError(f"two columns are named {schema[name].name!r}")


def is_gap(variable: Variable, label: Label) -> bool:
    """Whether a value that is no state marks an empty cell, as "?" does, and NA but beside EU."""
    if label == "NA" and isinstance(variable, Categorical):
        return not are_abbreviations([state for state in variable.states if state != MISSING])
    return (number := as_number(label)) is not None and math.isnan(number)


def _code(variable: Categorical, label: Label, empty: int) -> int:
    if (code := variable.codes.find(label)) is not None:
        return code
    return empty if is_gap(variable, label) or math.isinf(as_number(label) or 0) else _UNKNOWN


def _write_codes(variable: Categorical, cells: Any, empty: int, out: np.ndarray) -> bool:
    """Write each cell's code, and say whether all were known."""
    small = isinstance(cells, np.ndarray) and cells.dtype in _NUMBER_TYPES
    if small and _look_up(cells, variable.whole_codes, empty, out):
        return True
    declared = isinstance(cells, pd.Categorical)
    positions, labels = (cells.codes, cells.categories.tolist()) if declared else factorize(cells)
    exact = variable.codes.exact
    table = [exact[x] if x in exact else _code(variable, x, empty) for x in labels] + [empty]
    return _renumber(positions, np.array(table, np.int16), out)


@kernel
def _look_up(cells: np.ndarray, table: np.ndarray, empty: int, out: np.ndarray) -> bool:
    """Write `table[cell]`, or `empty` for NaN, and say whether the table had every cell."""
    known = same = True
    for row in range(len(cells)):  # With no table in it, this loop is vectorised.
        cell = cells[row]
        whole = np.int32(cell if (cell >= 0) & (cell < len(table)) else 0)
        known &= (whole == cell) | (cell != cell)
        out[row] = whole if cell == cell else UNOBSERVED
    for number in range(len(table)):
        same &= table[number] == number
    if known and not (same and empty == UNOBSERVED):
        codes = np.empty(len(table) + 1, np.int16)
        for number in range(len(table)):
            codes[number] = table[number] if table[number] >= 0 else _UNKNOWN
        codes[-1] = empty
        known = _renumber(out, codes, out)
    return known


@kernel
def _renumber(positions: np.ndarray, codes: np.ndarray, out: np.ndarray) -> bool:
    """Write `codes[position]`, the last for -1, and say whether none was unknown."""
    known = True
    for row in range(len(positions)):
        out[row] = code = codes[positions[row]]
        known &= code != _UNKNOWN
    return known


def _numbers(variable: Continuous, cells: Any, strict: bool) -> np.ndarray:
    name, calendar = variable.name, variable.calendar
    if calendar and cells.dtype.kind in "mM":
        return calendar.numbers(cells)
    if not calendar and cells.dtype.kind in "biuf":
        numbers = cells if isinstance(cells, np.ndarray) else pd.Series(cells).astype(float).values
        if not np.isinf(numbers).any():
            return numbers
    positions, labels = factorize(cells)
    found = tally_positions(positions, labels)
    found = as_times(found, calendar) if calendar else found
    for note in strays(name, found):
        if strict:
            stray = found.labels[found.words | np.isinf(found.numbers)][0]
            what = calendar.kind if calendar else "finite number"
            raise InputError(f"the evidence on {name!r} needs a {what}, not {stray!r}")
        warnings.warn(note, DataWarning, stacklevel=4)
    return np.append(np.where(np.isinf(found.numbers), np.nan, found.numbers), np.nan)[positions]


def _report_unknown(variable: Categorical, cells: Any, unknown: Unknown) -> None:
    strange = factorize(cells)[1]
    if unknown == "error":
        variable.code(strange[0])
    effect = "count as unobserved" if unknown == "missing" else "give their rows probability zero"
    note = f"the column {variable.name!r} has values not seen in training ({listing(strange)})"
    warnings.warn(f"{note}; these cells ({len(cells):,}) {effect}", DataWarning, stacklevel=4)
