"""From columns of text to numbers, truth values and labels.

Text becomes a number only if that loses nothing which `infer_schema` needs, so a file and a
DataFrame of the same cells give the same variables. Each rule reads a column's distinct labels.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ppl_nbe.errors import InputError, listing
from ppl_nbe.limits import MAX_STATES
from ppl_nbe.runtime.threads import parallel_map
from ppl_nbe.tables.columns.codes import are_abbreviations, are_padded
from ppl_nbe.tables.formats.escapes import unescaped
from ppl_nbe.tables.formats.layout import Grid
from ppl_nbe.tables.formats.notation import rewrite_numbers
from ppl_nbe.tables.formats.options import ReadOptions, option
from ppl_nbe.tables.labels import NO_NUMBER, TRUTH, Label
from ppl_nbe.tables.schema import MISSING

_HEAD = 1_000  # Cells that show whether a column repeats its values.
_NA = pa.scalar("NA")
_NO_NAME = re.compile(r"\W*\d|(true|false|yes|no|[a-z])$", re.IGNORECASE)

States = Mapping[Label, Collection[Label]]
"""The states of a model's categorical variables, by name."""


def typed_frame(
    grid: Grid, names: Sequence[Label], options: ReadOptions, states: States, notes: list[str]
) -> tuple[pd.DataFrame, str]:
    """The table with a type for each column, and the decimal mark of the file."""
    as_printed = options.missing_marks is None and options.decimal != ","

    def split(name: Label, text: pa.ChunkedArray) -> tuple[pa.DictionaryArray, np.ndarray | None]:
        measured = as_printed and name not in states and _measurements(text)
        text, numbers = measured or (text, None)
        return text.dictionary_encode().combine_chunks(), numbers

    parts = parallel_map(lambda pair: split(*pair), zip(names, grid.columns, strict=True))
    marks = ["", *(["?"] if options.missing_marks is None else options.missing_marks)]
    labels = (pc.utf8_trim_whitespace(pc.utf8_rtrim(x.dictionary, "\0")) for x, _ in parts)
    columns = {name: _nulled(x, marks) for name, x in zip(names, labels, strict=True)}
    if options.missing_marks is None:
        for name in _where_na_is_missing(columns, grid.quotes_text, states, notes):
            columns[name] = _nulled(columns[name], ["NA"])
    decimal = rewrite_numbers(columns, grid.separator, options.decimal, notes)
    arrays = {}
    for (name, labels), (column, numbers) in zip(columns.items(), parts, strict=True):
        if numbers is None:
            numbers = _typed(labels, states.get(name, ())).take(column.indices.to_numpy())
        arrays[name] = numbers
    return pd.DataFrame(arrays, copy=False), decimal


def _measurements(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, np.ndarray] | None:
    """For a column of plain decimals that hardly repeat: a few cells that stand for it, and floats.

    Its distinct labels would be as many as its cells, and the rules would take most of the time.
    """
    head = _nulled(text[:_HEAD].combine_chunks(), NO_NUMBER).drop_null()
    with suppress(pa.ArrowInvalid):
        different = len(head.cast(pa.float64()).unique()) == len(head.unique()) > 0.8 * _HEAD
        if not different or are_padded(head.to_pylist()):
            return None
        if pc.match_substring_regex(head[:100], r"\.(\d\d?|\d{4,})$").true_count:  # Not 1.234.
            empty = pc.is_in(text, pa.array(NO_NUMBER, pa.string()))
            marks = text.filter(empty).unique()
            numbers = (pc.if_else(empty, None, text) if len(marks) else text).cast(pa.float64())
            return pa.chunked_array([head[:100], marks]), np.array(numbers)
    return None


def _nulled(labels: pa.Array, marks: Collection[str]) -> pa.Array:
    marked = pc.is_in(labels, pa.array(marks, pa.string()))
    return pc.if_else(marked, None, labels) if marked.true_count else labels


def _where_na_is_missing(
    columns: dict[Label, pa.Array], quotes_text: bool, states: States, notes: list[str]
) -> list[Label]:
    """The columns in which NA marks an empty cell, and is not North America or Namibia."""
    others = {
        name: [x for x in labels[:100].to_pylist() if x is not None and x not in NO_NUMBER]
        for name, labels in columns.items()
        if pc.equal(labels, _NA).true_count and "NA" not in states.get(name, ())
    }
    missing = [name for name, labels in others.items() if quotes_text or _are_no_names(labels)]
    usual, blanks = bool(missing), any(labels.null_count for labels in columns.values())
    for name in [name for name in others if name not in missing]:
        like_na = are_abbreviations(others[name])
        place = f"NA in the column {name!r}, beside {listing(others[name], most=3)},"
        remedy = f"set {option('missing_marks')} to NA if it is missing"
        if (usual or name in states) and not like_na and not columns[name].null_count:
            missing.append(name)
        elif columns[name].null_count or (not usual and (like_na or blanks)):
            notes.append(f"{place} was read as a label; {remedy}")
        else:
            raise InputError(f"{place} could be a label; {remedy}, or to ? if it is a label")
    return missing


def _are_no_names(labels: list[str]) -> bool:
    """Whether most are numbers, dates, answers or single letters, among which NA is no label."""
    return not labels or 2 * sum(bool(_NO_NAME.match(label)) for label in labels) > len(labels)


def _typed(labels: pa.Array, states: Collection[Label]) -> Any:
    """The labels as a pandas array. A model's states, if it has any, say whether they are text."""
    typed, numbers = None, _nulled(labels, NO_NUMBER)
    sample = set(numbers[:MAX_STATES].drop_null().to_pylist())
    with suppress(pa.ArrowInvalid):
        if sample and all(label.lower() in TRUTH for label in sample):
            typed = labels.cast(pa.bool_())
        elif not any(isinstance(state, str) and state != MISSING for state in states):
            # Arrow alone would take 0x1F for an integer.
            whole = pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(numbers, "-"))).as_py()
            typed = numbers.cast(pa.int64() if whole else pa.float64())
            # 1 and 1.0 are one number, but 250.1 and 250.10 may be two codes.
            meanings = {(Decimal(x), "." in x, x[0] == "-") for x in sample}
            if not states and (len(meanings) < len(sample) or are_padded(sample)):
                typed = None
    if typed is None:
        return pd.Series([unescaped(x) if x else np.nan for x in labels.to_pylist()]).array
    # With an empty cell, NumPy would make floats of whole numbers, and round the long ones.
    array = typed.to_numpy(zero_copy_only=False)
    inexact = typed.null_count and (array.dtype == object or (np.abs(array) >= 2**53).any())
    return pd.array(typed.to_pylist()) if inexact else array
