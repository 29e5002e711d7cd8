"""Checks on the settings of engines and learners. Each returns the setting as a plain value."""

import math
from numbers import Integral, Real

from ppl_nbe.arguments import require_choice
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


def flag(name: str, value: object) -> bool:
    """A setting that must be True or False: the text "no" would otherwise count as true."""
    require_choice(name, value, True, False)
    return bool(value)


def positive(name: str, value: object) -> float:
    """A setting that must be a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def between(name: str, value: object, least: float, below: float = math.inf) -> float:
    """A setting that must be at least one number and below another."""
    if not isinstance(value, Real) or not least <= float(value) < below:
        span = f"at least {least}" + ("" if below == math.inf else f" and below {below}")
        raise InputError(f"{name} must be a number that is {span}, not {value!r}")
    return float(value)
