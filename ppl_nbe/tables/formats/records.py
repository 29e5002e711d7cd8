"""Leaving out of a grid what is no record: blank rows and columns, repeated headers and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.errors import InputError
from ppl_nbe.tables.formats.layout import Grid, rough_number
from ppl_nbe.tables.formats.options import option

_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)


def records(grid: Grid, keep_empty_rows: bool, notes: list[str]) -> tuple[np.ndarray, list[int]]:
    """The positions of the rows to keep, and of the columns that have a name or a value."""
    header, columns, count = grid.header or [], grid.columns, len(grid.columns[0])
    named = len(header) > 1 and None in map(rough_number, header)
    repeats = _rows_equal_to(header, columns) if named else []
    if 10 * len(repeats) > count + 10:  # So many are records that share the names.
        repeats = []
    if repeats:
        notes.append(f"{len(repeats):,} row(s) repeat the header and were skipped")
    blank = _rows_equal_to([""] * len(columns), columns)
    filled = np.delete(np.arange(count), repeats + blank)
    if len(filled) > 2 and _ends_in_totals(columns, filled, notes):
        repeats.append(filled[-1])
    if not len(rows := np.delete(np.arange(count), repeats + blank * (not keep_empty_rows))):
        raise InputError("the file has a header but no rows")
    tops = header or [column[0].as_py() for column in columns]
    used = [j for j, x in enumerate(tops) if x.strip() or "".join(columns[j].to_pylist()).strip()]
    return rows, used if header else list(range(used[-1] + 1))


def _ends_in_totals(columns: list[pa.ChunkedArray], rows: np.ndarray, notes: list[str]) -> bool:
    """Whether the last of these rows alone says "Total", and holds some column's sum."""
    lasts = [(column[rows[-1]].as_py(), column) for column in columns[:3]]
    if not any(_TOTAL.fullmatch(x) and len(_rows_equal_to([x], [own])) == 1 for x, own in lasts):
        return False
    for column in columns:
        *others, last = np.array([*map(rough_number, column.take(rows).to_pylist())], float)
        if last and np.isclose(last, np.nansum(others), rtol=1e-3):
            notes.append("the last row holds totals and was skipped")
            return True
    doubt = "the last row is labelled as totals but is no sum of the others, so it was kept"
    notes.append(f"{doubt}; to leave it out, use {option('skip_rows')}")
    return False


def _rows_equal_to(cells: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> list[int]:
    rows = np.arange(len(columns[0]))
    for cell, column in zip(cells, columns, strict=True):
        if len(rows):
            text = pc.utf8_trim_whitespace(column.take(rows))
            rows = rows[pc.equal(text, cell.strip()).to_numpy()]
    return rows.tolist()
