"""Leaving out of a grid what is no record: blank rows and columns, repeated headers and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.errors import InputError
from ppl_nbe.tables.formats.layout import Grid
from ppl_nbe.tables.formats.options import option
from ppl_nbe.tables.labels import as_number

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def records(grid: Grid, keep_empty_rows: bool, notes: list[str]) -> tuple[np.ndarray, list[int]]:
    """The positions of the rows to keep, and of the columns that have a name or a value."""
    header, columns, count = grid.header or [], grid.columns, len(grid.columns[0])
    named = len(header) > 1 and None in map(as_number, header)
    repeats = _rows_equal_to(header, columns) if named else []
    if 10 * len(repeats) > count + 10:  # So many are records that share the names.
        repeats = []
    if repeats:
        notes.append(f"{len(repeats):,} row(s) repeat the header and were skipped")
    blank = [] if keep_empty_rows else _rows_equal_to([""] * len(columns), columns)
    if not len(rows := np.delete(np.arange(count), repeats + blank)):
        raise InputError("the file has a header but no rows")
    tops = header or [column[0].as_py() for column in columns]
    used = [
        j
        for j, x in enumerate(columns)
        if tops[j].strip() or len(_rows_equal_to([""], [x])) < count
    ]
    return rows, used if header else list(range(used[-1] + 1))


def ends_in_totals(frame: pd.DataFrame, notes: list[str]) -> bool:
    """Whether the last row alone says "Total", and holds some column's sum."""
    labels = [
        cells for _, cells in frame.iloc[:, :3].items() if _TOTAL.fullmatch(str(cells.iloc[-1]))
    ]
    if not labels or len(frame) < 3 or (labels[0] == labels[0].iloc[-1]).sum() > 1:
        return False
    numbers = frame.map(as_number, na_action="ignore").astype(float)
    last, sums = numbers.iloc[-1], numbers.iloc[:-1].sum()
    found = (np.isclose(last, sums, rtol=1e-3) & (sums != 0)).any()
    notes.append(
        "the last row holds totals and was skipped"
        if found
        else "the last row is labelled as totals but is no sum of the others, so it was kept; "
        f"to leave it out, use {option('skip_rows')}"
    )
    return found


def _rows_equal_to(cells: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> list[int]:
    rows = np.arange(len(columns[0]))
    for cell, column in zip(cells, columns, strict=True):
        if len(rows):
            text = pc.utf8_trim_whitespace(column.take(rows))
            rows = rows[pc.equal(text, cell.strip()).to_numpy()]
    return rows.tolist()
