"""CSV, TSV and their kin, as columns of text.

Arrow parses a regular file. Python's `csv` reads the first rows of every file, and the whole of
one that Arrow would refuse or misread, since it can say which line is at fault.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.threads import thread_count
from ppl_nbe.tables.formats.layout import (
    HEAD_ROWS,
    Layout,
    Row,
    find_layout,
    usual_width,
    wrong_width,
)
from ppl_nbe.tables.formats.options import ReadOptions, option
from ppl_nbe.tables.labels import as_number

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_CELLS_AT_A_TIME = 500_000


class Grid(NamedTuple):
    """A table's cells as they are written: its header if it has one, and its columns."""

    header: list[str] | None
    columns: list[pa.ChunkedArray]
    separator: str | None = None


def read_delimited(data: bytes, options: ReadOptions, notes: list[str]) -> Grid:
    """Parse UTF-8 text."""
    if data.count(b"\0", 0, 200) > 1:
        raise InputError(f"it is not text; if it is UTF-16, say so with {option('encoding')}")
    separator = options.separator or _separator(data, options.skip_rows)
    layout = find_layout(_head(data, separator, options.skip_rows), options.header, notes)
    regular = max(options.skip_rows, default=0) < layout.first_row
    columns = _parse_regular(data, separator, layout) if regular else None
    if columns is None:
        rows = _rows(data, separator, options.skip_rows)
        columns = text_columns((r for r in rows if r.number >= layout.first_row), layout.width)
    return Grid(layout.header, columns, separator)


def text_columns(rows: Iterable[Row], width: int) -> list[pa.ChunkedArray]:
    """Turn rows into columns, a batch at a time. Blank cells past the last column are dropped."""

    def fitted(row: Row) -> list[str]:
        if len(row.cells) == width:
            return row.cells
        if row.filled and (len(row.cells) < width or "".join(row.cells[width:]).strip()):
            raise wrong_width(row, width)
        return [*row.cells, *[""] * width][:width]

    cells = map(fitted, rows)
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while batch := list(islice(cells, max(1, _CELLS_AT_A_TIME // width))):
        for chunk, column in zip(chunks, zip(*batch, strict=True), strict=True):
            chunk.append(pa.array(column, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]


def _separator(data: bytes, skipped: Collection[int]) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    heads: dict[str, list[Row]] = {}
    agreement: dict[str, float] = {}
    for separator in "\t;|, ":
        if separator == " " and agreement and not _has_aligned_numbers(data):
            continue
        if data.find(separator.encode(), 0, 1 << 20) < 0:
            continue
        try:
            head = _head(data, separator, skipped, 100)
        except InputError:
            continue
        head = heads[separator] = [row for row in head if row.cells[0][:1] != "#"] or head
        if head and (width := usual_width(head)) > 1:
            agreement[separator] = sum(len(row.cells) == width for row in head) / len(head)
    # Spaces also part the words of a single column's labels.
    if " " in agreement and not _is_spaced_table(heads[" "], agreement[" "]):
        del agreement[" "]
    best = [mark for mark in agreement if agreement[mark] == max(agreement.values())] or [","]
    if best[-1] == " " and best[0] in "\t ":
        return " "
    rivals = [mark for mark in best[1:] if mark != " "]
    if rivals and best[0] != "\t" and (rivals != [","] or _has_word_commas(heads[best[0]])):
        raise InputError(
            f"both {best[0]!r} and {rivals[0]!r} could separate the cells; "
            f"set {option('separator')}"
        )
    return best[0]


def _has_aligned_numbers(data: bytes) -> bool:
    return re.match(rb"\s*[-+.\d]+ {2,}[-+.\d]", data) is not None


def _is_spaced_table(head: list[Row], agreement: float) -> bool:
    last = head[-1].cells
    numbers = any(as_number(cell) is not None for cell in last)
    return (agreement == 1 and (numbers or len(last) > 2)) or (agreement > 0.8 and len(last) > 3)


def _has_word_commas(head: list[Row]) -> bool:
    """Whether some comma cannot be a decimal mark."""
    return any(re.search(r"(?<!\d),|,(?!\d)", cell) for row in head for cell in row.cells)


def _head(
    data: bytes, separator: str, skipped: Collection[int], count: int = HEAD_ROWS
) -> list[Row]:
    rows = _rows(data, separator, skipped)
    return list(islice((row for row in rows if "".join(row.cells).strip()), count))


def _rows(data: bytes, separator: str, skipped: Collection[int]) -> Iterator[Row]:
    """Every row but the blank lines, numbered by the line on which it starts."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        for number, line in enumerate(text, 1):
            if number in skipped:
                line = "\n"
            elif separator == " ":
                line = line.replace("\t", " ").strip() + "\n"
            taken.append(line)
            yield line

    number = 1
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1 or taken[0].count('"') % 2:
                # A stray quote swallows the rows up to the next one, unless parsing is strict.
                next(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            if len(cells) > 1 or taken[0].strip():
                yield Row(number, cells)
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(
            f"row {number} has a quote that is not closed properly ({error})"
        ) from error


def _parse_regular(data: bytes, separator: str, layout: Layout) -> list[pa.ChunkedArray] | None:
    """The columns by Arrow; None if a row is ragged or the quoting needs a closer look."""
    start = 0
    for line in islice(_LINE.finditer(data), layout.first_row - 1):
        start = line.end()
    quoted = data.find(b'"', start) >= 0
    if (
        separator == " "
        or not separator.isascii()
        or (quoted and _has_loose_quotes(data, separator))
    ):
        return None
    names = list(map(str, range(layout.width)))
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(data)[start:],
            pa.csv.ReadOptions(
                column_names=names, use_threads=thread_count() > 1, block_size=1 << 24
            ),
            pa.csv.ParseOptions(delimiter=separator, newlines_in_values=quoted),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and table.num_rows != data.count(b"\n", start, -1) + 1:
        return None
    return table.columns


def _has_loose_quotes(data: bytes, separator: str) -> bool:
    """Whether a quote is unpaired, or opens after a space, where Arrow takes it as a letter."""
    spaced = re.search(rb'%s +"' % re.escape(separator.encode()), data) if b' "' in data else None
    return spaced is not None or data.count(b'"') % 2 == 1
