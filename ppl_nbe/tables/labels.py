"""When two spellings mean the same name or state."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable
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

ROW_WEIGHT = "(row weight)"
"""The column in which a file's row weights arrive. It is never a variable."""

TRUTH = {"true": True, "false": False}

UNITS = "%$£€¥₹₩₽₺₪₫₱฿"

_DIGITS = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_AMOUNT = re.compile(rf"([-+( {UNITS}]*)({_DIGITS})([-) {UNITS}]*)")
_AMBIGUOUS = re.compile(r"[^$£¥₹\d]*\d+,\d+\D*")  # Its comma could be a decimal mark.
_ZERO = re.compile(f"[{UNITS[1:]}] ?-|- ?[{UNITS[1:]}]")  # As accountants write it.
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}

# Pairs of alleles, such as Aa, A/a and AaBb, whose letter case is their meaning.
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+", re.IGNORECASE)


def plain(label: Label) -> Label:
    """A NumPy scalar as the Python value it stands for."""
    return label.item() if isinstance(label, np.generic) else label


def is_missing(value: object) -> bool:
    """Whether `value` is one of the markers of an empty cell: None, NaN, NA or NaT."""
    return pd.isna(value) is True


def as_number(label: Label) -> float | None:
    """The number that a cell spells: NaN if it is marked as empty, None if it is a word.

    Examples:
        >>> [as_number(cell) for cell in (" 07 ", "12%", "-$1,200.50", "($5)", "?", "seven")]
        [7.0, 12.0, -1200.5, -5.0, nan, None]
    """
    if isinstance(label, str) and label.strip() in NO_NUMBER:
        return math.nan
    try:
        return None if isinstance(label, str) and "_" in label else float(label)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        text = str(tidy(label)).replace("−", "-") if isinstance(label, str) else ""
    if not (amount := _AMOUNT.fullmatch(text)) or _AMBIGUOUS.fullmatch(text):
        return 0.0 if _ZERO.fullmatch(text) else None
    sign = _SIGNS.get(re.sub(f"[ {UNITS}]", "", amount[1] + amount[3]))
    return sign and sign * float(amount[2].replace(",", ""))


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
    if not isinstance(text, str) or _GENOTYPE.fullmatch(text):
        return text
    text = text.casefold()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return TRUTH.get(text, text)
    return number if number.is_finite() and "_" not in text else text


def distinct_names(names: Iterable[Label], notes: list[str] | None = None) -> list[Label]:
    """Column names, with a number added to each repeat, and a note on those.

    Examples:
        >>> distinct_names(["x", "y", "x"])
        ['x', 'y', 'x.1']
    """
    names = list(names)
    taken, seen, renamed = set(names), set(), []
    for position, name in enumerate(names):
        if name in seen:
            names[position] = next(new for n in count(1) if (new := f"{name}.{n}") not in taken)
            taken.add(names[position])
            renamed.append(names[position])
        seen.add(name)
    if renamed and notes is not None:
        notes.append(f"some column names repeat; the repeats are now {listing(renamed)}")
    return names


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
            position = self._loose[0].get(tidy(label))
            return self._loose[1].get(canonical(plain(label))) if position is None else position

    @cached_property
    def _loose(self) -> list[dict[Label, int | None]]:
        found: list[dict[Label, int | None]] = [{}, {}]
        for label, position in self.exact.items():
            for positions, key in zip(found, (tidy(label), canonical(label)), strict=True):
                positions[key] = None if key in positions else position
        return found
