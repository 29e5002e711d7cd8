"""Filling a table's empty cells, and leaving the rest of it as it was."""

import math
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from ppl_nbe.mixture.exact import ExactMixture
from ppl_nbe.queries.engine import require_possible
from ppl_nbe.tables.encoding import UNOBSERVED, column_arrays, encode, match_columns
from ppl_nbe.tables.labels import as_number
from ppl_nbe.tables.schema import MISSING, Categorical


def impute(engine: ExactMixture, frame: pd.DataFrame) -> pd.DataFrame:
    """A copy of the table, each empty cell holding its mode or mean given the rest of its row."""
    schema = engine.schema
    rows = encode(schema, frame, unknown="missing")
    for codes, coded in zip(rows.codes, schema.categorical, strict=True):
        if MISSING in coded.codes.exact:
            codes[codes == coded.code(MISSING)] = UNOBSERVED
    uncoded, unmeasured = rows.codes == UNOBSERVED, np.isnan(rows.values)
    require_possible(frame.index, engine.fill(rows) > -np.inf)

    columns = list(column_arrays(frame))
    for position, column in match_columns(schema, frame).items():
        variable, rank = schema.variables[position], schema.ranks[position]
        if isinstance(variable, Categorical):
            gaps = _empty(columns[column], np.flatnonzero(uncoded[rank]))
            guesses = guessable_states(variable).to_numpy().take(rows.codes[rank].take(gaps))
        else:
            gaps = _empty(columns[column], np.flatnonzero(unmeasured[rank]))
            guesses = rows.values[rank].take(gaps)
            if is_integer_dtype(columns[column].dtype):
                guesses = guesses.round()
        columns[column] = _with(columns[column], gaps, guesses)
    # A Series keeps pandas from inferring a new type for a column of objects.
    kept = [
        pd.Series(c, frame.index, object, copy=False) if c.dtype == object else c for c in columns
    ]
    filled = pd.DataFrame(dict(enumerate(kept)), frame.index, copy=False)
    filled.columns = frame.columns
    return filled


def guessable_states(variable: Categorical) -> pd.Index:
    """The states by code. `MISSING` is never guessed, so it must not make numbers into objects."""
    if variable.index.dtype != object or MISSING not in variable.codes.exact:
        return variable.index
    return variable.index.where(variable.index != MISSING, variable.states[0]).infer_objects()


def _empty(cells: Any, unobserved: np.ndarray) -> np.ndarray:
    """Those unobserved cells that hold nothing, or a mark such as "?". An unknown value stays."""
    chosen = cells.take(unobserved)
    empty = np.array(pd.isna(chosen))
    if not empty.all():
        positions, labels = pd.factorize(chosen[~empty])
        marks = [(n := as_number(label)) is not None and math.isnan(n) for label in labels]
        marks = [mark or label == MISSING for mark, label in zip(marks, labels, strict=True)]
        empty[~empty] = np.array(marks)[positions]
    return unobserved[empty]


def _with(cells: Any, gaps: np.ndarray, guesses: np.ndarray) -> Any:
    """A copy of a column with its gaps filled: of the same type, if that can hold the guesses."""
    if not len(gaps):
        return cells.copy()
    if isinstance(cells, pd.arrays.SparseArray):  # It takes no assignment.
        return pd.arrays.SparseArray(
            _with(cells.to_dense(), gaps, guesses), fill_value=cells.fill_value
        )
    if isinstance(cells, pd.Categorical):
        cells = cells.add_categories(pd.Index(guesses).unique().difference(cells.categories))
    elif isinstance(cells.dtype, pd.StringDtype) or cells.dtype.kind == "U":
        guesses = guesses.astype(str)
    elif not _holds(cells.dtype, guesses):
        cells = np.asarray(cells, object)
    elif is_integer_dtype(cells.dtype):
        guesses = guesses.astype(cells.dtype.numpy_dtype)
    cells = cells.copy()
    cells[gaps] = guesses
    return cells


def _holds(dtype: Any, guesses: np.ndarray) -> bool:
    """Whether a column's type can store the guesses. Integers that have gaps are nullable."""
    if dtype.kind not in "iuf" or guesses.dtype.kind not in "iuf":
        return bool(dtype.kind == guesses.dtype.kind)
    with np.errstate(invalid="ignore"):
        return dtype.kind == "f" or bool((guesses.astype(dtype.numpy_dtype) == guesses).all())
