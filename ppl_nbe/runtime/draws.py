"""Random states, for sampling rows from any model."""

import numpy as np

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_BATCH_CELLS
from ppl_nbe.runtime.jit import kernel


def require_sample_size(rows: int, columns: int) -> None:
    """Refuse a number of rows that is no count, or is past the limit."""
    if not isinstance(rows, int | np.integer) or rows < 0:
        raise InputError(f"the number of rows to sample must be a whole number, not {rows!r}")
    if rows * columns > MAX_BATCH_CELLS:
        raise Declined(
            f"{rows:,} rows of {columns:,} columns are past the limit of {MAX_BATCH_CELLS:,} cells"
        )


def draw_codes(distributions: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A state from `distributions[row]` for each of `rows`."""
    bounds = np.ascontiguousarray(distributions).cumsum(axis=1)
    return _invert(bounds, rows, rng.random(len(rows)))


def pick(distributions: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """A state from each row of `distributions`, by its uniform number."""
    return _invert(distributions.cumsum(axis=1), np.arange(len(uniforms)), uniforms)


@kernel
def _invert(bounds: np.ndarray, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Bisect each row's running sum, with no branch on the random numbers."""
    codes, last = np.zeros(len(rows), np.int64), bounds.shape[1] - 1
    for i, row in enumerate(rows):
        draw, code, left = uniforms[i] * bounds[row, last], 0, last + 1
        while left > 1:
            half = left // 2
            code += half * (bounds[row, code + half - 1] <= draw)
            left -= half
        codes[i] = code
    return codes
