"""Reading a table from a file."""

import gzip
import io
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit

from ppl_nbe.errors import DataWarning, InputError
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.formats.delimited import read_delimited
from ppl_nbe.tables.formats.escapes import unescaped
from ppl_nbe.tables.formats.options import ReadOptions, file_format, option
from ppl_nbe.tables.formats.records import records
from ppl_nbe.tables.formats.spreadsheet import read_sheet
from ppl_nbe.tables.formats.values import States, typed_frame
from ppl_nbe.tables.formats.weka import read_arff
from ppl_nbe.tables.labels import Label, distinct_names

# What the libraries raise between them on a damaged file. XML errors are SyntaxErrors.
_DAMAGE = (EOFError, LookupError, OSError, SyntaxError, TypeError, ValueError)
_BAD_PACKING = (pa.ArrowException, zipfile.BadZipFile, zlib.error)


class TableFile(NamedTuple):
    """A table, with what it takes to write it back as it came.

    `cells` gives the same rows and columns as the file spells them, unless the format stores each
    column's type. They are all text if there is a `separator`.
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
    missing_marks: Collection[str] | None = None,
    keep_empty_rows: bool = False,
) -> pd.DataFrame:
    """Read an xlsx, Parquet or ARFF file, or any other as delimited text; gzipped or not.

    An option left at None is taken from the file. Where the file could be read in two ways, an
    `InputError` names the option that settles it. A `DataWarning` names what was skipped.

    Args:
        separator: The character between cells; a space stands for any run of spaces and tabs.
        decimal: "." or ",".
        header: Whether the first row names the columns. If not, they are numbered from 0.
            A row such as 2019,2020 could be either, and needs this.
        encoding: Needed for anything but UTF-8, Windows-1252 and files with a byte-order mark.
        sheet: A worksheet's name, or its number from 1.
        skip_rows: Rows to leave out, numbered from 1 as in an editor or a spreadsheet.
        missing_marks: What stands for a missing value, besides an empty cell. By default
            "?" does, and so does NA unless it could be a label.
        keep_empty_rows: Keep rows of bare separators, as rows of missing values.
    """
    options = ReadOptions(
        separator, decimal, header, encoding, sheet, skip_rows, missing_marks, keep_empty_rows
    )
    frame = open_table(path, options).frame
    pa.default_memory_pool().release_unused()  # The text took more room than the table does.
    return frame


def open_table(path: PathLike, options: ReadOptions, states: States | None = None) -> TableFile:
    """Like `read_table`, keeping the cells as they are written, and any of a model's `states`."""
    notes: list[str] = []
    try:
        table = _read(Path(path).expanduser(), options, states or {}, notes)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except (*_DAMAGE, *_BAD_PACKING) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or in another format ({error})"
        raise InputError(f"cannot read {path}: {' '.join(cause.split())}") from error
    for note in notes:
        warnings.warn(f"{Path(path).name}: {note}", DataWarning, stacklevel=3)
    return table


def _read(path: Path, options: ReadOptions, states: States, notes: list[str]) -> TableFile:
    kind, stored = file_format(path), None
    if not (data := path.read_bytes()):
        raise InputError("the file is empty")
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    if kind == "parquet":
        return TableFile(_read_parquet(data))
    if kind == "arff":
        return TableFile(read_arff(_text(data, options.encoding, notes), notes))
    if kind == "xlsx":
        grid, stored = read_sheet(data, options, notes)
    else:
        grid = read_delimited(_text(data, options.encoding, notes).encode(), options, notes)

    rows, used = records(grid, options.keep_empty_rows, notes)
    header = grid.header and [grid.header[j] for j in used]
    names = _names(header, len(used), notes)
    text = pa.table({str(j): grid.columns[j] for j in used})
    text = text.take(rows) if len(rows) < len(text) else text
    frame, decimal = typed_frame(grid._replace(columns=text.columns), names, options, states, notes)

    def cells() -> pd.DataFrame:
        written = text.to_pandas() if stored is None else stored.iloc[rows, used]
        return written.set_axis(header or names, axis=1).set_axis(frame.index)

    return TableFile(frame, cells, header is not None, grid.separator, decimal)


def _read_parquet(data: bytes) -> pd.DataFrame:
    frame = pd.read_parquet(io.BytesIO(data))
    # Whole numbers beside a null come as floats, which round the long ones.
    if long := [name for name, x in frame.select_dtypes(float).items() if x.abs().max() >= 2**53]:
        frame[long] = pd.read_parquet(io.BytesIO(data), dtype_backend="numpy_nullable")[long]
    numbered = not any(frame.index.names) and frame.index.dtype.kind in "iu"
    return frame.reset_index(drop=numbered, allow_duplicates=True)


def _text(data: bytes, encoding: str | None, notes: list[str]) -> str:
    named = [encoding] if encoding else []
    decoded = UnicodeDammit(data, named, user_encodings=["utf-8", "cp1252"])
    used = str(decoded.original_encoding)
    if decoded.contains_replacement_characters or (encoding and used != encoding.lower()):
        raise InputError(f"it is not {encoding or 'UTF-8'} text; set {option('encoding')}")
    if not encoding and not used.startswith("utf"):
        notes.append(f"read as {used}; if letters look wrong, set {option('encoding')}")
    return decoded.unicode_markup or ""


def _names(header: list[str] | None, width: int, notes: list[str]) -> list[Label]:
    names = [unescaped(cell.strip().lstrip("\ufeff")) for cell in header or []]
    if names in ([], list(map(str, range(width)))):
        return list(range(width))
    return distinct_names((name or f"Unnamed: {j}" for j, name in enumerate(names)), notes)
