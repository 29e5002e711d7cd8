"""Checks on what callers pass besides tables and queries: settings, seeds and row weights."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from ppl_nbe.errors import InputError


def require_count(name: str, value: Any) -> None:
    """Refuse a setting that is not a whole number from 1 up."""
    _require(name, value, Integral, lambda number: number >= 1, "a whole number from 1 up")


def require_amount(name: str, value: Any) -> None:
    """Refuse a setting that is not a finite number from 0 up."""
    _require(name, value, Real, lambda number: 0 <= number < np.inf, "a number from 0 up")


def require_choice(name: str, value: Any, *choices: Any) -> None:
    """Refuse a setting that is none of the choices."""
    what = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
    _require(name, value, object, choices.__contains__, what)


def _require(name: str, value: Any, kind: type, holds: Callable[[Any], bool], what: str) -> None:
    if not isinstance(value, kind) or not holds(value):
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
