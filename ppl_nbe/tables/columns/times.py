"""Whether a column holds dates or times, and how it writes them."""

import datetime
import re
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ppl_nbe.errors import InputError
from ppl_nbe.tables.labels import as_number
from ppl_nbe.tables.numeric.dates import DATE, DAY_AND_MONTH, DIGITS, EPOCH, SERIAL, TIME, Calendar

_SERIALS = 10_000, 60_000  # Those that are taken for dates: from 1927 to 2064.


def calendar_of(
    dtype: Any, labels: np.ndarray, counts: np.ndarray, many: bool, named_as_dates: bool
) -> Calendar | None:
    """The calendar of a column with these distinct values, if most of its cells are times.

    Text such as 09:30 and numbers such as 20231219 are times only if there are `many` of them.
    A spreadsheet's serials, such as 45279, are dates only in a column that is `named_as_dates`.

    Raises:
        InputError: It cannot be told whether the day or the month comes first.
    """
    sample = slice(None, None, -(-len(labels) // 100))
    kinds = np.array([_kind(label, many, named_as_dates) for label in labels[sample].tolist()])
    kind = max(np.unique(kinds).tolist(), key=lambda kind: counts[sample][kinds == kind].sum())
    example = labels[sample][kinds == kind][0]
    if kind in ("time", "duration"):
        finer = ":%S" if str(example).count(":") > 1 else ""
        return Calendar(kind, pattern=f"%H:%M{finer}" if kind == "time" else "")
    if kind in (DIGITS, SERIAL):
        calendar = Calendar(pattern=kind)
    elif kind == "text":
        pattern = _pattern(example.strip(), labels)
        calendar = Calendar(pattern=pattern, zone="UTC" if "%z" in pattern else "")
    elif kind == "date":
        zone = getattr(example, "tzinfo", None) or ""
        period = str(dtype)[len("period[") : -1] if isinstance(dtype, pd.PeriodDtype) else ""
        calendar = Calendar(zone=str(zone), period=period)
    else:
        return None
    seconds = calendar.numbers(labels)
    if counts[np.isnan(seconds)].sum() > counts.sum() / (20 if kind in (DIGITS, SERIAL) else 2):
        return None
    moments = EPOCH + calendar.spans(seconds[~np.isnan(seconds)])
    if kind == "text" and moments.year.max() >= 2040 and not re.search(r"\d{4}", example):
        raise InputError(
            f"dates such as {example!r} could be in two centuries: write the years in full"
        )
    if (moments != moments.normalize()).any():
        return calendar
    return replace(calendar, unit="M" if (moments.day == 1).all() else "D")


def _kind(label: Any, many: bool, named_as_dates: bool) -> Any:
    if named_as_dates and _SERIALS[0] < (as_number(label) or 0) < _SERIALS[1]:
        return SERIAL
    if isinstance(label, str):
        if DATE.fullmatch(label.strip()):
            return "text"
        if many and TIME.fullmatch(label.strip()):
            return "time"
        label = int(label) if len(label) == 8 and label.isdecimal() else None
    if isinstance(label, int | float):
        return DIGITS if many and 18e6 < label < 22e6 and label % 1 == 0 else ""
    if isinstance(label, datetime.date | pd.Period):
        return "date"
    if isinstance(label, datetime.timedelta):
        return "duration"
    return "time" if isinstance(label, datetime.time) else ""


def _pattern(example: str, labels: np.ndarray) -> str:
    """The pattern of dates that are text. A number above 12 shows where the day is."""
    numeric = [found for label in labels if (found := DAY_AND_MONTH.match(str(label).strip()))]
    day_first, month_first = (any(int(found[n]) > 12 for found in numeric) for n in (1, 2))
    if day_first and month_first:
        day_first = month_first = False
    if day_first or month_first:
        example = numeric[0].string
    elif 5 * len(numeric) > len(labels) or DAY_AND_MONTH.match(example):
        raise InputError(
            f"dates such as {numeric[0].string!r} could have the day or the month first: "
            "write them as 2024-01-31"
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        pattern = guess_datetime_format(example, dayfirst=day_first)
    return pattern or ("%d/%m/%Y" if day_first else "%m/%d/%Y" if month_first else "%Y-%m-%d")
