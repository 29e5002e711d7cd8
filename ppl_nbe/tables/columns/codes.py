"""Columns whose values name things and measure nothing: codes, identifiers and free text."""

import re
from collections.abc import Collection
from typing import Any

import pandas as pd

from ppl_nbe.limits import MAX_STATES
from ppl_nbe.tables.columns.cells import Tally
from ppl_nbe.tables.labels import Label

_CODE_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|zip|(zip|post|postal)[\W_]?code)|id[\W_].*|unnamed: 0)|.*[a-z]I[Dd]"
)
_ANSWERS = {"YES", "NO", "TRUE", "FALSE", "MALE", "LOW", "HIGH", "GOOD", "BAD", "PASS", "FAIL"}
_DATE_WORDS = {"date", "datum", "fecha", "dob", "birthday", "birthdate", "datetime", "timestamp"}


def is_date_name(name: Label) -> bool:
    """Whether a column's name says that it holds dates.

    Examples:
        >>> [is_date_name(name) for name in ("Date of birth", "shipDate", "paid_to_date", "update")]
        [True, True, False, False]
    """
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))]
    last = words[-1:] if words[-2:-1] != ["to"] else []
    return not _DATE_WORDS.isdisjoint(last + words[:1] * (words[1:2] == ["of"]))


def is_code_name(name: Label) -> bool:
    """Whether a column's name says that its numbers are labels and not amounts.

    Examples:
        >>> [is_code_name(name) for name in ("ID", "store_id", "userId", "zip code", "acid")]
        [True, True, True, True, False]
    """
    return isinstance(name, str) and _CODE_NAME.fullmatch(name.strip()) is not None


def are_padded(numbers: Collection[str]) -> bool:
    """Whether zeros in front fill the shortest of these spellings to a width, as in 00037."""
    padded = [text.partition(".")[0] for text in numbers if text[0] == "0" and text[1:2].isdigit()]
    return bool(padded) and min(map(len, padded)) <= min(len(x.partition(".")[0]) for x in numbers)


def are_abbreviations(labels: Collection[Label]) -> bool:
    """Whether labels are like EU and APAC, so that NA could well be one of them."""
    short = sum(bool(re.fullmatch("[A-Z]{2,5}", str(x))) for x in labels if x not in _ANSWERS)
    return 2 * short >= max(len(labels), 1)


def are_identifiers(name: Label, found: Tally) -> bool:
    """Whether so few labels repeat that a new row would probably bring a new one."""
    distinct, cells = len(found.counts), found.counts.sum()
    if distinct == cells:
        return distinct >= (3 if is_code_name(name) else 10 if found.words.any() else 13)
    return distinct > MAX_STATES or (distinct >= 20 and 2 * distinct > cells)


def are_row_numbers(cells: Any) -> bool:
    """Whether integers number the rows, each once and with no gap.

    A short run must start at 0 or 1, so that a row for each year or age is left alone.
    """
    if cells.dtype.kind not in "iu" or (rows := len(cells)) < 20 or pd.isna(cells).any():
        return False
    gapless = int(cells.max()) - int(cells.min()) + 1 == rows == len(pd.unique(cells))
    return gapless and (cells.min() in (0, 1) or rows >= 500)
