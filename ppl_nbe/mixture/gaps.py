"""What a naive Bayes mixture's components put in a row's empty cells: a guess, or a draw."""

from typing import TYPE_CHECKING

import numpy as np

from ppl_nbe.mixture.kernels.conditionals import Guesses
from ppl_nbe.queries.query import Evidence
from ppl_nbe.runtime.simd import aligned
from ppl_nbe.tables.encoding import Rows
from ppl_nbe.tables.schema import MISSING

if TYPE_CHECKING:
    from ppl_nbe.mixture.model import Mixture


def guesses_of(mixture: "Mixture") -> Guesses:
    """The tables that `fill_gaps` works from."""
    schema, leaves = mixture.schema, mixture.schema.leaves
    categorical, numeric = np.flatnonzero(schema.sizes), np.flatnonzero(schema.sizes == 0)
    probabilities = aligned(mixture.probabilities)
    for variable in schema.categorical:
        if MISSING in (slots := leaves.slots[variable.name]):
            probabilities[slots[MISSING]] = 0
    sums = np.empty((2, len(numeric), mixture.n_components))
    for rank, position in enumerate(numeric):
        sums[:, rank] = mixture.leaves[position].expectations()
    starts, stops = leaves.offsets[categorical], leaves.offsets[categorical + 1]
    return Guesses(probabilities, starts, stops, aligned(sums[0]), aligned(sums[1]))


def draw_from(
    mixture: "Mixture", chosen: np.ndarray, rows: Rows, evidence: Evidence, rng: np.random.Generator
) -> None:
    """Draw each gap, in place, from the component that was chosen for its row."""
    leaves = mixture.schema.leaves
    for leaf, size, rank in zip(mixture.leaves, leaves.sizes, leaves.ranks, strict=True):
        cells = rows.codes[rank] if size else rows.values[rank]
        gaps = cells < 0 if size else np.isnan(cells)
        if gaps.all():
            cells[:] = leaf.draw(chosen, evidence, rng)
        elif gaps.any():
            cells[gaps] = leaf.draw(chosen[gaps], evidence, rng)
