"""Gaussian leaves: a mean and a variance for each component.

The Gaussian is of the value before it was recorded, which rounds it to the column's grid and holds
it to the column's limits. Ranges, quantiles and samples are of the recorded value.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.density import Density, mixed_moments
from ppl_nbe.mixture.leaves.leaf import Leaf, Trait
from ppl_nbe.queries.query import Evidence, Query
from ppl_nbe.tables.numeric.grid import UNBOUNDED, Grid, Interval
from ppl_nbe.tables.schema import Continuous

_LOG_PAST_A_LIMIT = -40.0  # What a range that cannot be is scaled by, so that it is still answered.


class Moments(NamedTuple):
    """The statistics of the E step, each (variables, components).

    Attributes:
        observed: The rows with a value.
        means: The mean of those values.
        scatter: Their summed squared distance from it.
    """

    observed: np.ndarray
    means: np.ndarray
    scatter: np.ndarray

    @classmethod
    def from_sums(
        cls, observed: np.ndarray, about: np.ndarray, shortfalls: np.ndarray, squares: np.ndarray
    ) -> "Moments":
        """From the sums of (about − x) and of its square."""
        if not len(observed):
            return cls(observed, observed, observed)
        shift = shortfalls / np.maximum(observed, 1e-30)
        return cls(observed, about - shift, np.maximum(squares - shift * shortfalls, 0))


class Gaussians(NamedTuple):
    """(variables, components) means and variances."""

    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def standard(cls, variables: int, components: int = 1) -> "Gaussians":
        return cls(np.zeros((variables, components)), np.ones((variables, components)))

    def fitted(self, seen: Moments, strengths: np.ndarray, floors: np.ndarray) -> "Gaussians":
        """The M step: the values seen, with `strengths` imaginary rows from these Gaussians."""
        if not len(self.means):
            return Gaussians(seen.means, seen.scatter)
        imagined, gap = strengths[:, None], self.means - seen.means
        share = imagined / (seen.observed + imagined)
        means = seen.means + share * gap
        variances = share * (seen.scatter / imagined + self.variances + (1 - share) * gap**2)
        return _floored(means, variances, floors)

    def seeded(self, values: np.ndarray, spread: float, floors: np.ndarray) -> "Gaussians":
        """A component on each row's value, with `spread` times these variances."""
        empty = np.isnan(values)
        variances = self.variances * np.where(empty, 1, spread)
        return _floored(np.where(empty, self.means, values), variances, floors)

    def factors(self) -> np.ndarray:
        """What having a value multiplies P(row, c) by, besides its distance from the mean."""
        return (2 * np.pi * self.variances) ** -0.5

    def pooled(
        self, average: Callable[[np.ndarray], np.ndarray], labels: np.ndarray
    ) -> "Gaussians":
        means = average(self.means)
        return Gaussians(means, average(self.variances + (self.means - means.take(labels, 1)) ** 2))

    def entropy_gains(self, left: np.ndarray, right: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """For each pair: the entropy of its average, with `shares` of the left, less their own."""
        p, q, rest = self.variances[:, left], self.variances[:, right], 1 - shares
        apart = (self.means[:, left] - self.means[:, right]) ** 2
        pooled = shares * p + rest * q + shares * rest * apart
        return (shares * np.log(pooled / p) + rest * np.log(pooled / q)).sum(axis=0) / 2

    def coordinates(self, weights: np.ndarray) -> np.ndarray:
        """Rows in which a small squared distance is half a Kullback-Leibler divergence."""
        log_scales = np.log(self.variances) / 2
        usual_scales = np.exp(log_scales @ weights / weights.sum())[:, None]
        return np.vstack([self.means / (2 * usual_scales), log_scales / 2**0.5])

    def divergences(self, whole: "Gaussians") -> np.ndarray:
        """(variables, components): the Kullback-Leibler divergence from one other component."""
        ratios = self.variances / whole.variances
        return (ratios - 1 - np.log(ratios) + (self.means - whole.means) ** 2 / whole.variances) / 2


class Units(NamedTuple):
    """(variables, 1) arrays. EM works in (x − center) / scale, so that float32 serves any unit."""

    centers: np.ndarray
    scales: np.ndarray
    floors: np.ndarray

    @classmethod
    def of(cls, variables: Sequence[Continuous], values: np.ndarray) -> "Units":
        centers, scales = np.zeros((2, len(variables), 1))
        for g, (variable, column) in enumerate(zip(variables, values, strict=True)):
            observed = column[~np.isnan(column)]
            # float32 is finest near zero, and the median stays among the rows despite outliers.
            centers[g] = np.median(observed) if len(observed) else 0
            scales[g] = max(observed.std() if len(observed) else 0, variable.resolution)
        return cls(centers, scales, variance_floors(variables) / scales**2)

    def standard(self, found: Gaussians) -> Gaussians:
        return Gaussians(
            (found.means - self.centers) / self.scales, found.variances / self.scales**2
        )

    def original(self, found: Gaussians) -> Gaussians:
        return Gaussians(found.means * self.scales + self.centers, found.variances * self.scales**2)


def variance_floors(variables: Sequence[Continuous]) -> np.ndarray:
    """(variables, 1): the variance of rounding to each resolution, which bounds any density."""
    return np.array([variable.resolution for variable in variables])[:, None] ** 2 / 12


def _floored(means: np.ndarray, variances: np.ndarray, floors: np.ndarray) -> Gaussians:
    """No narrower than the `floors`, nor than float32 can tell apart in standard units."""
    resolvable = np.maximum(1e-6 * np.abs(means), 1e-12) ** 2
    return Gaussians(means, np.maximum(variances, np.maximum(floors, resolvable)))


@dataclass(frozen=True, eq=False)
class GaussianLeaf(Leaf):
    """One variable's (components,) means and standard deviations."""

    variable: Continuous
    position: int
    means: np.ndarray
    scales: np.ndarray

    def log_likelihood(self, evidence: Evidence) -> np.ndarray:
        if self.position in evidence.values:
            z = (evidence.values[self.position] - self.means) / self.scales
            return -z * z / 2 - self._log_constants
        interval, grid = evidence.intervals[self.position], self.variable.grid
        past = interval[0] > grid.limits[1] or interval[1] < grid.limits[0]
        logs = log_mass(self.means, self.scales, _unrecorded(grid, interval))
        return logs + past * _LOG_PAST_A_LIMIT

    def parts(self, evidence: Evidence) -> None:
        return None

    def draw(self, chosen: np.ndarray, evidence: Evidence, rng: np.random.Generator) -> np.ndarray:
        means, scales, grid = self.means[chosen], self.scales[chosen], self.variable.grid
        if (interval := evidence.intervals.get(self.position)) is None:
            return grid.recorded(rng.normal(means, scales))
        gaussians = _cut(means, scales, _unrecorded(grid, interval))
        meets_bounds = interval[0] <= grid.bounds[1] and interval[1] >= grid.bounds[0]
        within = tuple(np.clip(grid.bounds, *interval)) if meets_bounds else interval
        return grid.recorded(gaussians.rvs(len(chosen), random_state=rng), within)

    def parameters(self) -> dict[Any, np.ndarray]:
        return {"mean": self.means, "std": self.scales}

    def trait(self, component: int, weights: np.ndarray) -> Trait:
        mean, scale, overall = self.means[component], self.scales[component], self.means @ weights
        if calendar := self.variable.calendar:
            spread = calendar.spans(np.array([scale]))[0].round("s")
            return Trait(self.variable.text(mean), f"± {spread}", self.variable.text(overall))
        decimals = max(0, 1 - math.floor(math.log10(scale)))
        mean, scale, overall = (f"{figure:z,.{decimals}f}" for figure in (mean, scale, overall))
        return Trait(mean, f"± {scale}", overall)

    def density(self, chances: np.ndarray, query: Query) -> "GaussianDensity":
        interval, kept = query.evidence.intervals.get(self.position, UNBOUNDED), chances > 0
        parts = chances[kept], self.means[kept], self.scales[kept]
        return GaussianDensity(self.variable, interval, 0.0, *parts)

    def moments(self, chances: np.ndarray) -> np.ndarray:
        return mixed_moments(chances, self.means, self.scales**2)

    def expectations(self) -> tuple[np.ndarray, np.ndarray]:
        return self.means, np.ones(len(self.means))

    @cached_property
    def _log_constants(self) -> np.ndarray:
        return np.log(self.scales * math.sqrt(2 * math.pi))


@dataclass(frozen=True, eq=False, repr=False)
class GaussianDensity(Density):
    """A mixture of Gaussians, each cut to `interval` if the evidence bounds the variable.

    Attributes:
        weights: (components,) P(component | evidence).
        locations: (components,) the Gaussians' means.
        scales: (components,) their standard deviations.
    """

    weights: np.ndarray
    locations: np.ndarray
    scales: np.ndarray

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        grid, (low, high) = self.variable.grid, self._span
        x = grid.floor(x)
        last = np.where(x >= grid.limits[1], np.inf, np.where(x < grid.limits[0], -np.inf, x))
        last = np.expand_dims(np.clip(last + grid.step / 2, low, high), -1)
        return (
            np.exp(log_mass(self.locations, self.scales, (low, last)) - self._logs) @ self.weights
        )

    def _pdf(self, x: np.ndarray) -> np.ndarray:
        z = (np.expand_dims(x, -1) - self.locations) / self.scales
        each = np.exp(-(z**2) / 2 - self._logs) / (self.scales * np.sqrt(2 * np.pi))
        return each @ self.weights * (np.clip(x, *self._span) == x)

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        means, reach = self._each()[0], 40 * self.scales + self.variable.grid.step
        low, high = np.full_like(q, (means - reach).min()), np.full_like(q, (means + reach).max())
        for _ in range(60):
            middle = (low + high) / 2
            below = self._cdf(middle) < q
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return self.variable.grid.nearest(high)

    def _moments(self) -> np.ndarray:
        return mixed_moments(self.weights[None], *self._each())[0]

    def _each(self) -> tuple[np.ndarray, np.ndarray]:
        """Each Gaussian's mean and variance."""
        if self._span == UNBOUNDED:
            return self.locations, self.scales**2
        means, variances = _cut(self.locations, self.scales, self._span).stats("mv")
        # Far out in a tail the formulas cancel to noise, where the truth hugs the bound.
        means = np.clip(np.where(np.isfinite(means), means, self.locations), *self.interval)
        widest = np.minimum(self.scales, (self.interval[1] - self.interval[0]) / 2) ** 2
        return means, np.clip(np.nan_to_num(variances), 0, widest)

    @cached_property
    def _span(self) -> Interval:
        return _unrecorded(self.variable.grid, self.interval)

    @cached_property
    def _logs(self) -> np.ndarray:
        return log_mass(self.locations, self.scales, self._span)


def log_mass(locations: np.ndarray, scales: np.ndarray, interval: tuple[Any, Any]) -> np.ndarray:
    """log P(interval) under each Gaussian, accurate far into either tail."""
    from scipy.special import log_ndtr

    low, high = ((bound - locations) / scales for bound in interval)
    upper = log_ndtr(np.where(low > 0, -low, high))
    lower = log_ndtr(np.where(low > 0, -high, low))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(upper <= lower, -np.inf, upper + np.log(-np.expm1(lower - upper)))


def require_variances(variances: np.ndarray) -> None:
    if (variances <= 0).any():
        raise InputError("the mixture's variances must be above 0")


def _unrecorded(grid: Grid, interval: Interval) -> Interval:
    """The numbers that are recorded as a value in the range."""
    (first, last), (floor, cap) = interval, grid.limits
    return (
        -np.inf if first <= floor <= last else first - grid.step / 2,
        np.inf if first <= cap <= last else last + grid.step / 2,
    )


def _cut(locations: np.ndarray, scales: np.ndarray, interval: Interval) -> Any:
    """The SciPy distribution of Gaussians that are known to lie in an interval."""
    from scipy import stats

    low, high = ((bound - locations) / scales for bound in interval)
    return stats.truncnorm(low, high, locations, scales)
