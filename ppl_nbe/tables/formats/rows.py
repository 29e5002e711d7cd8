"""Rows below the header that are not records: blank rows, repeated headers and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.tables.formats.options import option
from ppl_nbe.tables.labels import as_number

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def rows_equal_to(cells: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """The positions of the rows that hold these cells, spaces aside."""
    rows = np.arange(len(columns[0]))
    for cell, column in zip(cells, columns, strict=True):
        candidates = column if len(rows) == len(column) else column.take(rows)
        rows = rows[pc.equal(pc.utf8_trim_whitespace(candidates), cell.strip()).to_numpy()]
        if len(rows) == 0:
            break
    return rows


def repeated_headers(
    header: list[str] | None, columns: Sequence[pa.ChunkedArray], notes: list[str]
) -> np.ndarray:
    """The copies of the header that joining files end to end leaves."""
    if header is None or len(header) < 2 or all(as_number(name) is not None for name in header):
        return np.empty(0, int)
    rows = rows_equal_to(header, columns)
    if 10 * len(rows) > len(columns[0]) + 10:  # So many are records that share the names.
        return rows[:0]
    if len(rows):
        notes.append(f"{len(rows):,} row(s) repeat the header and were skipped")
    return rows


def has_total_label(columns: Sequence[pa.ChunkedArray]) -> bool:
    """Whether the last row says "Total", as no other row of that column does."""
    for column in columns[:3]:
        label = column[-1].as_py()
        if _TOTAL.fullmatch(label.strip()):
            return len(column) > 2 and pc.sum(pc.equal(column, label)).as_py() == 1
    return False


def ends_in_totals(frame: pd.DataFrame, notes: list[str]) -> bool:
    """Whether a last row that is labelled as totals holds some column's sum."""
    numbers = frame.select_dtypes("number").astype(float)
    last, sums = numbers.iloc[-1].to_numpy(), numbers.iloc[:-1].sum().to_numpy()
    if (np.isclose(last, sums, rtol=1e-3) & (sums != 0)).any():
        notes.append("the last row holds totals and was skipped")
        return True
    notes.append(
        "the last row is labelled as totals but is no sum of the others, so it was kept; "
        f"to leave it out, use {option('skip_rows')}"
    )
    return False
