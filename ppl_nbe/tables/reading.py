"""Reading a table from a file."""

import gzip
import io
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit

from ppl_nbe.errors import DataWarning, InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.formats import rows
from ppl_nbe.tables.formats.delimited import Grid, read_delimited
from ppl_nbe.tables.formats.escapes import unescaped
from ppl_nbe.tables.formats.options import MISSING_MARKS, ReadOptions, file_format, option
from ppl_nbe.tables.formats.spreadsheet import read_sheet
from ppl_nbe.tables.formats.values import text_array, typed_columns
from ppl_nbe.tables.formats.weka import read_arff
from ppl_nbe.tables.labels import Label, distinct_names, repeated_names

# What the libraries raise between them on a damaged file. XML errors are SyntaxErrors.
_DAMAGE = (
    EOFError,
    LookupError,
    OSError,
    SyntaxError,
    TypeError,
    ValueError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
)


class TableFile(NamedTuple):
    """A table, with what it takes to write it back as it came.

    Attributes:
        frame: The typed table.
        cells: Gives the same rows and columns as the file spells them. None for a format that
            stores each column's type, where they are those of `frame`.
        separator: None unless the file is delimited text, and so `cells` all text.
    """

    frame: pd.DataFrame
    cells: Callable[[], pd.DataFrame] | None = None
    header: bool = True
    separator: str | None = None
    decimal: str = "."


def read_table(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    skip_rows: Collection[int] = (),
    missing_marks: Collection[str] = MISSING_MARKS,
    keep_empty_rows: bool = False,
) -> pd.DataFrame:
    """Read an xlsx, Parquet or ARFF file, or any other as delimited text; gzipped or not.

    An option left at None is taken from the file. Where the file could be read in two ways, an
    `InputError` names the option that settles it. A `DataWarning` names what was skipped.

    Args:
        separator: The character between cells; a space stands for any run of spaces and tabs.
        decimal: "." or ",".
        header: Whether the first row names the columns. If not, they are numbered from 0.
        encoding: Needed for anything but UTF-8, Windows-1252 and files with a byte-order mark.
        sheet: A worksheet's name, or its number from 1.
        skip_rows: Rows to leave out, numbered from 1 as in an editor or a spreadsheet.
        missing_marks: What stands for a missing value, besides an empty cell.
        keep_empty_rows: Keep rows of bare separators, as rows of missing values.
    """
    options = ReadOptions(
        separator, decimal, header, encoding, sheet, skip_rows, missing_marks, keep_empty_rows
    )
    frame = open_table(path, options).frame
    pa.default_memory_pool().release_unused()  # The text took more room than the table does.
    return frame


def open_table(path: PathLike, options: ReadOptions) -> TableFile:
    """Like `read_table`, keeping the cells as they are written."""
    notes: list[str] = []
    try:
        table = _read(Path(path).expanduser(), options, notes)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or in another format ({error})"
        raise InputError(f"cannot read {path}: {' '.join(cause.split())}") from error
    for note in notes:
        warnings.warn(f"{Path(path).name}: {note}", DataWarning, stacklevel=3)
    return table


def _read(path: Path, options: ReadOptions, notes: list[str]) -> TableFile:
    match file_format(path):
        case "parquet":
            frame = pd.read_parquet(io.BytesIO(_content(path)))
            numbered = not any(frame.index.names) and frame.index.dtype.kind in "iu"
            frame = frame.reset_index(drop=numbered, allow_duplicates=True)
        case "arff":
            frame = read_arff(_text(path, options.encoding, notes))
        case "xlsx":
            grid, stored = read_sheet(_content(path), options, notes)
            return _from_grid(grid, options, notes, stored)
        case _:
            grid = read_delimited(_text(path, options.encoding, notes).encode(), options, notes)
            return _from_grid(grid, options, notes)
    return TableFile(frame)


def _content(path: Path) -> bytes:
    data = path.read_bytes()
    if not data:
        raise InputError("the file is empty")
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def _text(path: Path, encoding: str | None, notes: list[str]) -> str:
    decoded = UnicodeDammit(
        _content(path), [encoding] if encoding else [], user_encodings=["utf-8", "cp1252"]
    )
    used = str(decoded.original_encoding)
    if decoded.contains_replacement_characters or (encoding and used != encoding.lower()):
        raise InputError(f"it is not {encoding or 'UTF-8'} text; set {option('encoding')}")
    if not encoding and not used.startswith("utf"):
        notes.append(f"read as {used}; if letters look wrong, set {option('encoding')}")
    return decoded.unicode_markup or ""


def _from_grid(
    grid: Grid, options: ReadOptions, notes: list[str], stored: pd.DataFrame | None = None
) -> TableFile:
    """Keep a grid's records and its named or filled columns, and give the columns their types."""
    dropped = rows.repeated_headers(grid.header, grid.columns, notes)
    if not options.keep_empty_rows:
        dropped = np.union1d(dropped, rows.rows_equal_to([""] * len(grid.columns), grid.columns))
    kept = np.delete(np.arange(len(grid.columns[0])), dropped)
    if len(kept) == 0:
        raise InputError("the file has a header but no rows")
    used = _used_columns(grid)
    columns = [grid.columns[j].take(kept) if len(dropped) else grid.columns[j] for j in used]
    written = None if grid.header is None else [grid.header[j] for j in used]
    names = _names(written, len(used), notes)

    arrays, decimal = typed_columns(names, columns, grid.separator, options, notes)
    if rows.has_total_label(columns) and rows.ends_in_totals(_frame(arrays, names), notes):
        kept, columns = kept[:-1], [column[:-1] for column in columns]
        arrays, decimal = typed_columns(names, columns, grid.separator, options, [])

    def cells() -> pd.DataFrame:
        if stored is None:
            return _frame(list(map(text_array, columns)), written or names)
        return stored.iloc[kept, used].reset_index(drop=True).set_axis(written or names, axis=1)

    return TableFile(_frame(arrays, names), cells, written is not None, grid.separator, decimal)


def _used_columns(grid: Grid) -> list[int]:
    """Leave out the nameless, blank columns that a separator at the end of each line makes."""

    def is_blank(j: int) -> bool:
        return len(rows.rows_equal_to([""], [grid.columns[j]])) == len(grid.columns[j])

    used = list(range(len(grid.columns)))
    if grid.header is not None:
        return [j for j in used if grid.header[j].strip() or not is_blank(j)]
    while len(used) > 1 and is_blank(used[-1]):
        used.pop()
    return used


def _names(header: list[str] | None, width: int, notes: list[str]) -> Sequence[Label]:
    if header is None or [cell.strip() for cell in header] == list(map(str, range(width))):
        return range(width)
    names: list[Label] = [
        unicodedata.normalize("NFC", unescaped(cell.strip().lstrip("\ufeff"))) or f"Unnamed: {j}"
        for j, cell in enumerate(header)
    ]
    notes += repeated_names(names)
    return distinct_names(names)


def _frame(arrays: list[Any], names: Sequence[Label]) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(arrays)), copy=False).set_axis(names, axis=1)
