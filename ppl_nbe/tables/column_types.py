"""Deciding what kind of variable each column of a table is."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from ppl_nbe.arguments import require_choice
from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe.tables.columns import codes
from ppl_nbe.tables.columns.cells import Tally, as_times, strays, tally, unit_conflict
from ppl_nbe.tables.columns.states import states_of
from ppl_nbe.tables.columns.times import calendar_of
from ppl_nbe.tables.frames import as_frame, column_arrays
from ppl_nbe.tables.labels import ROW_WEIGHT, Label, LabelIndex, distinct_names, plain
from ppl_nbe.tables.numeric.resolution import resolution
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema, Variable

MAX_CODES = 12
"""A column of whole numbers with more distinct values than this is continuous."""

_EMPTY, _IDENTIFIERS = "no values", "identifiers or free text"
_AMOUNT = re.compile(r"\W{0,3}\d[\d.,: ]*\D{0,4}")

Missing = Literal["marginalize", "state"]
Columns = Iterable[Label] | Literal["all"] | None


def infer_schema(
    table: Any,
    *,
    categorical: Columns = None,
    continuous: Columns = None,
    missing: Missing = "marginalize",
) -> Schema:
    """The variables of a table.

    A column of numbers is continuous, unless they are all whole and at most 12 of them differ.
    So is one of dates or times. Every other column is categorical, and a
    pandas categorical keeps its declared states.

    Empty columns, row numbers, identifiers and free text are left out. The last two are 10 or
    more labels that never repeat, or 20 or more that are over half as many as the rows. In a
    column of numbers, infinities count as missing. So do words, in up to a fifth of the cells, or
    half if it is always one word. Labels that differ only in case or spaces are one state.
    A `DataWarning` names each of these.

    Some spellings stay apart: AA and Aa, A and a, "Oslo" and "Oslo.". So do 250.1 and 250.10, if
    such pairs are common among few values; 1 and 1.0 never do. A rare word among a few whole
    numbers is one more state. A second column named x becomes x.1.

    Args:
        categorical: Columns that are categorical whatever they hold, or "all" the others.
        continuous: Columns that are continuous whatever they hold, or "all" the others.
        missing: With "state", the empty cells of a categorical column form one more state.

    Examples:
        >>> schema = infer_schema(pd.DataFrame({"doors": [2, 4, 4], "price": [9.5, 12.0, 20.5]}))
        >>> schema["doors"], schema["price"]
        (Categorical(name='doors', states=(2, 4)), Continuous(name='price', resolution=0.1))
    """
    frame = as_frame(table)
    if frame.empty:
        lacking = "0 feature(s)" if len(frame) else "0 sample(s)"
        raise InputError(
            f"the table is empty: {lacking} (shape={frame.shape}) while a minimum of 1 is required."
        )
    require_choice("missing", missing, "marginalize", "state")
    notes: list[str] = []
    names = distinct_names(map(plain, frame.columns.tolist()), notes)
    named, others = _requests(names, categorical, continuous)

    variables, reasons = [], defaultdict(list)
    for name, cells in zip(names, column_arrays(frame), strict=True):
        kind = named.get(name, others)
        if name == ROW_WEIGHT:
            continue
        if not kind and len(names) > 1 and codes.are_row_numbers(cells):
            outcome: Variable | str = _IDENTIFIERS
        else:
            outcome = _variable(name, cells, kind, name in named, missing, notes)
        if isinstance(outcome, str):
            reasons[outcome].append(name)
        else:
            variables.append(outcome)

    left_out = "; ".join(f"{listing(columns)} ({why})" for why, columns in reasons.items())
    remedy = "to keep a column, name it in categorical or continuous"
    if not variables:
        raise InputError(f"no column can be modelled: {left_out}; {remedy}")
    if reasons:
        notes.append(f"left out of the model: {left_out}; {remedy}")
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    kept = {variable.name for variable in variables}
    return Schema(tuple(variables), tuple(name for name in names if name not in kept))


def _requests(
    names: list[Label], categorical: Any, continuous: Any
) -> tuple[dict[Label, type], type | None]:
    """The type of each column that the caller named, and that of the others."""
    index, others = LabelIndex(names), None
    named: dict[Label, type] = {}
    for kind, columns in ((Categorical, categorical), (Continuous, continuous)):
        if isinstance(columns, str) and columns == "all":
            if others:
                raise InputError("categorical and continuous cannot both be 'all'")
            others = kind
        elif columns is not None:
            for name in columns if pd.api.types.is_list_like(columns) else [columns]:
                if (position := index.find(name)) is None:
                    raise InputError(f"no column {name!r}; the columns are {listing(names)}")
                if named.setdefault(names[position], kind) is not kind:
                    raise InputError(f"{name!r} cannot be both categorical and continuous")
    return named, others


def _variable(
    name: Label, cells: Any, kind: type | None, named: bool, missing: Missing, notes: list[str]
) -> Variable | str:
    """The variable for one column, or the reason to leave the column out."""
    found = _without_blanks(tally(cells))
    if isinstance(cells, pd.Categorical) and kind is not Continuous:
        states, empty = cells.categories.tolist(), cells.isna().any()
    else:
        twins = _twins(found)
        # Where many cells spell a few numbers in a second way, the spelling is part of the value.
        apart = 10 * twins.counts.sum() > found.counts.sum() and _are_few(found.numbers)
        as_codes = kind is Categorical or (apart and not kind)
        if not as_codes and (numeric := _continuous(name, cells.dtype, found, kind, named, notes)):
            if len(twins.labels) and not kind:
                notes.append(
                    f"the column {name!r} spells a number in several ways ({twins.labels[0]!r}); "
                    "if those are different codes, name it in categorical"
                )
            return numeric
        if not found.words.any():
            notes += strays(name, found) if np.isinf(found.numbers).any() else []
            found = found.where(np.isfinite(found.numbers))
        elif not kind:
            notes += _doubts(name, found)
        if not kind and codes.are_identifiers(name, found):
            return _IDENTIFIERS
        states = states_of(name, found, notes, named, as_codes)
        empty = found.counts.sum() < len(cells)
    if missing == "state" and empty and MISSING not in states:
        states.append(MISSING)
    return Categorical(name, tuple(states)) if states else _EMPTY


def _continuous(
    name: Label, dtype: Any, found: Tally, kind: type | None, named: bool, notes: list[str]
) -> Continuous | str | None:
    """The variable for amounts or times, or the reason to leave them out. None for labels."""
    if not len(found.labels):
        return _EMPTY
    calendar, many = None, len(found.labels) > MAX_CODES or named
    try:
        if found.words.any() or not codes.is_code_name(name):
            calendar = calendar_of(
                dtype, found.labels, found.counts, many, codes.is_date_name(name)
            )
        if not (calendar or kind or _are_amounts(name, found)):
            return None
        if conflict := unit_conflict(found):
            raise InputError(conflict)
    except InputError as error:
        if kind:
            raise InputError(f"in the column {name!r}, {error}") from None
        return str(error)
    found = as_times(found, calendar) if calendar else found
    notes += strays(name, found)
    numbers = np.unique(found.numbers[np.isfinite(found.numbers)])
    return Continuous(name, resolution(numbers), calendar) if len(numbers) else _EMPTY


def _without_blanks(found: Tally) -> Tally:
    """Drop blank text; and marks such as "?" too, unless they may be labels among other words."""
    if found.labels.dtype == object and found.words.any():
        return found.where(np.array([str(label).strip() != "" for label in found.labels]))
    return found.where(found.words | ~np.isnan(found.numbers))


def _twins(found: Tally) -> Tally:
    """The rarer spellings of decimals that have several, such as 250.10 beside 250.1."""
    spellings = defaultdict(list)
    for place in np.argsort(-found.counts, kind="stable") if found.labels.dtype == object else []:
        if isinstance(text := found.labels[place], str) and "." in text and not found.words[place]:
            spellings[text.strip().rstrip("0")].append(place)
    rarer = [place for places in spellings.values() for place in places[1:]]
    return Tally(*(field[rarer] for field in found))


def _are_few(numbers: np.ndarray) -> bool:
    return len(np.unique(numbers[np.isfinite(numbers)])) <= MAX_CODES


def _are_amounts(name: Label, found: Tally) -> bool:
    """Whether a column is measurements, with at most a few words among them."""
    finite, words = found.where(np.isfinite(found.numbers)), found.counts[found.words]
    # One word throughout, such as "unknown", is a way to write a gap, and may be commoner.
    if words.sum() * (1 if len(words) == 1 else 4) > finite.counts.sum():
        return False
    if found.labels.dtype == object and codes.are_padded([str(x) for x in finite.labels]):
        return False
    whole = (finite.numbers == finite.numbers.round()).all()
    return not whole or not (_are_few(finite.numbers) or codes.is_code_name(name))


def _doubts(name: Label, found: Tally) -> list[str]:
    """A note on a column with words that may have been meant as one of numbers."""
    words, numbers = found.where(found.words), np.isfinite(found.numbers).sum()
    shown, cells = listing(words.labels, most=3), found.counts.sum()
    amounts = [_AMOUNT.fullmatch(str(label)) is not None for label in words.labels[:100]]
    if sum(amounts) > max(MAX_CODES, 0.9 * len(amounts)):
        doubt = f"looks numeric ({shown}) but is not read as numbers"
        return [f"the column {name!r} {doubt}; write plain numbers, or name it in categorical"]
    rare = cells >= 10 and words.counts.sum() <= max(1, cells / 50) and numbers
    if rare or (numbers > MAX_CODES and not codes.is_code_name(name)):
        doubt = f"is categorical, with words ({shown}) among its numbers"
        return [f"the column {name!r} {doubt}; name it in continuous to read the words as missing"]
    return []
