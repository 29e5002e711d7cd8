"""Training rows in the form that EM reads: distinct, sparse, weighted and in float32."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppl_nbe.errors import InputError
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.kernels.sparse import SparseRows, sparsify
from ppl_nbe.mixture.leaves.gaussians import Units
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.leaf_rows import to_leaves
from ppl_nbe.tables.schema import Schema
from ppl_nbe.tables.splits import hold_out_size
from ppl_nbe.tables.weights import repeats


@dataclass(frozen=True)
class TrainingSet:
    """A weighted choice among a table's rows. Subsets share the table's arrays.

    It holds the rows as the leaves see them. Learners work in the standard `units` of any
    Gaussians, and `in_original_units` turns their result back.

    Attributes:
        bounds: The first slot of each table, and then the number of slots.
        distinct: The table's distinct rows.
        sparse: The same rows, for the kernels.
        members: For each row of this set, its position in `distinct`.
        weights: For each row of this set, its weight, above zero.
    """

    schema: Schema
    bounds: np.ndarray
    distinct: Rows
    sparse: SparseRows
    units: Units
    members: np.ndarray
    weights: np.ndarray

    @classmethod
    def build(cls, schema: Schema, rows: Rows, weights: np.ndarray | None = None) -> "TrainingSet":
        weights = np.ones(len(rows)) if weights is None else weights
        return cls.of_leaves(schema, to_leaves(schema, rows)[0], weights)

    @classmethod
    def of_leaves(cls, schema: Schema, rows: Rows, weights: np.ndarray) -> "TrainingSet":
        distinct, members = rows.distinct()
        units, bounds = Units.of(schema.leaves.continuous, distinct.values), schema.leaves.bounds
        standard = ((distinct.values - units.centers) / units.scales).astype(np.float32)
        distinct = replace(distinct, values=standard)
        return cls(schema, bounds, distinct, sparsify(bounds, distinct), units, members, weights)

    def __len__(self) -> int:
        return int(self._ends[-1]) if len(self.members) else 0

    def split(self, count: int, rng: np.random.Generator) -> tuple["TrainingSet", "TrainingSet"]:
        """Draw `count` rows without replacement. Return the rest, and those drawn."""
        drawn, each = self._draw(count, rng), self.weights / self._repeats
        left = (self._repeats - np.bincount(drawn, minlength=len(each))) * each
        rest = replace(self, members=self.members[left > 0], weights=left[left > 0])
        return rest, replace(self, members=self.members[drawn], weights=each[drawn])

    def sample(self, count: int, rng: np.random.Generator) -> "TrainingSet":
        """Draw `count` rows without replacement, or all of them if there are fewer."""
        drawn = self._draw(min(count, len(self)), rng)
        weights = self.weights[drawn] / self._repeats[drawn]
        return replace(self, members=self.members[drawn], weights=weights)

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        picks = np.sort(rng.choice(len(self), count, replace=False, shuffle=False))
        return picks if len(self) == len(self.members) else self._ends.searchsorted(picks, "right")

    def hold_out(self, rng: np.random.Generator) -> tuple["TrainingSet", "TrainingSet"]:
        """Split off a hold-out set of the paper's size, up to a million rows."""
        if len(self) < 3:
            raise InputError(f"too few rows: {len(self)} sample(s), and learning needs at least 3")
        return self.split(min(hold_out_size(len(self)), 1_000_000), rng)

    def at_most(self, count: int, rng: np.random.Generator) -> "TrainingSet":
        """These rows, or a random `count` of them if more than that are distinct."""
        return self if len(self.tally[0]) <= count else self.sample(count, rng)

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
    def effective_size(self) -> float:
        """The number of equal rows that would say as much as these weighted ones (Kish's)."""
        return self.total_weight**2 / float(self.weights**2 @ (1 / self._repeats))

    @property
    def heaviest_share(self) -> float:
        """The largest share of the weight that one row has."""
        return float((self.weights / self._repeats).max()) / self.total_weight

    @cached_property
    def log_scale(self) -> float:
        """How much higher the rows' mean log density is in standard units than in their own."""
        present, weights = self.tally
        observed = [weights[~np.isnan(column[present])].sum() for column in self.distinct.values]
        return float(np.log(self.units.scales[:, 0]) @ np.array(observed)) / self.total_weight

    @cached_property
    def _repeats(self) -> np.ndarray:
        """Whole-number weights are counts, and a split may part a row's copies."""
        return repeats(self.weights)

    @cached_property
    def _ends(self) -> np.ndarray:
        return self._repeats.cumsum()

    def in_standard_units(self, components: Components) -> Components:
        return components._replace(gaussians=self.units.standard(components.gaussians))

    def in_original_units(self, components: Components) -> Components:
        return components._replace(gaussians=self.units.original(components.gaussians))
