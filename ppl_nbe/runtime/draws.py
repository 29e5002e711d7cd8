"""Random states, for sampling rows from any model."""

import numpy as np

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_BATCH_CELLS


def require_sample_size(rows: int, columns: int) -> None:
    """Refuse a number of rows that is no count, or is past the limit."""
    if not isinstance(rows, int | np.integer) or rows < 0:
        raise InputError(f"the number of rows to sample must be a whole number, not {rows!r}")
    if rows * columns > MAX_BATCH_CELLS:
        raise Declined(
            f"{rows:,} rows of {columns:,} columns are past the limit of {MAX_BATCH_CELLS:,} cells"
        )


def draw_codes(distributions: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A state from `distributions[row]` for each of `rows`, by bisecting its running sum."""
    bounds = distributions.cumsum(axis=1)
    draws = rng.random(len(rows)) * bounds[rows, -1]
    last = bounds.shape[1] - 1
    codes = np.zeros(len(rows), np.int64)
    for bit in reversed(range(last.bit_length())):
        further = np.minimum(codes + (1 << bit), last)
        codes = np.where(bounds[rows, further - 1] <= draws, further, codes)
    return codes
