"""When two spellings mean the same name or state."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import count

import numpy as np
import pandas as pd

from ppl_nbe.errors import listing

Label = Hashable
"""The name of a variable or of a state: usually text, a number or a truth value."""

NO_NUMBER = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
"""Text that stands for an empty cell in a column of numbers."""

TRUTH = {"true": True, "false": False}

_SIGNS = str.maketrans("\u2212\uff0d\uff0e", "--.")  # The minus sign, and full-width forms.
_UNITS = " \u00a0$£€¥%"
_MONEY = re.compile(r"\s*(-?)[$£](\d{1,3}(?:,\d{3})+(?:\.\d+)?|[\d.]+)\s*")

# Pairs of alleles, such as Aa, A/a and AaBb, whose letter case is their meaning.
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+", re.IGNORECASE)


def plain(label: Label) -> Label:
    """A NumPy scalar as the Python value it stands for."""
    return label.item() if isinstance(label, np.generic) else label


def is_missing(value: object) -> bool:
    """Whether `value` is one of the markers of an empty cell: None, NaN, NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or value is pd.NA or value is pd.NaT


def as_number(label: Label) -> float | None:
    """The number that a cell spells: NaN if it is marked as empty, None if it is a word.

    Examples:
        >>> [as_number(cell) for cell in (" 07 ", "12%", "-$1,200.50", "?", "seven")]
        [7.0, 12.0, -1200.5, nan, None]
    """
    if isinstance(label, str):
        if label.strip() in NO_NUMBER:
            return math.nan
        if "_" in label:
            return None
        if not label.isascii():
            label = label.translate(_SIGNS)
        if money := _MONEY.fullmatch(label):
            label = money[1] + money[2].replace(",", "")
        label = label.strip(_UNITS)
    try:
        return float(label)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None


def is_genotype(label: Label) -> bool:
    return isinstance(label, str) and _GENOTYPE.fullmatch(label.strip()) is not None


def tidy(label: Label) -> Label:
    """Text with single spaces, and with one way of storing each character."""
    if not isinstance(label, str):
        return label
    return " ".join(unicodedata.normalize("NFKC", label).split())


def canonical(label: Label) -> Label:
    """The form shared by spellings that differ only in case, spacing or how a number is written.

    Examples:
        >>> canonical(" Very  Low") == canonical("very low")
        True
        >>> len({canonical(label) for label in (1, 1.0, "1", "1.0", "01")})
        1
        >>> canonical("Aa") == canonical("aa")
        False
    """
    text = tidy(str(label) if isinstance(label, float) else label)
    if not isinstance(text, str) or is_genotype(text):
        return text
    text = text.casefold()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return TRUTH.get(text, text)
    return number if number.is_finite() and "_" not in text else text


def distinct_names(names: Iterable[Label]) -> list[Label]:
    """Column names, with a number added to each repeat.

    Examples:
        >>> distinct_names(["x", "y", "x"])
        ['x', 'y', 'x.1']
    """
    names = list(names)
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen = set()
    for position, name in enumerate(names):
        if name in seen:
            names[position] = next(new for n in count(1) if (new := f"{name}.{n}") not in taken)
            taken.add(names[position])
        seen.add(name)
    return names


def repeated_names(names: list[Label]) -> list[str]:
    """A note on the columns that `distinct_names` renames, if there are any."""
    old = set(names)
    renamed = [name for name in distinct_names(names) if name not in old]
    return [f"some column names repeat; the repeats are now {listing(renamed)}"] if renamed else []


class LabelIndex:
    """Finds a label's position: as it is spelled, else by a looser form that only one label has."""

    def __init__(self, labels: Iterable[Label]):
        self.exact = {label: position for position, label in enumerate(labels)}

    def find(self, label: Label) -> int | None:
        try:
            return self.exact[label]
        except TypeError:
            return None
        except KeyError:
            position = self._tidy.get(tidy(label))
            return self._canonical.get(canonical(plain(label))) if position is None else position

    @cached_property
    def _tidy(self) -> dict[Label, int | None]:
        return self._by(tidy)

    @cached_property
    def _canonical(self) -> dict[Label, int | None]:
        return self._by(canonical)

    def _by(self, form: Callable[[Label], Label]) -> dict[Label, int | None]:
        positions: dict[Label, int | None] = {}
        for label, position in self.exact.items():
            key = form(label)
            positions[key] = None if key in positions else position
        return positions
