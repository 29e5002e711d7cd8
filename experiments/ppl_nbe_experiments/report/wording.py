"""Numbers and lists as people write them."""

import math
from collections.abc import Iterable

NO_ERROR = 1e-6
"""A smaller error is rounding, in our arithmetic or in a file's digits."""


def figure(value: float, digits: int = 3) -> str:
    """A positive number to a few significant digits, with no exponent unless it is tiny.

    Examples:
        >>> figure(123456.0), figure(0.0123456), figure(2e-9), figure(math.nan)
        ('123,000', '0.0123', '2e-09', '')
    """
    if math.isnan(value):
        return ""
    if 0 < value < 1e-4:
        return f"{value:.0e}"
    return f"{float(f'{value:.{digits}g}'):,.12g}"


def interval(error: float, low: float, high: float) -> str:
    """An error, with its interval if it has one.

    Examples:
        >>> interval(0.01234, 0.008, 0.019), interval(0.5, math.nan, math.nan), interval(1e-9, 0, 1)
        ('0.012 [0.008, 0.019]', '0.5', '0')
    """
    if error < NO_ERROR:
        return "0"
    mean, *ends = (figure(value, 2) for value in (error, low, high))
    return f"{mean} [{', '.join(ends)}]" if all(ends) and ends[0] != ends[1] else mean


def fixed(value: float, form: str = ".3f") -> str:
    """A number in a format, or nothing for NaN."""
    return "" if math.isnan(value) else format(value, form)


def duration(seconds: float) -> str:
    """
    >>> duration(0.0000123), duration(0.5), duration(75)
    ('12.3 µs', '500 ms', '75 s')
    """
    if math.isnan(seconds):
        return ""
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def times(ratio: float) -> str:
    return "" if math.isnan(ratio) else f"{figure(ratio, 2)}×"


def series(items: Iterable[str]) -> str:
    """
    >>> series("abc")
    'a, b and c'
    """
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def count(number: float, noun: str, plural: str = "") -> str:
    return f"{int(number):,} {noun if number == 1 else plural or noun + 's'}"
