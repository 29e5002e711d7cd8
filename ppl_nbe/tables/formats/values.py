"""From columns of text to numbers, truth values and labels.

Text becomes a number only if that loses nothing which `infer_schema` needs, so a file and a
DataFrame of the same cells give the same variables. Each rule reads a column's distinct labels.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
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
from ppl_nbe.tables.formats.notation import in_plain_notation
from ppl_nbe.tables.formats.options import ReadOptions, option
from ppl_nbe.tables.labels import NO_NUMBER, TRUTH, Label
from ppl_nbe.tables.schema import MISSING

_NA = pa.scalar("NA")
_is_no_name = re.compile(r"\W*\d|(true|false|yes|no|[a-z])$", re.IGNORECASE).match

States = Mapping[Label, Collection[Label]]
"""The states of a model's categorical variables, by name."""


def typed_frame(
    grid: Grid, names: Sequence[Label], options: ReadOptions, states: States, notes: list[str]
) -> tuple[pd.DataFrame, str]:
    """The table with a type for each column, and the decimal mark of the file."""
    encoded = parallel_map(lambda text: text.dictionary_encode().combine_chunks(), grid.columns)
    marks = ["", *(["?"] if options.missing_marks is None else options.missing_marks)]
    labels = [
        _nulled(pc.utf8_trim_whitespace(pc.utf8_rtrim(column.dictionary, "\0")), marks)
        for column in encoded
    ]
    columns = dict(zip(names, labels, strict=True))
    if options.missing_marks is None:
        for name in _where_na_is_missing(columns, grid.quotes_text, states, notes):
            columns[name] = _nulled(columns[name], ["NA"])
    columns, decimal = in_plain_notation(columns, grid.separator, options.decimal, notes)
    arrays = {
        name: _typed(labels, states.get(name, ())).take(column.indices.to_numpy())
        for (name, labels), column in zip(columns.items(), encoded, strict=True)
    }
    return pd.DataFrame(arrays, copy=False), decimal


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
    missing = [
        name
        for name, labels in others.items()
        if quotes_text or 2 * sum(map(bool, map(_is_no_name, labels))) > len(labels) - (not labels)
    ]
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


def _typed(labels: pa.Array, states: Collection[Label]) -> Any:
    """The labels as a pandas array. A model's states, if it has any, say whether they are text."""
    typed, numbers = None, _nulled(labels, NO_NUMBER)
    if not any(isinstance(state, str) and state != MISSING for state in states):
        typed = _numbers(numbers)
    if typed is not None and not states and (are_padded(numbers) or _merges(numbers, typed)):
        typed = None
    if typed is None and {str(x).lower() for x in labels[:20].drop_null()} <= TRUTH.keys():
        typed = _cast(labels, pa.bool_())
    if typed is None:
        return pd.Series([unescaped(x) if x else np.nan for x in labels.to_pylist()]).array
    # With an empty cell, NumPy would make floats of whole numbers, and round the long ones.
    array = typed.to_numpy(zero_copy_only=False)
    inexact = typed.null_count and (array.dtype == object or (np.abs(array) >= 2**53).any())
    return pd.array(typed.to_pylist()) if inexact else array


def _cast(labels: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        return labels.cast(kind)
    return None


def _numbers(labels: pa.Array) -> pa.Array | None:
    """Integers if all are whole, else floats. Arrow alone would take 0x1F for an integer."""
    whole = pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(labels, "-"))).as_py()
    return _cast(labels, pa.int64() if whole else pa.float64())


def _merges(labels: pa.Array, numbers: pa.Array) -> bool:
    """Whether two spellings would become one number, as 250.1 and 250.10 do; 1 and 1.0 may."""
    if (
        len(labels) > MAX_STATES
        or len(np.unique(numbers.drop_null())) == len(labels) - labels.null_count
    ):
        return False
    pairs = pa.table({"number": numbers, "point": pc.match_substring(labels, ".")})
    return len(pairs.group_by(pairs.column_names).aggregate([])) < len(labels.unique())
