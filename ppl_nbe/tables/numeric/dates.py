"""Dates and times as numbers, and back."""

import datetime
import re
import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ppl_nbe.errors import InputError
from ppl_nbe.tables.labels import as_number

DIGITS = "%Y%m%d"

SERIAL = "serial"
"""In place of a pattern: days since 30 December 1899, as a spreadsheet stores a date."""

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]")
_DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?/\d\d?/\d\d",
        r"[0-3]\d[-.][0-3]\d[-.]\d\d",
        rf"{_WEEKDAY}\d\d?\.?[- ]?{_MONTH}[- ]?\d\d(\d\d)?",
        rf"{_WEEKDAY}{_MONTH} \d\d?,? \d{{4}}",
    ]
)
_DATE = re.compile(rf"({_DAY})(?P<time>[T, ]+\d\d?:\d\d.*)?", re.IGNORECASE)
_TIME = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?")
_SECONDS = {"s": 1, "D": 86_400, "M": 2_629_746}
_EPOCH_SERIAL = 25_569
_SERIALS = 10_000, 60_000  # Those that are taken for dates: from 1927 to 2064.
_EPOCH = pd.Timestamp(0).as_unit("us")


@dataclass(frozen=True)
class Calendar:
    """How a column writes time. A date is a count of units since 1970, on the local clock.

    Attributes:
        kind: A "date" (perhaps with a time), a "time" of day, or a "duration".
        unit: Seconds, days or months: the largest that the column's values are whole in.
        pattern: The `strftime` pattern of dates that are text, or whole numbers such as 20231219;
            or `SERIAL`.
        zone: The time zone, if the column has one.
        period: The frequency, if it holds pandas periods.

    Examples:
        >>> calendar = Calendar("date", "D", "%d/%m/%Y")
        >>> calendar.numbers(["02/01/1970", "1970-01-03", "soon"])
        array([ 1.,  2., nan])
    """

    kind: Literal["date", "time", "duration"] = "date"
    unit: Literal["s", "D", "M"] = "s"
    pattern: str = ""
    zone: str = ""
    period: str = ""

    def __post_init__(self) -> None:
        if self.kind not in ("date", "time", "duration") or self.unit not in _SECONDS:
            raise InputError(f"there is no {self}")

    def numbers(self, cells: Any) -> np.ndarray:
        """The cells as counts of the unit; NaN for what is empty, or is no time."""
        if self.kind != "date":
            return _seconds(pd.Series(cells)) / _SECONDS[self.unit]
        moments = self._local(pd.Series(cells)).to_numpy("datetime64[us]")
        if self.unit != "M":
            return (moments - _EPOCH.to_datetime64()) / np.timedelta64(1, self.unit)
        months = moments.astype("datetime64[M]")
        parts = (moments - months) / ((months + 1).astype(moments.dtype) - months)
        return months.astype(np.int64) + parts

    def last_number(self, value: Any) -> float:
        """The end of a range. A day with no time stands for all of it."""
        written = isinstance(value, str) and _DATE.fullmatch(value.strip())
        whole_day = type(value) is datetime.date or (written and not written["time"])
        extra = _SECONDS["D"] - 1e-3 if whole_day and self.unit == "s" else 0
        return float(self.numbers([value])[0]) + extra

    def moments(self, numbers: np.ndarray) -> Any:
        """Counts of the unit as an index of timestamps, or of timedeltas."""
        reach = 2.5e11 / _SECONDS[self.unit]  # Python's dates end with the year 9999.
        numbers = np.where(np.isinf(numbers), np.nan, np.clip(numbers, -reach / 4.1, reach))
        if self.kind != "date":
            return self.spans(numbers)
        if self.unit == "M":
            whole = np.floor(np.nan_to_num(numbers)).astype(np.int64)
            start, stop = ((whole + n).astype("M8[M]").astype("M8[D]").astype(int) for n in (0, 1))
            return replace(self, unit="D").moments(start + (numbers - whole) * (stop - start))
        moments = _EPOCH + self.spans(numbers)
        if not self.zone:
            return moments
        summer = np.ones(len(moments), bool)
        return moments.tz_localize(self.zone, ambiguous=summer, nonexistent="shift_forward")

    def spans(self, numbers: np.ndarray) -> pd.TimedeltaIndex:
        """Differences between numbers, as timedeltas."""
        return pd.TimedeltaIndex(np.rint(numbers * (_SECONDS[self.unit] * 1e6)).astype("m8[us]"))

    def values(self, numbers: np.ndarray) -> Any:
        """An array of the column's own type. Dates that were text become timestamps."""
        moments = self.moments(numbers)
        if self.kind == "time":
            return (_EPOCH + moments).time
        if self.pattern == DIGITS:
            return (moments.year * 10_000 + moments.month * 100 + moments.day).to_numpy()
        if self.pattern == SERIAL:
            days = ((moments - _EPOCH) / pd.Timedelta(days=1)).to_numpy() + _EPOCH_SERIAL
            return days if self.unit == "s" or (days % 1).any() else days.astype(np.int64)
        return (moments.to_period(self.period) if self.period else moments).array

    def texts(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers as the column would write them in a file."""
        moments = self.moments(numbers)
        if self.pattern == SERIAL:  # No reader would know it for a date.
            written = moments.astype(str)
        elif self.pattern:
            written = (_EPOCH + moments if self.kind == "time" else moments).strftime(self.pattern)
        else:
            written = pd.Index(self.values(numbers)).astype(str)
        return written.to_numpy(object)

    def _local(self, cells: pd.Series) -> pd.Series:
        if isinstance(cells.dtype, pd.PeriodDtype):
            return cells.dt.to_timestamp()
        if cells.dtype.kind == "M" and not isinstance(cells.dtype, pd.ArrowDtype):
            return self._on_the_clock(cells)
        places, labels = pd.factorize(cells)
        labels = pd.Series([*labels, None], dtype=object)
        moments = pd.Series(pd.NaT, labels.index, "datetime64[us]")
        if self.pattern == SERIAL:
            days = np.array([as_number(label) for label in labels], float)
            seconds = np.where(abs(days) < 1e6, np.rint((days - _EPOCH_SERIAL) * 86_400), np.nan)
            moments[:] = Calendar().moments(seconds)
        elif self.pattern:  # Nearly every cell follows it, and this is the quick way to read them.
            zoned = "%z" in self.pattern
            texts = labels.map(lambda label: f"{label:.0f}" if isinstance(label, Real) else label)
            written = pd.to_datetime(texts, format=self.pattern, errors="coerce", utc=zoned)
            moments[:] = self._on_the_clock(written).dt.as_unit("us")
        moments[moments.isna()] = [self._moment(label) for label in labels[moments.isna()]]
        return moments.take(places)

    def _on_the_clock(self, moments: pd.Series) -> pd.Series:
        if moments.dt.tz is None:
            return moments
        return moments.dt.tz_convert(self.zone or moments.dt.tz).dt.tz_localize(None)

    def _moment(self, label: Any) -> Any:
        """One cell that is written in some other way."""
        if isinstance(label, pd.Period):
            return label.start_time.as_unit("us")
        if isinstance(label, Real) or (isinstance(label, str) and label.strip().isdigit()):
            return pd.to_datetime(f"{float(label):.0f}".zfill(8), format=DIGITS, errors="coerce")
        if isinstance(label, str) and _DATE.fullmatch(text := label.strip()):
            fields = {*map(int, found.groups())} if (found := _DAY_AND_MONTH.match(text)) else set()
            if len(fields) == 2 and max(fields) <= 12 and not re.match("%d.%m|%m.%d", self.pattern):
                return pd.NaT  # Neither the cell nor its column shows which is the day.
            day_first = bool(fields) and self.pattern.startswith("%d")
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                label = pd.to_datetime(text, errors="coerce", dayfirst=day_first)
        if not isinstance(label, datetime.date | np.datetime64) or pd.isna(label):
            return pd.NaT
        moment = pd.Timestamp(label).as_unit("us")
        return moment.tz_convert(self.zone or moment.tz).tz_localize(None) if moment.tz else moment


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
    moments = _EPOCH + calendar.spans(seconds[~np.isnan(seconds)])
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
        if _DATE.fullmatch(label.strip()):
            return "text"
        if many and _TIME.fullmatch(label.strip()):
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
    numeric = [found for label in labels if (found := _DAY_AND_MONTH.match(str(label).strip()))]
    day_first, month_first = (any(int(found[n]) > 12 for found in numeric) for n in (1, 2))
    if day_first and month_first:
        day_first = month_first = False
    if day_first or month_first:
        example = numeric[0].string
    elif 5 * len(numeric) > len(labels) or _DAY_AND_MONTH.match(example):
        raise InputError(
            f"dates such as {numeric[0].string!r} could have the day or the month first: "
            "write them as 2024-01-31"
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        pattern = guess_datetime_format(example, dayfirst=day_first)
    return pattern or ("%d/%m/%Y" if day_first else "%m/%d/%Y" if month_first else "%Y-%m-%d")


def _seconds(cells: pd.Series) -> np.ndarray:
    """Durations, or times of day, in seconds."""
    if cells.dtype.kind != "m":
        places, labels = pd.factorize(cells)
        spans = pd.to_timedelta([*map(_span, labels), None], errors="coerce")
        cells = pd.Series(spans.take(places))
    return cells.dt.total_seconds().to_numpy(float, na_value=np.nan)


def _span(label: Any) -> Any:
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return label
    text = str(label).strip()
    if _TIME.fullmatch(text):
        return text if text.count(":") > 1 else f"{text}:00"
    return text if re.search("[a-z]", text) else None  # pandas would take a bare 5 as nanoseconds.
