"""Checks on the settings of engines."""

import math
from numbers import Integral, Real

from ppl_nbe.errors import InputError


def whole(name: str, value: object, least: int, most: float = math.inf) -> int:
    """A setting that must be a whole number in a range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def positive(name: str, value: object) -> float:
    """A setting that must be a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def between(name: str, value: object, least: float, below: float) -> float:
    """A setting that must be at least one number and below another."""
    if not isinstance(value, Real) or not least <= float(value) < below:
        raise InputError(f"{name} must be at least {least} and below {below}, not {value!r}")
    return float(value)
