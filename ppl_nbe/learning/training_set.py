"""Training rows in the form that EM reads: distinct, sparse, weighted and in float32."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.kernels.sparse import SparseRows, sparsify
from ppl_nbe.tables.encoding import UNOBSERVED, Rows
from ppl_nbe.tables.schema import Continuous, Schema
from ppl_nbe.tables.splits import hold_out_size


@dataclass(frozen=True)
class TrainingSet:
    """A weighted choice among a table's rows. Subsets share the table's arrays.

    Continuous columns are held as (x − center) / scale, so that float32 serves any unit. Learners
    work in those standard units, and `in_original_units` turns their result back.

    Attributes:
        distinct: The table's distinct rows.
        sparse: The same rows, for the kernels.
        members: For each row of this set, its position in `distinct`.
        weights: For each row of this set, its weight, above zero.
    """

    schema: Schema
    distinct: Rows
    sparse: SparseRows
    centers: np.ndarray
    scales: np.ndarray
    members: np.ndarray
    weights: np.ndarray

    @classmethod
    def build(cls, schema: Schema, rows: Rows, weights: np.ndarray | None = None) -> "TrainingSet":
        distinct, members = _distinct_rows(rows)
        centers, scales = np.zeros((2, len(rows.values), 1))
        standard = np.empty(distinct.values.shape, np.float32)
        for g, (variable, column) in enumerate(
            zip(schema.continuous, distinct.values, strict=True)
        ):
            observed = column[~np.isnan(column)]
            require_squarable(variable, observed)
            # float32 is finest near zero, and the median stays among the rows despite outliers.
            centers[g] = np.median(observed) if len(observed) else 0
            scales[g] = max(observed.std() if len(observed) else 0, variable.resolution)
            standard[g] = (column - centers[g]) / scales[g]
        distinct = replace(distinct, values=standard)
        weights = np.ones(len(rows)) if weights is None else weights
        return cls(schema, distinct, sparsify(schema, distinct), centers, scales, members, weights)

    def __len__(self) -> int:
        return int(self._repeats.sum())

    def split(self, count: int, rng: np.random.Generator) -> tuple["TrainingSet", "TrainingSet"]:
        """Draw `count` rows without replacement. Return the rest, and those drawn."""
        repeats, each = self._repeats, self.weights / self._repeats
        picks = np.sort(rng.choice(len(self), count, replace=False))
        drawn = np.searchsorted(repeats.cumsum(), picks, side="right")
        left = (repeats - np.bincount(drawn, minlength=len(repeats))) * each
        rest = replace(self, members=self.members[left > 0], weights=left[left > 0])
        return rest, replace(self, members=self.members[drawn], weights=each[drawn])

    def hold_out(self, rng: np.random.Generator) -> tuple["TrainingSet", "TrainingSet"]:
        """Split off a hold-out set of the paper's size, up to a million rows."""
        if len(self) < 3:
            raise InputError(f"too few rows: {len(self)} sample(s), and learning needs at least 3")
        return self.split(min(hold_out_size(len(self)), 1_000_000), rng)

    def where(self, wanted: np.ndarray) -> "TrainingSet":
        """Those of these rows that a mask over `distinct` selects."""
        kept = wanted[self.members]
        return replace(self, members=self.members[kept], weights=self.weights[kept])

    def join(self, other: "TrainingSet") -> "TrainingSet":
        """These rows and those of another subset of the same table."""
        members, weights = np.r_[self.members, other.members], np.r_[self.weights, other.weights]
        return replace(self, members=members, weights=weights)

    @cached_property
    def tally(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the distinct rows that are in this set, and the total weight of each."""
        totals = np.bincount(self.members, self.weights)
        present = np.flatnonzero(totals)
        return present, totals[present]

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def log_scale(self) -> float:
        """How much higher the rows' mean log density is in standard units than in their own."""
        present, weights = self.tally
        observed = [weights[~np.isnan(column[present])].sum() for column in self.distinct.values]
        return float(np.log(self.scales[:, 0]) @ np.array(observed)) / self.total_weight

    @cached_property
    def variance_floors(self) -> np.ndarray:
        """(continuous variables, 1): the variance of rounding to each column's resolution."""
        resolutions = np.array([variable.resolution for variable in self.schema.continuous])
        return np.maximum((resolutions[:, None] / self.scales) ** 2 / 12, 1e-24)

    @cached_property
    def _repeats(self) -> np.ndarray:
        """Whole-number weights are counts, and a split may part a row's copies."""
        weights = self.weights
        return weights.astype(np.int64) if _are_counts(weights) else np.ones(len(weights), np.int64)

    def in_standard_units(self, components: Components) -> Components:
        return components._replace(
            means=(components.means - self.centers) / self.scales,
            variances=components.variances / self.scales**2,
        )

    def in_original_units(self, components: Components) -> Components:
        return components._replace(
            means=components.means * self.scales + self.centers,
            variances=components.variances * self.scales**2,
        )


def as_row_counts(weights: np.ndarray) -> np.ndarray:
    """Whole numbers as they are. Of other weights only the ratios count, so they average 1."""
    return weights if _are_counts(weights) else weights / weights.mean()


def _are_counts(weights: np.ndarray) -> bool:
    return bool((weights % 1 == 0).all() and weights.sum() < 2**53)


def require_squarable(variable: Continuous, observed: np.ndarray) -> None:
    """Refuse a column whose variances would not fit in a float."""
    largest = np.abs(observed).max(initial=0)
    if largest > 1e150 or 0 < largest < 1e-130:
        size = "large" if largest > 1 else "small"
        raise InputError(f"the column {variable.name!r} has values too {size} to square")


def _distinct_rows(rows: Rows) -> tuple[Rows, np.ndarray]:
    """The distinct rows, and each row's position among them.

    They are ordered by how many of their cells are untypical, so that the processor can predict
    the length of a row's loop, and otherwise by a hash, which brings equal rows together.
    """
    bits = rows.values.view(np.int64)
    multipliers = np.random.default_rng(0).integers(2**63, size=len(rows.codes) + len(bits)) | 1
    hashes, untypical = np.zeros((2, len(rows)), np.int64)
    for column, multiplier in zip([*rows.codes, *bits], multipliers, strict=True):
        hashes += (column ^ (column >> 31) if column.dtype == np.int64 else column) * multiplier
    for codes in rows.codes:
        untypical += codes != np.bincount(codes[::7] - UNOBSERVED).argmax() + UNOBSERVED
    order = np.argsort((untypical << 44) + ((hashes >> 20) & (2**44 - 1)), kind="stable")

    fresh = np.r_[True, np.diff(hashes[order]) != 0]
    twins = np.flatnonzero(~fresh)
    later, earlier = order[twins], order[twins - 1]
    for column in [*rows.codes, *bits]:
        fresh[twins[column[later] != column[earlier]]] = True
    members = np.empty(len(rows), np.int64)
    members[order] = fresh.cumsum() - 1
    return rows.take(order[fresh]), members
