"""Columns that would spoil a model: identifiers, free text and dates."""

import datetime
import re

import numpy as np

from ppl_nbe.limits import MAX_STATES
from ppl_nbe.tables.columns.cells import Tally
from ppl_nbe.tables.labels import Label

EMPTY = "no values"
DATES = "dates or times"
IDENTIFIERS = "identifiers or free text"

_CODE_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|zip|(zip|post|postal)[\W_]?code)|id[\W_].*|unnamed: 0)|.*[a-z]I[Dd]"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?/\d\d?/\d\d",
        r"[0-3]\d[-.][0-3]\d[-.]\d\d",
        rf"\d\d?\.?[- ]{_MONTH}[- ]\d\d(\d\d)?",
        rf"{_MONTH} \d\d?,? \d{{4}}",
    ]
)
_DATE = re.compile(rf"({_DAY})([T, ]+\d\d?:\d\d.*)?", re.IGNORECASE)


def is_code_name(name: Label) -> bool:
    """Whether a column's name says that its numbers are labels and not amounts.

    Examples:
        >>> [is_code_name(name) for name in ("ID", "store_id", "userId", "zip code", "acid")]
        [True, True, True, True, False]
    """
    return isinstance(name, str) and _CODE_NAME.fullmatch(name.strip()) is not None


def are_dates(found: Tally) -> bool:
    """Whether most cells are dates, or text that is written like one."""
    sample = slice(None, None, -(-len(found.labels) // 100))
    dated = [
        isinstance(label, datetime.date | datetime.time | datetime.timedelta)
        or (isinstance(label, str) and _DATE.fullmatch(label.strip()) is not None)
        for label in found.labels[sample]
    ]
    return any(dated) and np.average(dated, weights=found.counts[sample]) > 0.5


def are_identifiers(name: Label, found: Tally) -> bool:
    """Whether so few labels repeat that a new row would probably bring a new one."""
    distinct, cells = len(found.counts), found.counts.sum()
    if distinct == cells:
        return distinct >= (3 if is_code_name(name) else 10)
    return distinct > MAX_STATES or (distinct >= 20 and 2 * distinct > cells)


def are_row_numbers(found: Tally, rows: int) -> bool:
    """Whether integers number the rows, each once and with no gap.

    A short run must start at 0 or 1, so that a row for each year or age is left alone.
    """
    if found.labels.dtype.kind not in "iu" or len(found.labels) != rows or rows < 20:
        return False
    first, last = found.numbers[[0, -1]]
    return last - first + 1 == rows and (first in (0, 1) or rows >= 500)
