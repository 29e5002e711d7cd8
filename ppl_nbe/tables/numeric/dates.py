"""Dates and times as numbers, and back."""

import datetime
import re
import warnings
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.labels import as_number

DIGITS = "%Y%m%d"

SERIAL = "serial"
"""In place of a pattern: days since 30 December 1899, as a spreadsheet stores a date."""

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]")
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
DATE = re.compile(rf"({_DAY})(?P<time>[T, ]+\d\d?:\d\d.*)?", re.IGNORECASE)
TIME = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?")
_SECONDS = {"s": 1, "D": 86_400, "M": 2_629_746}
_EPOCH_SERIAL = 25_569
EPOCH = pd.Timestamp(0).as_unit("us")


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
            return (moments - EPOCH.to_datetime64()) / np.timedelta64(1, self.unit)
        months = moments.astype("datetime64[M]")
        parts = (moments - months) / ((months + 1).astype(moments.dtype) - months)
        return months.astype(np.int64) + parts

    def last_number(self, value: Any) -> float:
        """The end of a range. A day with no time stands for all of it."""
        written = isinstance(value, str) and DATE.fullmatch(value.strip())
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
        moments = EPOCH + self.spans(numbers)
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
            return (EPOCH + moments).time
        if self.pattern == DIGITS:
            return (moments.year * 10_000 + moments.month * 100 + moments.day).to_numpy()
        if self.pattern == SERIAL:
            days = ((moments - EPOCH) / pd.Timedelta(days=1)).to_numpy() + _EPOCH_SERIAL
            return days if self.unit == "s" or (days % 1).any() else days.astype(np.int64)
        return (moments.to_period(self.period) if self.period else moments).array

    def texts(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers as the column would write them in a file."""
        moments = self.moments(numbers)
        if self.pattern == SERIAL:  # No reader would know it for a date.
            written = moments.astype(str)
        elif self.pattern:
            written = (EPOCH + moments if self.kind == "time" else moments).strftime(self.pattern)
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
        if isinstance(label, str) and DATE.fullmatch(text := label.strip()):
            fields = {*map(int, found.groups())} if (found := DAY_AND_MONTH.match(text)) else set()
            if len(fields) == 2 and max(fields) <= 12 and not re.match("%d.%m|%m.%d", self.pattern):
                return pd.NaT  # Neither the cell nor its column shows which is the day.
            day_first = bool(fields) and self.pattern.startswith("%d")
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                label = pd.to_datetime(text, errors="coerce", dayfirst=day_first)
        if not isinstance(label, datetime.date | np.datetime64) or pd.isna(label):
            return pd.NaT
        moment = pd.Timestamp(label).as_unit("us")
        return moment.tz_convert(self.zone or moment.tz).tz_localize(None) if moment.tz else moment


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
    if TIME.fullmatch(text):
        return text if text.count(":") > 1 else f"{text}:00"
    return text if re.search("[a-z]", text) else None  # pandas would take a bare 5 as nanoseconds.
