"""Columns whose values name things and measure nothing: codes, identifiers and free text."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.limits import MAX_STATES
from ppl_nbe.tables.columns.cells import Tally
from ppl_nbe.tables.labels import Label

_CODE_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|zip|(zip|post|postal)[\W_]?code)|id[\W_].*|unnamed: 0)|.*[a-z]I[Dd]"
)


def is_code_name(name: Label) -> bool:
    """Whether a column's name says that its numbers are labels and not amounts.

    Examples:
        >>> [is_code_name(name) for name in ("ID", "store_id", "userId", "zip code", "acid")]
        [True, True, True, True, False]
    """
    return isinstance(name, str) and _CODE_NAME.fullmatch(name.strip()) is not None


def are_padded(numbers: pa.Array) -> bool:
    """Whether zeros in front fill the shortest of these spellings to a width, as in 00037."""
    from_zero = numbers.filter(pc.starts_with(numbers, "0"))
    padded = from_zero.filter(pc.ascii_is_decimal(pc.utf8_slice_codeunits(from_zero, 1, 2)))
    digits = (pc.list_element(pc.split_pattern(text, "."), 0) for text in (padded, numbers))
    return len(padded) > 0 and len({pc.min(pc.utf8_length(text)).as_py() for text in digits}) == 1


def are_abbreviations(labels: Collection[Label]) -> bool:
    """Whether labels are like EU and APAC, so that NA could well be one of them."""
    short = sum(re.fullmatch("(?!YES$|NO$)[A-Z]{2,5}", str(label)) is not None for label in labels)
    return 2 * short >= max(len(labels), 1)


def are_identifiers(name: Label, found: Tally) -> bool:
    """Whether so few labels repeat that a new row would probably bring a new one."""
    distinct, cells = len(found.counts), found.counts.sum()
    if distinct == cells:
        return distinct >= (3 if is_code_name(name) else 10 if found.words.any() else 13)
    return distinct > MAX_STATES or (distinct >= 20 and 2 * distinct > cells)


def are_row_numbers(found: Tally, rows: int) -> bool:
    """Whether integers number the rows, each once and with no gap.

    A short run must start at 0 or 1, so that a row for each year or age is left alone.
    """
    if found.labels.dtype.kind not in "iu" or len(found.labels) != rows or rows < 20:
        return False
    first, last = found.numbers[[0, -1]]
    return last - first + 1 == rows and (first in (0, 1) or rows >= 500)
