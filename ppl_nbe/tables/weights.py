"""Whether row weights count rows, or only say how much each matters beside the others."""

from typing import Literal

import numpy as np

from ppl_nbe.arguments import require_choice
from ppl_nbe.errors import InputError
from ppl_nbe.tables.encoding import Rows

Weighting = Literal["auto", "counts", "relative"]

_SMALL_COUNT = 10


def as_row_counts(weights: np.ndarray, rows: Rows, weighting: Weighting) -> np.ndarray:
    """Counts as they are. Of relative weights only the ratios matter, so they come to average 1.

    With "auto", weights that are not whole are relative. Whole ones are counts, unless they could
    as well be a survey's: then the caller must say.
    """
    require_choice("weighting", weighting, "auto", "counts", "relative")
    used = weights[weights > 0]
    if weighting == "counts" and not are_whole(weights):
        raise InputError("with weighting='counts', the row weights must be whole numbers")
    if weighting == "relative" or not are_whole(weights):
        return weights / used.mean()
    large = weighting == "auto" and used.mean() > _SMALL_COUNT
    if large and not _is_tally(used, rows.take(np.flatnonzero(weights))):
        raise InputError(
            f"the row weights are whole numbers from {used.min():,.0f} to {used.max():,.0f}: set "
            "weighting to 'relative' if they are a survey's, or to 'counts' if each row was seen "
            "that many times"
        )
    return weights


def are_whole(weights: np.ndarray) -> bool:
    return bool((weights % 1 == 0).all() and weights.sum() < 2**53)


def repeats(weights: np.ndarray) -> np.ndarray:
    """The rows that each of some `as_row_counts` stands for."""
    return weights.astype(np.int64) if are_whole(weights) else np.ones(len(weights), np.int64)


def _is_tally(weights: np.ndarray, rows: Rows) -> bool:
    """A table of counts has each row once, and either rare rows or most of the possible ones."""
    if len(rows.distinct()[0]) < len(rows):
        return False
    possible = sum(np.log(len(np.unique(column))) for column in (*rows.codes, *rows.values))
    return bool(weights.min() <= _SMALL_COUNT or np.log(2 * len(rows)) >= possible)
