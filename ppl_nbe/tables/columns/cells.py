"""The distinct values of a column, which is all that most rules need to see."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.labels import Label, as_number, plain
from ppl_nbe.tables.numeric.dates import Calendar


class Tally(NamedTuple):
    """A column's distinct values, leaving out empty cells.

    Attributes:
        labels: The values as they are written.
        counts: The cells that hold each.
        numbers: The number that each spells; NaN for a word, or a mark such as "?".
        words: Whether each is neither a number nor such a mark.
    """

    labels: np.ndarray
    counts: np.ndarray
    numbers: np.ndarray
    words: np.ndarray

    def where(self, kept: np.ndarray) -> "Tally":
        return self if kept.all() else Tally(*(field[kept] for field in self))


def tally(cells: Any) -> Tally:
    """Count the values of a NumPy or pandas array."""
    if cells.dtype.kind in "mM":  # An object for each value would take seconds on a long table.
        counted = pd.Series(cells).value_counts(sort=False)
        blank = np.full(len(counted), np.nan)
        return Tally(counted.index.array, counted.to_numpy(int), blank, np.ones(len(blank), bool))
    if cells.dtype.kind not in "biuf":
        return tally_positions(*factorize(cells))
    if not isinstance(cells, np.ndarray):
        cells = cells.dropna().to_numpy()
    if cells.dtype.kind == "i" and len(cells) and cells.min() >= 0 and cells.max() < 10_000:
        counts = np.bincount(cells)
        labels = np.flatnonzero(counts)
        counts = counts[labels]
    else:
        labels, counts = np.unique(cells, return_counts=True)
    found = Tally(labels, counts, labels.astype(np.float64), np.zeros(len(labels), bool))
    return found.where(~np.isnan(found.numbers))


def factorize(cells: Any) -> tuple[np.ndarray, list[Label]]:
    """The distinct values, and each cell's position among them: -1 for an empty cell."""
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported")
    try:
        positions, distinct = pd.factorize(cells)
    except (TypeError, ValueError, NotImplementedError):
        # What pandas cannot hash, such as a list, counts by how it prints.
        positions, distinct = pd.factorize(pd.Series(cells).map(str, na_action="ignore"))
    return positions, list(map(plain, distinct.tolist()))


def tally_positions(positions: np.ndarray, labels: list[Label]) -> Tally:
    """The tally of a factorized column, in the order of `labels`."""
    spelled = list(map(as_number, labels))
    return Tally(
        np.fromiter(labels, object, len(labels)),
        np.bincount(positions + 1, minlength=len(labels) + 1)[1:],
        np.array(spelled, np.float64),
        np.array([number is None for number in spelled], bool),
    )


def as_times(found: Tally, calendar: Calendar) -> Tally:
    """The tally with its labels read as dates or times. What is neither is a word."""
    numbers = calendar.numbers(found.labels)
    marks = np.isnan(found.numbers) & ~found.words
    return found._replace(numbers=numbers, words=np.isnan(numbers) & ~marks)


def are_stray(words: int, distinct_words: int, numbers: int) -> bool:
    """Whether so many cells of words leave a column one of numbers.

    One word throughout, such as "unknown", is a way to write a missing cell, and may be commoner.
    """
    return words * (1 if distinct_words == 1 else 4) <= numbers


def strays(name: Label, found: Tally) -> str | None:
    """A note on the words and infinities in a column of numbers, if it has any.

    Raises:
        InputError: The column is mostly words.
    """
    stray = found.words | np.isinf(found.numbers)
    if not stray.any():
        return None
    if found.counts[found.words].sum() > max(1, found.counts[~found.words].sum()):
        words = listing(found.labels[found.words], most=3)
        raise InputError(f"the column {name!r} must hold numbers, but has {words}")
    return (
        f"the column {name!r} has values that are not finite numbers "
        f"({listing(found.labels[stray].tolist(), most=5)}); "
        f"these cells ({found.counts[stray].sum():,}) count as missing"
    )
