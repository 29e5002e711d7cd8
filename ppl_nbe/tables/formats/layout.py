"""Where a table starts in a grid of cells, and whether its first row names the columns."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

import pyarrow as pa

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.formats.options import option
from ppl_nbe.tables.labels import NO_NUMBER, as_number

# Rough log odds that a row is a header, from one of its cells and the column below.
_WORD_OVER_NUMBERS, _NEW_WORD, _KNOWN_WORD, _USUAL_NUMBER = 6.0, 2.5, -3.0, -4.0
_HEADER_ODDS, _DATA_ODDS = 2.0, -1.0


class Row(NamedTuple):
    """The cells of a row, and its number as an editor or a spreadsheet shows it."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return list(filter(None, map(str.strip, self.cells)))

    def __str__(self) -> str:
        return f"row {self.number} ({listing((cell[:30] for cell in self.filled), most=4)})"

    def fitted(self, width: int) -> list[str]:
        """So many cells. Only a blank row may be short, and only blank cells may be extra."""
        if len(self.cells) == width:
            return self.cells
        if self.filled and (len(self.cells) < width or "".join(self.cells[width:]).strip()):
            raise InputError(
                f"{self} has {len(self.cells)} cell(s) where {width} are expected; mend it, "
                f"leave it out with {option('skip_rows')}, or set {option('separator')}"
            )
        return [*self.cells, *[""] * width][:width]


class Grid(NamedTuple):
    """A table as text. With `quotes_text`, labels are in quotes and NA is not, as R writes them."""

    header: list[str] | None
    columns: list[pa.ChunkedArray]
    separator: str | None = None
    quotes_text: bool = False


def first_rows(rows: Iterable[Row], count: int = 300) -> tuple[list[Row], int]:
    """The first rows that are not blank, and their commonest number of cells."""
    head = list(islice((row for row in rows if "".join(row.cells).strip()), count))
    widths = Counter(len(row.cells) for row in reversed(head))
    return head, max(widths, key=widths.__getitem__, default=0)


