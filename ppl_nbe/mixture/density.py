"""The answer to a query about a continuous variable."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.schema import Continuous

UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Density:
    """A mixture of Gaussians, each cut to `interval` if the evidence bounds the variable.

    Attributes:
        weights: (components,) P(component | evidence).
        locations: (components,) the Gaussians' means.
        scales: (components,) their standard deviations.
    """

    variable: Continuous
    weights: np.ndarray
    locations: np.ndarray
    scales: np.ndarray
    interval: tuple[float, float] = UNBOUNDED

    exact: ClassVar[bool] = True
    converged: ClassVar[bool] = True
    stderr: ClassVar[None] = None
    verdict: ClassVar[str] = "exact"

    @property
    def mean(self) -> float:
        return float(self.weights @ self._moments()[0])

    @property
    def std(self) -> float:
        return float(mixed_moments(self.weights[None], *self._moments())[0, 1])

    def cdf(self, x: Any) -> Any:
        """P(variable ≤ x), for a number or an array."""
        low, high = self.interval
        below = log_mass(
            self.locations, self.scales, (low, np.expand_dims(np.clip(x, low, high), -1))
        )
        return np.exp(below - self._log_masses) @ self.weights

    def pdf(self, x: Any) -> Any:
        """The density at a number or an array."""
        z = (np.expand_dims(x, -1) - self.locations) / self.scales
        each = np.exp(-(z**2) / 2 - self._log_masses) / (self.scales * np.sqrt(2 * np.pi))
        return each @ self.weights * (np.clip(x, *self.interval) == x)

    def quantile(self, q: Any) -> Any:
        """The value with probability `q` below it, for a number or an array."""
        q = np.asarray(q, float)
        if not ((q >= 0) & (q <= 1)).all():
            raise InputError(f"a quantile is between 0 and 1, not {q}")
        means, reach = self._moments()[0], 40 * self.scales
        low, high = np.full_like(q, (means - reach).min()), np.full_like(q, (means + reach).max())
        for _ in range(60):
            middle = (low + high) / 2
            below = self.cdf(middle) < q
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.select([q == 0, q == 1], self.interval, high)[()]

    def to_frame(self) -> pd.DataFrame:
        """The mean, the standard deviation and five quantiles."""
        levels = [0.05, 0.25, 0.5, 0.75, 0.95]
        summary = {"mean": self.mean, "std": self.std}
        summary |= {f"{q:.0%}": x for q, x in zip(levels, self.quantile(levels), strict=True)}
        return pd.Series(summary, name=self.variable.name).to_frame()

    def __repr__(self) -> str:
        return f"{self.to_frame()!r}\n({self.verdict})"

    def _repr_html_(self) -> str:
        return f"{self.to_frame().to_html()}<p>{self.verdict}</p>"

    @cached_property
    def _log_masses(self) -> np.ndarray:
        return log_mass(self.locations, self.scales, self.interval)

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.interval == UNBOUNDED:
            return self.locations, self.scales**2
        means, variances = cut_gaussians(self.locations, self.scales, self.interval).stats("mv")
        # Far out in a tail the formulas cancel to noise, where the truth hugs the bound.
        means = np.clip(np.where(np.isfinite(means), means, self.locations), *self.interval)
        widest = np.minimum(self.scales, (self.interval[1] - self.interval[0]) / 2) ** 2
        return means, np.clip(np.nan_to_num(variances), 0, widest)


def mixed_moments(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """(rows, 2): the mean and standard deviation of a mixture, for each row of weights."""
    mean = np.einsum("rc,c->r", weights, means)
    variance = np.einsum("rc,rc->r", weights, variances + (means - mean[:, None]) ** 2)
    return np.column_stack([mean, np.sqrt(variance)])


def cut_gaussians(locations: np.ndarray, scales: np.ndarray, interval: tuple[float, float]) -> Any:
    """The SciPy distribution of Gaussians that are known to lie in an interval."""
    from scipy import stats

    low, high = ((bound - locations) / scales for bound in interval)
    return stats.truncnorm(low, high, locations, scales)


def log_mass(locations: np.ndarray, scales: np.ndarray, interval: tuple[Any, Any]) -> np.ndarray:
    """log P(interval) under each Gaussian, accurate far into either tail."""
    from scipy.special import log_ndtr

    low, high = ((bound - locations) / scales for bound in interval)
    upper = log_ndtr(np.where(low > 0, -low, high))
    lower = log_ndtr(np.where(low > 0, -high, low))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(upper <= lower, -np.inf, upper + np.log(-np.expm1(lower - upper)))
