"""The fast ways to encode clean columns. Each leaves any other column to the general way."""

import weakref
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.runtime.jit import kernel
from ppl_nbe.tables.schema import MISSING, Categorical, Schema

UNOBSERVED = -1
"""The code of a cell that is to be summed out."""

UNKNOWN = -2
"""The code of a value that is no state of its variable."""

_NUMBER_TYPES = frozenset(map(np.dtype, "?bhilBHILqQfd"))
_WIDEST_RANGE = 1024


class WholeNumbers(NamedTuple):
    """The codes of every variable's whole-number states, in one flat table.

    Variable p's code for the number x is `codes[starts[p] + x - lowest[p]]`, where that index is
    from `starts[p]` up to `starts[p + 1]`. A continuous variable has a `sizes` of 0.
    """

    sizes: np.ndarray
    ranks: np.ndarray
    lowest: np.ndarray
    starts: np.ndarray
    codes: np.ndarray


class Lookup:
    """What encoding needs from a schema, worked out once.

    Attributes:
        empty: Each variable's code for an empty cell.
        dated: The positions of the dates and times, which have no fast way.
        blankable: Those of the continuous variables whose empty cells are a state.
    """

    def __init__(self, schema: Schema):
        numeric = [(schema.position(v.name), v) for v in schema.continuous]
        self.dated = np.array([position for position, v in numeric if v.calendar], int)
        self.blankable = [position for position, v in numeric if v.has_missing]
        self._variables = schema.variables
        states = [v.states if isinstance(v, Categorical) else () for v in schema]
        self.empty = np.array([s.index(MISSING) if MISSING in s else UNOBSERVED for s in states])
        lowest, tables = zip(*map(_whole_number_codes, states), strict=True)
        self._whole = WholeNumbers(
            schema.sizes,
            schema.ranks,
            np.array(lowest),
            np.cumsum([0, *map(len, tables)]),
            np.array([code for table in tables for code in table], np.int16),
        )
        self._texts: dict[int, pa.Array] = {}
        self._categories: dict[int, tuple[pd.Index, np.ndarray | None]] = {}

    def encode_block(
        self,
        block: Any,
        positions: np.ndarray,
        empty: np.ndarray,
        codes: np.ndarray,
        values: np.ndarray,
        done: np.ndarray,
    ) -> None:
        """Encode the clean columns of one of a DataFrame's blocks, and mark them in `done`.

        Args:
            block: A (columns, rows) NumPy array, or the pandas array of one column.
            positions: The variable of each column, or -1 to skip it.
            empty: Each variable's code for an empty cell.
            codes, values: As in `Rows`.
            done: (variables,) bool.
        """
        if isinstance(block, pd.arrays.IntegerArray | pd.arrays.FloatingArray):
            block = block.to_numpy(np.float64, na_value=np.nan)[None]
        if isinstance(block, np.ndarray):
            if block.dtype in _NUMBER_TYPES:
                _encode_numbers(block, positions, *self._whole, empty, codes, values, done)
            return
        position = int(positions[0])
        if position < 0 or not self._whole.sizes[position]:
            return
        out = codes[self._whole.ranks[position]]
        if isinstance(block, pd.Categorical):
            done[position] = self._encode_categories(position, block, empty[position], out)
        elif isinstance(block, pd.arrays.ArrowStringArray):
            done[position] = self._encode_text(position, pa.array(block), empty[position], out)

    def _encode_categories(
        self, position: int, cells: pd.Categorical, empty: int, out: np.ndarray
    ) -> bool:
        categories, table = self._categories.get(position, (None, None))
        if categories is not cells.categories:
            variable: Any = self._variables[position]
            found = list(map(variable.codes.find, cells.categories.tolist()))
            table = None if None in found else np.array(found, np.int16)
            self._categories[position] = cells.categories, table
        if table is not None:
            _recode(cells.codes, table, empty, out)
        return table is not None

    def _encode_text(self, position: int, cells: Any, empty: int, out: np.ndarray) -> bool:
        if position not in self._texts:
            variable: Any = self._variables[position]
            texts = [state for state in variable.states if isinstance(state, str)]
            if texts != list(variable.states[: len(texts)]):
                return False
            self._texts[position] = pa.array(texts, pa.large_string())
        found = pc.index_in(cells, value_set=self._texts[position])
        if found.null_count > cells.null_count:
            return False
        out[:] = (found.fill_null(int(empty)) if found.null_count else found).to_numpy()
        return True


_lookups: dict[int, Lookup] = {}


def lookup_for(schema: Schema) -> Lookup:
    """The schema's `Lookup`, kept by identity: hashing a wide schema takes as long as encoding."""
    if id(schema) not in _lookups:
        _lookups[id(schema)] = Lookup(schema)
        weakref.finalize(schema, _lookups.pop, id(schema), None)
    return _lookups[id(schema)]


def _whole_number_codes(states: tuple[Any, ...]) -> tuple[int, list[int]]:
    """The lowest whole-number state, and the code of each number from there to the highest."""
    whole = {s: code for code, s in enumerate(states) if isinstance(s, int) and abs(s) < 2**31}
    if not whole or max(whole) - min(whole) > max(_WIDEST_RANGE, 4 * len(whole)):
        return 0, []
    return int(min(whole)), [whole.get(x, UNKNOWN) for x in range(min(whole), max(whole) + 1)]


@kernel
def _recode(cells: np.ndarray, table: np.ndarray, empty: int, out: np.ndarray) -> None:
    for row in range(len(cells)):
        out[row] = empty if cells[row] < 0 else table[np.uint32(cells[row])]


@kernel
def _copy_finite(cells: np.ndarray, out: np.ndarray) -> bool:
    """Copy numbers, and say whether none is infinite."""
    infinite = False
    for row in range(len(cells)):
        number = np.float64(cells[row])
        out[row] = number
        infinite |= abs(number) == np.inf
    return not infinite


@kernel
def _look_up(
    cells: np.ndarray, lowest: int, table: np.ndarray, empty: int, out: np.ndarray
) -> bool:
    """Write `table[cell - lowest]` for each cell, and say whether all were NaN or states."""
    if not len(table):
        return False
    known = True
    for row in range(len(cells)):  # No branch depends on a cell: empty ones come at random.
        cell = cells[row]
        inside = (cell >= lowest) & (cell < lowest + len(table))
        whole = np.int64(cell if inside else lowest)
        code = table[np.uint64(whole - lowest)]
        known &= ((whole == cell) & (code != UNKNOWN)) | (cell != cell)
        out[row] = code + (cell != cell) * (empty - code)
    return known


@kernel
def _encode_numbers(
    block: np.ndarray,
    positions: np.ndarray,
    sizes: np.ndarray,
    ranks: np.ndarray,
    lowest: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    empty: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    done: np.ndarray,
) -> None:
    """Encode a (columns, rows) block. The arrays come singly, which is quicker to call."""
    columns, rows = block.shape
    for position in positions:
        if position >= 0:
            done[position] = True
    # A block that is stored a row at a time is read in strips that stay in the cache.
    strip = max(rows, 1) if block.strides[1] <= block.strides[0] else 128
    for first in range(0, rows, strip):
        for column in range(columns):
            p = positions[column]
            if p < 0 or not done[p]:
                continue
            cells = block[column, first : first + strip]
            if sizes[p] == 0:
                done[p] = _copy_finite(cells, values[ranks[p], first:])
            else:
                own = table[starts[p] : starts[p + 1]]
                done[p] = _look_up(cells, lowest[p], own, empty[p], codes[ranks[p], first:])
