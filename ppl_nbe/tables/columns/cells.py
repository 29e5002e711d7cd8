"""The distinct values of a column, which is all that most rules need to see."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ppl_nbe.errors import InputError, listing
from ppl_nbe.tables.labels import UNITS, Label, as_number, plain
from ppl_nbe.tables.numeric.dates import Calendar

_NO_LABEL = pa.scalar(-1, pa.int32())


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
    known = cells if isinstance(cells, np.ndarray) else cells.dropna().to_numpy()
    labels, counts = np.unique(known, return_counts=True)
    found = Tally(labels, counts, labels.astype(np.float64), np.zeros(len(labels), bool))
    return found.where(~np.isnan(found.numbers))


def factorize(cells: Any) -> tuple[np.ndarray, list[Label]]:
    """The distinct values, and each cell's position among them: -1 for an empty cell."""
    if cells.dtype.kind == "c":
        raise InputError("Complex data not supported")
    if isinstance(cells, pd.arrays.ArrowStringArray):  # pandas adds 50 µs to each call of this.
        encoded = pa.array(cells).dictionary_encode()
        encoded = encoded if isinstance(encoded, pa.Array) else encoded.combine_chunks()
        indices = encoded.indices.fill_null(_NO_LABEL) if encoded.null_count else encoded.indices
        return indices.to_numpy(), encoded.dictionary.to_pylist()
    try:
        positions, distinct = pd.factorize(cells)
    except (TypeError, ValueError, NotImplementedError):
        # What pandas cannot hash, such as a list, counts by how it prints.
        positions, distinct = pd.factorize(pd.Series(cells).map(str, na_action="ignore"))
    return positions, list(map(plain, distinct.tolist()))


def tally_positions(positions: np.ndarray, labels: list[Label]) -> Tally:
    """The tally of a factorized column, in the order of `labels`."""
    spelled = list(map(as_number, labels))
    counts = np.bincount(positions + 1, minlength=len(labels) + 1)[1:]
    words = np.array([number is None for number in spelled], bool)
    return Tally(np.fromiter(labels, object), counts, np.array(spelled, np.float64), words)


def as_times(found: Tally, calendar: Calendar) -> Tally:
    """The tally with its labels read as dates or times. What is neither is a word."""
    numbers = calendar.numbers(found.labels)
    marks = np.isnan(found.numbers) & ~found.words
    return found._replace(numbers=numbers, words=np.isnan(numbers) & ~marks)


def unit_conflict(found: Tally) -> str | None:
    """What is wrong, if amounts are in several currencies or percentages stand among fractions."""
    amounts = found.labels[np.isfinite(found.numbers)] if found.labels.dtype == object else []
    texts = [text for text in amounts if isinstance(text, str)]
    units = sorted(set("".join(texts)).intersection(UNITS))
    if units == ["%"] and any(re.match(r"\s*-?0?\.[^%]*$", text) for text in texts):
        return "percentages are mixed with fractions such as 0.5: write them alike"
    return f"amounts have several currencies or units: {listing(units)}" if units[1:] else None


def strays(name: Label, found: Tally) -> list[str]:
    """A note on words and infinities among numbers. Mostly words, or mixed units, is an error."""
    if conflict := unit_conflict(found):
        raise InputError(f"in the column {name!r}, {conflict}")
    stray = found.where(found.words | np.isinf(found.numbers))
    shown, count = listing(stray.labels.tolist(), most=5), stray.counts.sum()
    if found.counts[found.words].sum() > max(1, found.counts[~found.words].sum()):
        raise InputError(f"the column {name!r} must hold numbers, but has {shown}")
    note = f"the column {name!r} has values that are not finite numbers ({shown})"
    return [f"{note}; these cells ({count:,}) count as missing"] if count else []
