"""Excel workbooks, through openpyxl."""

import io
import math
import re
import warnings
from typing import Any

import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.formats.layout import Grid, Row, find_layout, text_columns
from ppl_nbe.tables.formats.options import ReadOptions, option
from ppl_nbe.tables.labels import is_missing, plain


def read_sheet(data: bytes, options: ReadOptions, notes: list[str]) -> tuple[Grid, pd.DataFrame]:
    """A worksheet as text, and the same rows and columns with the types that it stores."""
    import openpyxl

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # They are about styles.
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        stored = _chosen(book.worksheets, options.sheet, notes)
    stored = stored.drop(options.skip_rows, errors="ignore")
    stored = stored.loc[: stored.last_valid_index()]
    rows = [Row(number, list(map(_text, cells))) for number, *cells in stored.itertuples(name=None)]
    header, width, first = find_layout(rows, options.header, notes)
    columns = text_columns((row for row in rows if row.number >= first), width)
    return Grid(header, columns), stored.loc[first:]


def write_sheet(frame: pd.DataFrame, path: Any, header: bool) -> None:
    """Write one worksheet, in which text is stored as text whatever it starts with."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= 2**20 or frame.shape[1] > 2**14:
        raise InputError("a worksheet holds 1,048,576 rows and 16,384 columns; use CSV or Parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("table")

    def cell(value: Any) -> Any:
        if not isinstance(value := _storable(plain(value)), str):
            return value
        if len(value) >= 2**15 or ILLEGAL_CHARACTERS_RE.search(value):
            raise InputError(f"a worksheet cannot hold the text {value[:40]!r}; use CSV or Parquet")
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"
        return text

    try:
        for row in [frame.columns] * header + list(frame.itertuples(index=False, name=None)):
            sheet.append(list(map(cell, row)))
    finally:
        book.save(path)  # Saving is what releases openpyxl's own scratch file.


def _chosen(sheets: list[Any], wanted: str | int | None, notes: list[str]) -> pd.DataFrame:
    """The values of the sheet that was asked for, or else of the only one that holds a table."""
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        by_name = {str(n): s for n, s in [*enumerate(sheets, 1), *zip(titles, sheets, strict=True)]}
        if str(wanted) not in by_name:
            raise InputError(f"it has no sheet {wanted!r}; its sheets are {listing(titles)}")
        return _values(by_name[str(wanted)])
    visible = {sheet.title: _values(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    used = [values for values in visible.values() if values.count().any()]
    if len(used) <= 1:
        return used[0] if used else _values(sheets[0])
    tables = [title for title, values in visible.items() if (values.count(axis=1) > 1).sum() > 1]
    if len(tables) != 1:
        raise InputError(f"it has the sheets {listing(titles)}; pick one with {option('sheet')}")
    notes.append(f"of the sheets {listing(titles)}, {tables[0]!r} was read")
    return visible[tables[0]]


def _values(sheet: Any) -> pd.DataFrame:
    """The cells by row number. A number that is shown as 00037 is that text."""

    def value(cell: Any) -> Any:
        padded = type(cell.value) is int and re.fullmatch("00+", cell.number_format)
        return str(cell.value).zfill(len(cell.number_format)) if padded else cell.value

    sheet.reset_dimensions()  # Some programs store a wrong size.
    rows = [list(map(value, row)) for row in sheet.rows]
    width = max(map(len, rows), default=0)
    rows = [row + [None] * (width - len(row)) for row in rows]
    return pd.DataFrame(rows, range(1, len(rows) + 1), dtype=object)


def _text(value: Any) -> str:
    text = "" if is_missing(value) else str(value).removesuffix(" 00:00:00")
    # Unlike 1.234, 1.2340 cannot be taken for a number with a thousands separator.
    return re.sub(r"\.\d{3}$", r"\g<0>0", text) if isinstance(value, float) else text


def _storable(value: Any) -> Any:
    """A value as Excel can hold it: as text, where a number or a date would lose something."""
    if is_missing(value):
        return None
    if isinstance(value, int | float):
        fits = abs(value) < (10**15 if isinstance(value, int) else math.inf)
    else:
        fits = hasattr(value, "isoformat") and getattr(value, "tzinfo", None) is None
    return value if fits else str(value)
