"""Writing a table so that it reads back the same, and a spreadsheet shows its text as text."""

import csv
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.files import PathLike, replacing
from ppl_nbe.tables.columns.cells import factorize
from ppl_nbe.tables.formats.escapes import escaped, is_formula
from ppl_nbe.tables.formats.options import file_format
from ppl_nbe.tables.formats.spreadsheet import write_sheet
from ppl_nbe.tables.frames import as_frame, column_arrays
from ppl_nbe.tables.labels import distinct_names

Destination = PathLike | TextIO
"""A path, whose ending picks the format, or an open stream, which gets CSV."""


def write_table(frame: Any, path: Destination) -> None:
    """Write a table without its index, atomically: as CSV or TSV (gzipped too), xlsx or Parquet.

    In CSV, text that a spreadsheet would run as a formula gets an apostrophe in front, and so do
    the labels "NA" and "?". `read_table` takes it off again. Numbers are written as they are.
    """
    frame, kind = as_frame(frame), format_of(path)
    if kind != "parquet":
        frame = _map_text(frame, lambda text: text if is_formula(text) else escaped(text))
        # A row with no values must not pass for a blank line.
        if frame.shape[1] and (empty := frame.isna().all(axis=1).to_numpy()).any():
            frame.isetitem(0, np.where(empty, "?", frame.iloc[:, 0].astype(object)))
    write_cells(frame, path)


def write_cells(
    cells: pd.DataFrame, path: Destination, *, header: bool = True, separator: str | None = None
) -> None:
    """Like `write_table`, for cells taken from a file: nothing but a formula is changed."""
    kind = format_of(path)
    with nullcontext(path) if hasattr(path, "write") else replacing(path) as file:
        if kind == "xlsx":
            write_sheet(cells, file, header)
        elif kind == "parquet":
            _write_parquet(cells, file)
        else:
            _write_delimited(cells, file, header, "\t" if kind == "tsv" else separator or ",")


def format_of(path: Any) -> str:
    """The format that `write_table` would write, or an error if it cannot."""
    if hasattr(path, "write"):
        return "csv"
    kind = file_format(Path(path))
    if kind == "arff" or (kind in ("xlsx", "parquet") and str(path).lower().endswith(".gz")):
        raise InputError(f"cannot write {path}: use .csv, .tsv, .csv.gz, .xlsx or .parquet")
    return kind


def _write_delimited(cells: pd.DataFrame, file: Any, header: bool, separator: str) -> None:
    cells = _map_text(cells, lambda text: f"'{text}" if is_formula(text) else text)
    # Quotes keep a lone column's spaces and semicolons from looking like separators, and a
    # carriage return from ending its row.
    returns = any("\r" in str(label) for labels in _labels(cells).values() for label in labels)
    quoting = csv.QUOTE_NONNUMERIC if cells.shape[1] == 1 or returns else csv.QUOTE_MINIMAL
    packing = "gzip" if isinstance(file, Path) and file.suffix.lower() == ".gz" else None
    style = {"sep": separator, "quoting": quoting, "lineterminator": "\n", "compression": packing}
    cells.to_csv(file, header=header, index=False, **style)


def _write_parquet(frame: pd.DataFrame, path: Any) -> None:
    frame = frame.set_axis(distinct_names(map(str, frame.columns)), axis=1)
    for position, labels in _labels(frame).items():
        if len({float if type(x) is int else type(x) for x in labels}) > 1:  # It needs one type.
            frame.isetitem(position, frame.iloc[:, position].astype("string"))
    frame.to_parquet(path, index=False)


def _map_text(frame: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """A copy with `change` applied to the text among the names and the cells."""

    def changed(label: Any) -> Any:
        return change(label) if isinstance(label, str) else label

    result = frame.rename(columns=changed)
    for position, labels in _labels(frame).items():
        if any(changed(label) is not label for label in labels):
            result.isetitem(position, np.fromiter(map(changed, frame.iloc[:, position]), object))
    return result


def _labels(frame: pd.DataFrame) -> dict[int, list[Any]]:
    """The distinct values of each column that may hold text, by its position."""
    columns = enumerate(column_arrays(frame))
    return {position: factorize(x)[1] for position, x in columns if x.dtype.kind in "OU"}
