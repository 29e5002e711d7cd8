"""The values that a numeric column can take."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppl_nbe.errors import InputError

Interval = tuple[float, float]
"""A range of numbers, both ends included."""

UNBOUNDED = (-math.inf, math.inf)

_NOISE = 1e-6  # In steps: a number this near a point of the grid is on it.


@dataclass(frozen=True)
class Grid:
    """The points `origin + k × step`. With a step of 0, every number.

    Attributes:
        bounds: Samples and imputations stay within these.
        limits: The column cannot pass these: zero, if it has one sign, or a cap that many rows hit.

    Examples:
        >>> Grid(step=0.1).inside(0.25, 0.5)
        (0.3, 0.5)
    """

    step: float = 0.0
    origin: float = 0.0
    bounds: Interval = UNBOUNDED
    limits: Interval = UNBOUNDED

    def __post_init__(self) -> None:
        ordered = self.limits[0] <= self.bounds[0] <= self.bounds[1] <= self.limits[1]
        if not (ordered and 0 <= self.step < math.inf and math.isfinite(self.origin)):
            raise InputError(f"no column can lie on {self}")

    @property
    def is_whole(self) -> bool:
        return self.step > 0 and self._decimals == 0

    def nearest(self, x: Any) -> Any:
        return self._point(np.rint(self._steps(x))) if self.step else x

    def ceiling(self, x: Any) -> Any:
        return self._point(np.ceil(self._steps(x) - _NOISE)) if self.step else x

    def floor(self, x: Any) -> Any:
        return self._point(np.floor(self._steps(x) + _NOISE)) if self.step else x

    def after(self, x: Any) -> Any:
        """The first point above `x`."""
        return np.maximum(self.nearest(self.floor(x) + self.step), np.nextafter(x, np.inf))

    def before(self, x: Any) -> Any:
        """The last point below `x`."""
        return np.minimum(self.nearest(self.ceiling(x) - self.step), np.nextafter(x, -np.inf))

    def inside(self, low: float, high: float) -> Interval:
        """The first and last points of a range. If it has none, the first is the greater."""
        return float(self.ceiling(low)), float(self.floor(high))

    def recorded(self, x: Any, within: Interval | None = None) -> Any:
        """The nearest points within the bounds, or within the range given."""
        return np.clip(self.nearest(x), *(within or self.bounds))

    def _steps(self, x: Any) -> Any:
        return (x - self.origin) / self.step

    def _point(self, steps: Any) -> Any:
        x = self.origin + steps * self.step + 0.0  # Adding zero turns -0.0 into 0.0.
        # Rounding gives the very float that reading "0.3" does, which 3 × 0.1 is not.
        return np.round(x, self._decimals) if self._decimals else x

    @cached_property
    def _decimals(self) -> int | None:
        both = self.step, self.origin
        return next((d for d in range(13) if all(round(x, d) == x for x in both)), None)