def text_columns(rows: Iterable[Row], width: int) -> list[pa.ChunkedArray]:
    """Turn rows into columns, a batch at a time."""
    cells, batches = (row.fitted(width) for row in rows), []
    while batch := list(islice(cells, 1 + 500_000 // width)):
        batches.append([pa.array(column, pa.string()) for column in zip(*batch, strict=True)])
    return list(map(pa.chunked_array, zip(*batches, strict=True)))


def find_layout(
    rows: Iterable[Row], header: bool | None, notes: list[str]
) -> tuple[list[str] | None, int, int]:
    """The header if there is one, the number of columns, and the number of the first record."""
    head, width = first_rows(rows)
    if not head:
        raise InputError("the file is empty")
    used = [j for j in range(width) if any("".join(row.cells[j : j + 1]).strip() for row in head)]
    start = _titles(head, used, width, header)
    notes += [f"{row} is above the header or table and was skipped" for row in head[:start]]
    first, *below = head = head[start:]
    names = [*first.fitted(max(used) + 1 if len(first.cells) < width else width), *[""] * width]
    if not (_is_header(head, used) if header is None else header):
        if header is None and len({x for x in first.filled if rough_number(x) is None}) == width:
            doubt = f"{first} was read as data, since its words recur below"
            notes.append(f"{doubt}; if it is a header, pass header=True (--header)")
        return None, width, first.number
    if not below:
        raise InputError("the file has a header but no rows")
    if len(below) > 1 and _is_second_header(head, used):
        doubt = f"{below[0]} looks like units or a second header"
        raise InputError(f"{doubt}; leave it or the row above out with {option('skip_rows')}")
    return names[:width], width, first.number + 1


def _titles(head: list[Row], used: list[int], width: int, header: bool | None) -> int:
    """The number of rows above the table: sparse ones over a plain header, or else short ones."""
    for start, row in enumerate(head[:30] if header is not False else []):
        # The column that pandas and R write for their index has no name.
        full = len(row.filled) >= len(used) - (len(used) > 2 and not row.cells[0].strip())
        if len(row.cells) <= width and (full or len(row.filled) > max(2, len(used) / 2)):
            least = 0 if all(len(above.filled) == 1 for above in head[:start]) else _HEADER_ODDS
            if full and start and sum(_votes(head[start:], used)) >= least:
                return start
            break
    for start, (row, below) in enumerate(pairwise(head)):
        filled, short = len(row.filled), len(row.cells) < width
        lone = filled == 1 and len(used) > 2 and _WORD_OVER_NUMBERS in _votes(head[start:], used)
        if not (2 * filled <= width if short else lone):
            return start
        adjoins = (below.number - row.number, width - len(row.cells)) == (1, 1)
        unnamed = header is None and sum(_votes(head[start + 1 :], used)) < 0
        if adjoins and unnamed and row.cells[0] != "sep=":
            below.fitted(len(row.cells))  # It may be the header of rows that were cut wrongly.
    return len(head) - 1


def _is_header(rows: list[Row], used: list[int]) -> bool:
    votes, cells = _votes(rows, used), [rows[0].cells[j].strip() for j in used]
    numbers = [x for x in map(rough_number, cells) if x is not None and not math.isnan(x)]
    odds = sum(votes) + (0 if numbers else _HEADER_ODDS)
    counted = [str(j) for j in range(len(numbers))]  # The names that pandas gives by default.
    numbered = len(numbers) > 1 and cells in (counted, ["", *counted])
    recurs = (any(row.cells[j : j + 1] == [rows[0].cells[j]] for row in rows[1:]) for j in used)
    if odds >= _HEADER_ODDS or (numbered and (len(numbers) >= 5 or not all(recurs))):
        return True
    steps = {round(second - first, 9) for first, second in pairwise(numbers)}
    evenly = len(steps) == 1 and steps != {0} and len(numbers) >= len(cells) - 1
    series = evenly and (len(numbers) > 2 or all(x in range(1900, 2100) for x in numbers))
    if odds <= _DATA_ODDS and not (numbered or series or _WORD_OVER_NUMBERS in votes):
        return False
    remedy = "pass header=True or False (--header or --no-header)"
    raise InputError(f"cannot tell whether {rows[0]} is a header or data; {remedy}")


def _is_second_header(rows: list[Row], used: list[int]) -> bool:
    """Whether the second row is new words that stand over numbers, or apart from the first row."""
    (first, second, third), votes = rows[:3], _votes(rows[1:], used)
    apart = second.number - first.number > third.number - second.number
    new = min(votes, default=0) >= 0 and sum(vote > 0 for vote in votes) > 1
    words = not any(cell[:1].isdigit() and as_number(cell) is not None for cell in second.cells)
    return words and new and (apart or _WORD_OVER_NUMBERS in votes)


def _votes(rows: list[Row], used: list[int]) -> list[float]:
    """How much each of the first row's first 40 cells differs from the column below it."""
    top, *below = (row.cells for row in rows)
    # Files that were joined end to end repeat their header, which must not make it look usual.
    if 10 * below.count(top) < len(below):
        below = [cells for cells in below if cells != top]
    columns = list(islice(zip_longest(top, *below, fillvalue=""), max(used[:40]) + 1))
    return [_vote(*map(str.strip, columns[j])) for j in used[:40] if j < len(top)]


def _vote(cell: str, *below: str) -> float:
    if cell in NO_NUMBER:
        return _KNOWN_WORD if cell == "?" else 0.0
    counts = Counter(text for text in below if text not in NO_NUMBER)
    numbers = {text: x for text in counts if (x := rough_number(text)) is not None}
    numeric = 5 * sum(counts[text] for text in numbers) >= 4 * counts.total() > 0
    if (number := rough_number(cell)) is None:
        # Good-Turing: a new label is as likely as the share of cells whose label occurs once.
        new = min(_NEW_WORD, math.log((counts.total() + 1) / ([*counts.values()].count(1) + 1)))
        return _KNOWN_WORD if cell in counts else _WORD_OVER_NUMBERS if numeric else new
    if numeric and counts.total() >= 10:
        low, high = min(numbers.values()), max(numbers.values())
        return _USUAL_NUMBER * (max(low - number, number - high) <= max(high - low, 1))
    return _USUAL_NUMBER if numbers or not counts else 0.0


def rough_number(cell: str) -> float | None:
    """A cell's number, whichever its decimal mark: only its rough size matters here."""
    number = as_number(cell)
    return as_number(re.sub(r"[.'\s]", "", cell).replace(",", ".")) if number is None else number
