"""Excel workbooks, through openpyxl."""

import io
import math
import warnings
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.formats.delimited import Grid, text_columns
from ppl_nbe.tables.formats.layout import HEAD_ROWS, Row, find_layout
from ppl_nbe.tables.formats.options import ReadOptions, option
from ppl_nbe.tables.labels import is_missing, plain

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767


def read_sheet(data: bytes, options: ReadOptions, notes: list[str]) -> tuple[Grid, pd.DataFrame]:
    """A worksheet as text, and the same rows and columns with the types that it stores."""
    values = {
        number: cells
        for number, cells in enumerate(_values(data, options.sheet, notes), 1)
        if number not in options.skip_rows
    }
    filled = [number for number, cells in values.items() if cells.count(None) < len(cells)]
    width = max((len(values[number]) for number in filled), default=0)
    padded = {
        number: [*cells, *[None] * width][:width]
        for number, cells in values.items()
        if filled and number <= filled[-1]
    }
    rows = [Row(number, list(map(_text, cells))) for number, cells in padded.items()]
    head = [row for row in rows if "".join(row.cells).strip()][:HEAD_ROWS]
    layout = find_layout(head, options.header, notes)
    rows = [row for row in rows if row.number >= layout.first_row]
    stored = pd.DataFrame([padded[row.number] for row in rows], dtype=object)
    return Grid(layout.header, text_columns(rows, width)), stored


def write_sheet(frame: pd.DataFrame, path: Path, header: bool) -> None:
    """Write one worksheet, in which text is stored as text whatever it starts with."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) >= _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise InputError(
            f"a worksheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns; "
            "use CSV or Parquet"
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("table")

    def cell(value: Any) -> Any:
        value = _storable(plain(value))
        if not isinstance(value, str):
            return value
        if len(value) > _MOST_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value):
            raise InputError(f"a worksheet cannot hold the text {value[:40]!r}; use CSV or Parquet")
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"
        return text

    try:
        if header:
            sheet.append(list(map(cell, frame.columns)))
        for row in frame.itertuples(index=False, name=None):
            sheet.append(list(map(cell, row)))
    finally:
        book.save(path)  # Saving is what releases openpyxl's own scratch file.


def _values(data: bytes, wanted: str | int | None, notes: list[str]) -> list[tuple[Any, ...]]:
    import openpyxl

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles.
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs store a wrong size.
        return list(map(tuple, _sheet(book.worksheets, wanted, notes).values))


def _sheet(sheets: list[Any], wanted: str | int | None, notes: list[str]) -> Any:
    titles = [sheet.title for sheet in sheets]
    if wanted is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        used = [sheet for sheet in visible if _has_rows(sheet, count=1, cells=1)]
        tables = [sheet for sheet in used if _has_rows(sheet, count=2, cells=2)]
        if len(used) <= 1:
            return (used or sheets)[0]
        if len(tables) != 1:
            raise InputError(
                f"it has the sheets {listing(titles)}; pick one with {option('sheet')}"
            )
        notes.append(f"of the sheets {listing(titles)}, {tables[0].title!r} was read")
        return tables[0]
    if str(wanted) in titles:
        return sheets[titles.index(str(wanted))]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    raise InputError(f"it has no sheet {wanted!r}; its sheets are {listing(titles)}")


def _has_rows(sheet: Any, count: int, cells: int) -> bool:
    """Whether a sheet has this many rows with this many filled cells."""
    rows = (row for row in sheet.values if len(row) - row.count(None) >= cells)
    return len(list(islice(rows, count))) == count


def _text(value: Any) -> str:
    if isinstance(value, float):
        # Unlike 1.234, 1.2340 cannot be taken for a number with a thousands separator.
        text = repr(value)
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def _storable(value: Any) -> Any:
    """A value as Excel can hold it: as text, where a number or a date would lose something."""
    if is_missing(value):
        return None
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int):
        return value if abs(value) < 10**15 else str(value)
    local_time = hasattr(value, "isoformat") and getattr(value, "tzinfo", None) is None
    return value if local_time else str(value)
