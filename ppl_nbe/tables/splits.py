"""The paper's rules for test rows and hold-out rows."""

from typing import NamedTuple

import numpy as np

from ppl_nbe.arguments import Seed, generator
from ppl_nbe.errors import InputError


class Split(NamedTuple):
    """Positions of the rows to learn from, and of the rows kept from the learner."""

    kept: np.ndarray
    held: np.ndarray


def hold_out_size(rows: int) -> int:
    """A third of under 3,000 training rows, a tenth of over 10,000, else 1,000.

    Examples:
        >>> [hold_out_size(rows) for rows in (300, 5_000, 50_000)]
        [100, 1000, 5000]
    """
    return rows // 3 if rows < 3_000 else max(1_000, rows // 10)


def hold_out(rows: int, seed: Seed) -> Split:
    """Set aside a random hold-out set from the training rows."""
    if rows < 3:
        raise InputError(f"too few rows: {rows} sample(s), and a hold-out set needs at least 3")
    order = generator(seed).permutation(rows)
    return Split(order[hold_out_size(rows) :], order[: hold_out_size(rows)])


def folds(rows: int, count: int, seed: Seed) -> list[Split]:
    """Random folds for cross-validation."""
    if rows < count:
        raise InputError(f"too few rows: {rows}, and {count} folds need at least {count}")
    fold = generator(seed).permutation(rows) % count
    return [Split(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(count)]


def evaluation_splits(rows: int, seed: Seed) -> list[Split]:
    """Training and test rows: ten folds under 2,000 rows, else one split with a tenth for test."""
    return folds(rows, 10, seed)[: 10 if rows < 2_000 else 1]
