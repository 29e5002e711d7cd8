"""Deciding what kind of variable each column of a table is."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.arguments import require_choice
from ppl_nbe.errors import DataWarning, InputError, listing
from ppl_nbe.tables.columns import unfit
from ppl_nbe.tables.columns.cells import Tally, are_stray, as_times, strays, tally
from ppl_nbe.tables.columns.states import states_of
from ppl_nbe.tables.encoding import as_frame, column_arrays
from ppl_nbe.tables.labels import Label, LabelIndex, distinct_names, plain, repeated_names
from ppl_nbe.tables.numeric.dates import Calendar, calendar_of
from ppl_nbe.tables.numeric.resolution import resolution
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema, Variable

MAX_CODES = 12
"""A column of whole numbers with more distinct values than this is continuous."""

_AMOUNT = re.compile(r"\W{0,3}\d[\d.,: ]*\D{0,4}")

Missing = Literal["marginalize", "state"]
Columns = Iterable[Label] | Literal["all"] | None


class _Request(NamedTuple):
    """The type that the caller asked for, if any, and whether they named the column."""

    kind: type | None = None
    named: bool = False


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

    Identifiers, free text and empty columns are left out. In a column of numbers, stray
    words and infinities count as missing. Labels that differ only in case or spaces are one
    state. A `DataWarning` names each of these.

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
    names = distinct_names(map(plain, frame.columns.tolist()))
    requests = _requests(names, categorical, continuous)
    notes = repeated_names(frame.columns.tolist())

    variables, ignored, reasons = [], [], defaultdict(list)
    for name, cells in zip(names, column_arrays(frame), strict=True):
        request = requests.get(name, _Request())
        outcome = _variable(name, cells, request, missing, len(names) == 1, notes)
        if isinstance(outcome, str):
            ignored.append(name)
            reasons[outcome].append(name)
        else:
            variables.append(outcome)

    left_out = "; ".join(f"{listing(columns)} ({why})" for why, columns in reasons.items())
    remedy = "to keep a column, name it in categorical or continuous"
    if not variables:
        raise InputError(f"no column can be modelled: {left_out}; {remedy}")
    if ignored:
        notes.append(f"left out of the model: {left_out}; {remedy}")
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    return Schema(tuple(variables), tuple(ignored))


def _requests(
    names: list[Label], categorical: Columns, continuous: Columns
) -> dict[Label, _Request]:
    index = LabelIndex(names)
    others: dict[Label, _Request] = {}
    named: dict[Label, _Request] = {}
    for kind, columns in ((Categorical, categorical), (Continuous, continuous)):
        if isinstance(columns, str) and columns == "all":
            if others:
                raise InputError("categorical and continuous cannot both be 'all'")
            others = dict.fromkeys(names, _Request(kind))
        elif columns is not None:
            several = isinstance(columns, Iterable) and not isinstance(columns, str)
            names_given: Any = columns if several else [columns]
            for name in names_given:
                position = index.find(name)
                if position is None:
                    raise InputError(f"no column {name!r}; the columns are {listing(names)}")
                if named.setdefault(names[position], _Request(kind, True)).kind is not kind:
                    raise InputError(f"{name!r} cannot be both categorical and continuous")
    return others | named


def _variable(
    name: Label, cells: Any, request: _Request, missing: Missing, alone: bool, notes: list[str]
) -> Variable | str:
    """The variable for one column, or the reason to leave the column out."""
    kind = request.kind
    if isinstance(cells, pd.Categorical) and kind is not Continuous:
        states, has_empty = cells.categories.tolist(), (cells.codes < 0).any()
    else:
        found = _without_blanks(tally(cells))
        if kind is not Categorical and (dated := _dates(name, cells, found, request, notes)):
            return dated
        if kind is None and (reason := _unfit(cells, found, alone)):
            return reason
        if kind is Continuous or (kind is None and _are_amounts(name, found)):
            return _continuous(name, found, notes)
        found = _without_strays(name, found, kind is None, notes)
        if (
            kind is None
            and unfit.are_identifiers(name, found)
            and not _are_small_codes(name, found)
        ):
            return unfit.IDENTIFIERS
        states = states_of(name, found, request.named, notes)
        has_empty = found.counts.sum() < len(cells)
    if missing == "state" and has_empty and MISSING not in states:
        states.append(MISSING)
    return Categorical(name, tuple(states)) if states else unfit.EMPTY


def _without_blanks(found: Tally) -> Tally:
    """Drop blank text; and marks such as "?" too, unless they may be labels among other words."""
    if found.labels.dtype != object:
        return found
    if found.words.any():
        return found.where(np.array([str(label).strip() != "" for label in found.labels]))
    return found.where(~np.isnan(found.numbers))


def _unfit(cells: Any, found: Tally, alone: bool) -> str | None:
    if len(found.labels) == 0:
        return unfit.EMPTY
    if not alone and unfit.are_row_numbers(found, len(cells)):
        return unfit.IDENTIFIERS
    return None


def _dates(
    name: Label, cells: Any, found: Tally, request: _Request, notes: list[str]
) -> Continuous | str | None:
    """The variable for a column of dates or times, or the reason to leave it out."""
    if not len(found.labels) or (unfit.is_code_name(name) and not found.words.any()):
        return None
    many = len(found.labels) > MAX_CODES or request.named
    try:
        calendar = calendar_of(cells.dtype, found.labels, found.counts, many)
    except InputError as error:
        if request.kind is None:
            return str(error)
        raise InputError(f"in the column {name!r}, {error}") from None
    if calendar is None:
        return None
    return _continuous(name, as_times(found, calendar), notes, calendar)


def _are_amounts(name: Label, found: Tally) -> bool:
    """Whether a column is measurements, with at most a few words among them."""
    finite = found.where(np.isfinite(found.numbers))
    words = found.counts[found.words]
    if not are_stray(words.sum(), len(words), finite.counts.sum()):
        return False
    if (finite.numbers != finite.numbers.round()).any():
        return True
    if len(finite.numbers) <= MAX_CODES or len(np.unique(finite.numbers)) <= MAX_CODES:
        return False
    return not (unfit.is_code_name(name) or _are_padded(finite))


def _are_padded(found: Tally) -> bool:
    """Whether digits were kept as text of one length with leading zeros, as codes are."""
    if found.labels.dtype != object or not all(isinstance(text, str) for text in found.labels):
        return False
    return len(set(map(len, found.labels))) == 1 and any(text[0] == "0" for text in found.labels)


def _are_small_codes(name: Label, found: Tally) -> bool:
    few = len(found.labels) <= MAX_CODES and not found.words.any()
    return few and not unfit.is_code_name(name)


def _continuous(
    name: Label, found: Tally, notes: list[str], calendar: Calendar | None = None
) -> Continuous | str:
    if note := strays(name, found):
        notes.append(note)
    numbers = found.numbers[np.isfinite(found.numbers)]
    if found.labels.dtype == object or calendar:
        numbers = np.unique(numbers)
    return Continuous(name, resolution(numbers), calendar) if len(numbers) else unfit.EMPTY


def _look_like_amounts(found: Tally) -> bool:
    """Whether a column has many labels such as "1,5" or "70 kg"."""
    sample = found.labels[found.words][:100]
    amounts = sum(_AMOUNT.fullmatch(str(label)) is not None for label in sample)
    return amounts > max(MAX_CODES, 0.9 * len(sample))


def _without_strays(name: Label, found: Tally, inferred: bool, notes: list[str]) -> Tally:
    """Drop the infinities among a categorical column's numbers, and remark on rare words there."""
    if not found.words.any():
        if note := strays(name, found):
            notes.append(note)
        return found.where(np.isfinite(found.numbers))
    numbers, words = np.isfinite(found.numbers), found.counts[found.words].sum()
    cells = found.counts.sum()
    rare = cells >= 10 and words <= max(1, cells / 50) and numbers.any()
    if inferred and _look_like_amounts(found):
        notes.append(
            f"the column {name!r} looks numeric ({listing(found.labels[found.words], most=3)}) but "
            "is not read as numbers; write it as plain numbers, or name it in categorical"
        )
    elif inferred and (rare or (numbers.sum() > MAX_CODES and not unfit.is_code_name(name))):
        notes.append(
            f"the column {name!r} is categorical, with words "
            f"({listing(found.labels[found.words], most=3)}) among its numbers; "
            "name it in continuous to read the words as missing"
        )
    return found
