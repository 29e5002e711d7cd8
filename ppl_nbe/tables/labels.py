"""When two spellings mean the same name or state."""

import math
from collections.abc import Hashable, Iterable
from decimal import Decimal, InvalidOperation

import numpy as np
import pandas as pd

Label = Hashable
"""The name of a variable or of a state: usually text, a number or a truth value."""

_TRUTH = {"true": True, "false": False}


def plain(label: Label) -> Label:
    """A NumPy scalar as the Python value it stands for."""
    return label.item() if isinstance(label, np.generic) else label


def is_missing(value: object) -> bool:
    """Whether `value` is one of the markers of an empty cell: None, NaN, NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or value is pd.NA or value is pd.NaT


def canonical(label: Label) -> Label:
    """The form shared by spellings that differ only in case, spacing or how a number is written.

    >>> canonical(" Very  Low") == canonical("very low")
    True
    >>> len({canonical(label) for label in (1, 1.0, "1", "1.0", "01")})
    1
    """
    if isinstance(label, float):
        label = str(label)
    if not isinstance(label, str):
        return label
    text = " ".join(label.split()).casefold()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return _TRUTH.get(text, text)
    return number if number.is_finite() and "_" not in text else text


class LabelIndex:
    """Finds a label's position: as it is spelled, else by its canonical form if that is unique."""

    def __init__(self, labels: Iterable[Label]):
        self.exact = {label: position for position, label in enumerate(labels)}
        self._loose: dict[Label, int | None] | None = None

    def find(self, label: Label) -> int | None:
        try:
            return self.exact[label]
        except TypeError:
            return None
        except KeyError:
            if self._loose is None:
                loose: dict[Label, int | None] = {}
                for known, position in self.exact.items():
                    key = canonical(known)
                    loose[key] = None if key in loose else position
                self._loose = loose
            return self._loose.get(canonical(plain(label)))
