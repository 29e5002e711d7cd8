"""Where a table starts in a grid of cells, and whether its first row names the columns."""

import math
from collections import Counter
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.formats.options import option
from ppl_nbe.tables.labels import NO_NUMBER, as_number

HEAD_ROWS = 300
"""The rows from which the layout is decided."""

_JUDGED_COLUMNS = 40
_MOST_TITLE_ROWS = 30

# Rough log odds that a row is a header, from one of its cells and the column below.
_WORD_OVER_NUMBERS = 6.0
_NEW_WORD = 2.5
_KNOWN_WORD = -3.0
_USUAL_NUMBER = -4.0

_HEADER_ODDS, _DATA_ODDS = 2.0, -1.0


class Row(NamedTuple):
    """The cells of a row, and its number as an editor or a spreadsheet shows it."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    def __str__(self) -> str:
        shown = [cell.strip()[:30] for cell in self.cells if cell.strip()]
        return f"row {self.number} ({listing(shown, most=4)})"


class Layout(NamedTuple):
    """The header's cells if there is one, the number of columns, and the first row of data."""

    header: list[str] | None
    width: int
    first_row: int


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells in a row; of equals, the one seen last."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def find_layout(head: list[Row], header: bool | None, notes: list[str]) -> Layout:
    """Pass over any titles and find the header, given the first rows that are not blank."""
    if not head:
        raise InputError("the file is empty")
    width = usual_width(head)
    used = [j for j in range(width) if any("".join(row.cells[j : j + 1]).strip() for row in head)]
    start = _header_below_titles(head, used, width) if header is not False else 0
    while not start and _is_title(head, used, width):
        notes.append(f"{head[0]} is not part of the table and was skipped")
        title, head = head[0], head[1:]
        adjoins = title.number + 1 == head[0].number and len(title.cells) + 1 == width
        if adjoins and header is None and sum(_votes(head, used)) < 0:
            raise wrong_width(head[0], len(title.cells))
    notes += [f"{row} is above the header and was skipped" for row in head[:start]]
    head = head[start:]
    if len(head[0].cells) <= max(used, default=0) or "".join(head[0].cells[width:]).strip():
        raise wrong_width(head[0], width)

    if not (_is_header(head, used) if header is None else header):
        if header is None and _could_be_names(head[0]):
            notes.append(
                f"{head[0]} was read as data, since its words recur below; "
                "if it is a header, pass header=True (--header)"
            )
        return Layout(None, width, head[0].number)
    if len(head) == 1:
        raise InputError("the file has a header but no rows")
    if len(head) > 2 and _is_second_header(head, used):
        raise InputError(
            f"{head[1]} looks like units or a second header; "
            f"leave it or the row above out with {option('skip_rows')}"
        )
    return Layout([*head[0].cells, *[""] * width][:width], width, head[0].number + 1)


def wrong_width(row: Row, width: int) -> InputError:
    return InputError(
        f"{row} has {len(row.cells)} cell(s) where {width} are expected; mend it, leave it out "
        f"with {option('skip_rows')}, or set {option('separator')}"
    )


def _is_title(rows: list[Row], used: list[int], width: int) -> bool:
    """Whether the first row is short, or has one cell, which is a word over numbers."""
    if len(rows[0].cells) < width:
        return 2 * rows[0].filled <= width
    return rows[0].filled == 1 and len(used) > 2 and _WORD_OVER_NUMBERS in _votes(rows, used)


def _header_below_titles(head: list[Row], used: list[int], width: int) -> int:
    """The position of a full row that is plainly a header and has only titles above it, or 0."""
    for position, row in enumerate(head[:_MOST_TITLE_ROWS]):
        # The column that pandas and R write for their index has no name.
        full = len(used) - (len(used) > 2 and not "".join(row.cells[:1]).strip())
        if len(row.cells) <= width and row.filled >= full:
            odds = sum(_votes(head[position:], used)) if position else 0
            sparse = all(above.filled == 1 for above in head[:position])
            return position if odds >= _HEADER_ODDS or (odds >= 0 and sparse) else 0
        if len(row.cells) <= width and row.filled > max(2, len(used) / 2):
            break
    return 0


