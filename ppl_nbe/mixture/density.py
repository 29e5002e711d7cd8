"""The answer to a query about a continuous variable."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.numeric.grid import Interval
from ppl_nbe.tables.schema import MISSING, Continuous


@dataclass(frozen=True, eq=False, repr=False)
class Density(ABC):
    """The distribution of a number or a date, where it has a value.

    For dates, `mean` and `quantile` give timestamps, `std` a timedelta, and `cdf` takes dates.

    Attributes:
        interval: The range that the evidence keeps the variable to.
        missing: The probability that its cell is empty, if the model has that as a state.
    """

    variable: Continuous
    interval: Interval
    missing: float

    exact: ClassVar[bool] = True
    converged: ClassVar[bool] = True
    stderr: ClassVar[None] = None
    verdict: ClassVar[str] = "exact"

    @property
    def mean(self) -> Any:
        return self._shown(self._moments()[0])

    @property
    def std(self) -> Any:
        std, calendar = self._moments()[1:], self.variable.calendar
        return calendar.spans(std)[0] if calendar else float(std[0])

    def cdf(self, x: Any) -> Any:
        """P(variable ≤ x), for one value or an array."""
        return np.clip(self._cdf(self._numbers(x)), 0, 1)

    def pdf(self, x: Any) -> Any:
        """The density at one value or an array. A point mass is spread over its resolution."""
        return self._pdf(self._numbers(x))

    def quantile(self, q: Any) -> Any:
        """The least value with probability `q` at or below it, for a number or an array."""
        q = np.asarray(q, float)
        if not ((q >= 0) & (q <= 1)).all():
            raise InputError(f"a quantile is between 0 and 1, not {q}")
        ends = np.clip(self.variable.grid.limits, *self.interval)
        return self._shown(np.select([q == 0, q == 1], ends, self._quantile(q)))

    def to_frame(self) -> pd.DataFrame:
        """The mean, the standard deviation and five quantiles."""
        levels = [0.05, 0.25, 0.5, 0.75, 0.95]
        summary = {"mean": self.mean, "std": self.std}
        summary |= {f"{q:.0%}": x for q, x in zip(levels, self.quantile(levels), strict=True)}
        summary |= {MISSING: self.missing} if self.variable.has_missing else {}
        return pd.Series(summary, name=self.variable.name).to_frame()

    def __repr__(self) -> str:
        return f"{self.to_frame()!r}\n({self.verdict})"

    def _repr_html_(self) -> str:
        return f"{self.to_frame().to_html()}<p>{self.verdict}</p>"

    @abstractmethod
    def _moments(self) -> np.ndarray:
        """The mean and the standard deviation."""

    @abstractmethod
    def _cdf(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _pdf(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _quantile(self, q: np.ndarray) -> np.ndarray: ...

    def _numbers(self, x: Any) -> np.ndarray:
        if not (calendar := self.variable.calendar):
            return np.asarray(x, float)
        numbers = calendar.numbers(x if np.ndim(x) else [x])
        if np.isnan(numbers).any():
            raise InputError(f"{self.variable.name!r} takes a {calendar.kind}, not {x!r}")
        return numbers.reshape(np.shape(x))

    def _shown(self, numbers: np.ndarray) -> Any:
        if not (calendar := self.variable.calendar):
            return numbers if numbers.ndim else float(numbers)
        moments = calendar.moments(numbers.ravel())
        return moments if numbers.ndim else moments[0]


def mixed_moments(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(rows, 2): the mean and standard deviation of a mixture, for each row of weights."""
    mean = np.einsum("rc,c->r", weights, means)
    variance = np.einsum("rc,rc->r", weights, variances + (means - mean[:, None]) ** 2)
    return np.column_stack([mean, np.sqrt(variance)])
