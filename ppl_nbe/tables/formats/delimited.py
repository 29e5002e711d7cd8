"""CSV, TSV and their kin, as columns of text.

Arrow parses a regular file. Python's `csv` reads the first rows of every file, and the whole of
one that Arrow would refuse or misread, since it can say which line is at fault.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from ppl_nbe.errors import InputError
from ppl_nbe.runtime.threads import thread_count
from ppl_nbe.tables.formats.layout import Grid, Row, find_layout, first_rows, text_columns
from ppl_nbe.tables.formats.options import ReadOptions, option
from ppl_nbe.tables.labels import as_number


def read_delimited(data: bytes, options: ReadOptions, notes: list[str]) -> Grid:
    """Parse UTF-8 text."""
    if data.count(b"\0", 0, 200) > 1:
        raise InputError(f"it is not text; if it is UTF-16, say so with {option('encoding')}")
    skipped = options.skip_rows
    separator = options.separator or _separator(data, skipped)
    header, width, first = find_layout(_rows(data, separator, skipped), options.header, notes)
    rows = (row for row in _rows(data, separator, skipped) if row.number >= first)
    regular = max(skipped, default=0) < first and _by_arrow(data, separator, width, first)
    columns = regular or text_columns(rows, width)
    quoted = data.startswith(b'"') and data.count(b'"') >= data.count(b"\n") + 2 * width
    return Grid(header, columns, separator, quoted and b'"NA"' not in data)


def _separator(data: bytes, skipped: Collection[int]) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    heads, agreement = {}, dict[str, float]()
    aligned = re.match(rb"\s*[-+.\d]+ {2,}[-+.\d]", data)
    for mark in "\t;|, ":
        if data.find(mark.encode(), 0, 1 << 20) < 0 or (mark == " " and agreement and not aligned):
            continue
        with suppress(InputError):
            rows = (row for row in _rows(data, mark, skipped) if row.cells[0][:2] != "# ")
            head, width = first_rows(rows, 100)
            heads[mark] = head
            share = sum(len(row.cells) == width for row in head) / max(len(head), 1)
            if width > 1 and (mark != " " or _is_spaced_table(head[-1].cells, share)):
                agreement[mark] = share
    most = max(agreement.values(), default=0)
    best, *rivals = [mark for mark in agreement if agreement[mark] == most] or [","]
    if " " in rivals and best == "\t":
        return " "
    cells = (cell for row in heads.get(best, []) for cell in row.cells)
    if rivals and not any(re.search(r"(?<!\d),|,(?!\d)", cell) for cell in cells):
        rivals = [mark for mark in rivals if mark != ","]  # The commas are decimal marks.
    if best != "\t" and rivals[:1] not in ([], [" "]):
        doubt = f"both {best!r} and {rivals[0]!r} could separate the cells"
        raise InputError(f"{doubt}; set {option('separator')}")
    return best


def _is_spaced_table(cells: list[str], agreement: float) -> bool:
    """Whether spaces part cells, and not the words of a single column's labels."""
    plain = len(cells) > 2 or any(as_number(cell) is not None for cell in cells)
    return (agreement == 1 and plain) or (agreement > 0.8 and len(cells) > 3)


def _rows(data: bytes, separator: str, skipped: Collection[int]) -> Iterator[Row]:
    """Every row but the blank lines, numbered by the line on which it starts."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), 1):
            line = "\n" if number in skipped else line
            taken.append(line.replace("\t", " ").strip() + "\n" if separator == " " else line)
            yield taken[-1]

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
        raise InputError(f"row {number} has a quote that is not closed ({error})") from error


def _by_arrow(data: bytes, separator: str, width: int, first: int) -> list[pa.ChunkedArray]:
    """The columns; none if a row is ragged, or a quote is unpaired or comes after a space."""
    above = islice(re.finditer(rb"\r\n?|\n", data), first - 1)
    start, quotes = max((end.end() for end in above), default=0), data.count(b'"')
    spaced = quotes and re.search(rb'%s +"' % re.escape(separator.encode()), data)
    if separator == " " or not separator.isascii() or quotes % 2 or spaced:
        return []
    types, threads = dict.fromkeys(map(str, range(width)), pa.string()), thread_count() > 1
    with suppress(pa.ArrowInvalid):
        table = pa.csv.read_csv(
            pa.py_buffer(data)[start:],
            pa.csv.ReadOptions(column_names=list(types), use_threads=threads, block_size=1 << 24),
            pa.csv.ParseOptions(delimiter=separator, newlines_in_values=quotes > 0),
            pa.csv.ConvertOptions(column_types=types, check_utf8=False),
        )
        if not quotes or table.num_rows == data.count(b"\n", start, -1) + 1:
            return table.columns
    return []