def _is_header(rows: list[Row], used: list[int]) -> bool:
    votes = _votes(rows, used)
    cells = [rows[0].cells[j].strip() for j in used]
    numbers = [x for x in map(_number, cells) if x is not None and not math.isnan(x)]
    odds = sum(votes) + (0 if numbers else _HEADER_ODDS)
    if odds >= _HEADER_ODDS:
        return True

    counted = [str(j) for j in range(len(numbers))]  # The names that pandas gives by default.
    numbered = len(numbers) > 1 and cells in (counted, ["", *counted])
    if numbered and (len(numbers) >= 5 or not _all_recur(rows, used)):
        return True
    steps = {round(second - first, 9) for first, second in pairwise(numbers)}
    evenly = len(steps) == 1 and steps != {0} and len(numbers) >= len(cells) - 1
    series = evenly and (len(numbers) > 2 or all(x in range(1900, 2100) for x in numbers))
    if odds <= _DATA_ODDS and not (numbered or series or _WORD_OVER_NUMBERS in votes):
        return False
    raise InputError(
        f"cannot tell whether {rows[0]} is a header or data; "
        "pass header=True or False (--header or --no-header)"
    )


def _is_second_header(rows: list[Row], used: list[int]) -> bool:
    """Whether the second row is new words that stand over numbers, or apart from the first row."""
    first, second, third = rows[:3]
    if any(cell[:1].isdigit() and as_number(cell) is not None for cell in second.cells):
        return False
    votes = _votes(rows[1:], used)
    apart = second.number - first.number > third.number - second.number
    new = min(votes, default=0) >= 0 and sum(vote > 0 for vote in votes) > 1
    return new and (apart or _WORD_OVER_NUMBERS in votes)


def _could_be_names(row: Row) -> bool:
    cells = [cell.strip() for cell in row.cells]
    return len(set(cells)) == len(cells) and all(_number(cell) is None for cell in cells)


def _all_recur(rows: list[Row], used: list[int]) -> bool:
    top, *below = (row.cells for row in rows)
    return all(any(cells[j : j + 1] == top[j : j + 1] for cells in below) for j in used)


def _votes(rows: list[Row], used: list[int]) -> list[float]:
    """How much each cell of the first row differs from the column below it."""
    top = rows[0].cells
    below = [row.cells for row in rows[1:]]
    # Files that were joined end to end repeat their header, which must not make it look usual.
    if 10 * below.count(top) < len(below):
        below = [cells for cells in below if cells != top]
    judged = [j for j in used[:_JUDGED_COLUMNS] if j < len(top)]
    columns = list(islice(zip_longest(top, *below, fillvalue=""), max(judged, default=0) + 1))
    return [_vote(top[j].strip(), Counter(map(str.strip, columns[j][1:]))) for j in judged]


def _vote(cell: str, column: Counter[str]) -> float:
    if cell in NO_NUMBER:
        return _KNOWN_WORD if cell == "?" else 0.0
    values = {text: _number(text) for text in column if text not in NO_NUMBER}
    numbers = [number for number in values.values() if number is not None]
    cells = sum(column[text] for text in values)
    words = sum(column[text] for text, number in values.items() if number is None)
    numeric = cells > 0 and 5 * words <= cells

    if (number := _number(cell)) is not None:
        if numeric and cells >= 10:
            span = max(max(numbers) - min(numbers), 1)
            return _USUAL_NUMBER if min(numbers) - span <= number <= max(numbers) + span else 0.0
        return _USUAL_NUMBER if numbers or not cells else 0.0
    if cell in values:
        return _KNOWN_WORD
    if numeric:
        return _WORD_OVER_NUMBERS
    # Good-Turing: a new label is as likely as the share of cells whose label occurs once.
    once = sum(column[text] == 1 for text in values)
    return min(_NEW_WORD, math.log((cells + 1) / (once + 1)))


def _number(cell: str) -> float | None:
    """A cell's number, whichever its decimal mark: only its rough size matters here."""
    number = as_number(cell)
    if number is None and cell[-1].isdigit():
        whole, _, fraction = "".join(cell.split()).replace(",", ".").rpartition(".")
        if whole.count(".") < 2 or "," in cell or not whole:
            number = as_number(f"{whole.replace('.', '')}.{fraction}" if whole else fraction)
    return number
