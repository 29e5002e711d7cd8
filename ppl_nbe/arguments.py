"""Checks on what callers pass besides tables and queries: settings, seeds and row weights."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from ppl_nbe.errors import InputError

Seed = int | np.random.Generator | np.random.SeedSequence | None


def require_whole(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """A setting that must be a whole number in a range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def require_flag(name: str, value: object) -> bool:
    """A setting that must be True or False: the text "no" would otherwise count as true."""
    require_choice(name, value, True, False)
    return bool(value)


def require_positive(name: str, value: object) -> float:
    """A setting that must be a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def require_between(name: str, value: object, least: float = 0, below: float = math.inf) -> float:
    """A setting that must be at least one number and below another."""
    if not isinstance(value, Real) or not least <= float(value) < below:
        span = f"at least {least}" + ("" if below == math.inf else f" and below {below}")
        raise InputError(f"{name} must be a number that is {span}, not {value!r}")
    return float(value)


def require_choice(name: str, value: Any, *choices: Any) -> None:
    """Refuse a setting that is none of the choices."""
    if value not in choices:
        what = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
        raise InputError(f"{name} must be {what}, not {value!r}")


def generator(seed: Any) -> np.random.Generator:
    """The random numbers of a seed: a whole number, a NumPy generator of either kind, or None."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"a seed is a whole number from 0 up, not {seed!r}") from None


def row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Checked weights for so many rows; ones if none are given."""
    if rows == 0:
        raise InputError("the table has no rows")
    if sample_weight is None:
        return np.ones(rows)
    try:
        weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise InputError("sample_weight must hold a number for each row") from None
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, and there are {rows:,} rows")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("row weights must be finite, not negative, and not all zero")
    return weights
