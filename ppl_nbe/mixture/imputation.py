"""Filling a table's empty cells, and leaving the rest of it as it was."""

import datetime
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_integer_dtype

from ppl_nbe.mixture.answers import NO_EVIDENCE
from ppl_nbe.mixture.engine import CompleteEngine
from ppl_nbe.queries.engine import require_possible
from ppl_nbe.queries.query import Evidence
from ppl_nbe.tables.encoding import UNOBSERVED, Rows, encode, is_gap
from ppl_nbe.tables.frames import column_arrays, match_columns
from ppl_nbe.tables.labels import UNITS
from ppl_nbe.tables.leaf_rows import fill_from_leaves, to_leaves
from ppl_nbe.tables.numeric.cells import BLANK
from ppl_nbe.tables.numeric.grid import Grid
from ppl_nbe.tables.schema import MISSING, Categorical, Continuous, Schema, Variable


def impute(
    engine: CompleteEngine, frame: pd.DataFrame, rng: np.random.Generator | None
) -> pd.DataFrame:
    """A copy of the table, each empty cell holding its mode or mean; or with `rng`, a draw."""
    schema = engine.schema
    rows = encode(schema, frame, unknown="missing")
    for codes, coded in zip(rows.codes, schema.categorical, strict=True):
        if coded.has_missing:
            codes[codes == coded.code(MISSING)] = UNOBSERVED
    for values, measured in zip(rows.values, schema.continuous, strict=True):
        if measured.has_missing:
            values[values == BLANK] = np.nan
    uncoded, unmeasured = rows.codes == UNOBSERVED, np.isnan(rows.values)
    require_possible(frame.index, _fill(engine, rows, rng) > -np.inf)

    matched = match_columns(schema, frame)
    others = set(range(frame.shape[1])) - set(matched.values())
    columns = [c.copy() if i in others else c for i, c in enumerate(column_arrays(frame))]
    for position, column in matched.items():
        variable, rank = schema.variables[position], schema.ranks[position]
        if isinstance(variable, Categorical):
            gaps = _empty(variable, columns[column], np.flatnonzero(uncoded[rank]))
            codes = rows.codes[rank].take(gaps)
            columns[column] = _with_states(columns[column], gaps, variable.guesses, codes)
        else:
            gaps = _empty(variable, columns[column], np.flatnonzero(unmeasured[rank]))
            numbers = variable.grid.recorded(rows.values[rank].take(gaps))
            cells, guesses = _as_written(variable, columns[column], numbers)
            columns[column] = _with(cells, gaps, guesses)
    # A Series keeps pandas from inferring a new type for a column of objects.
    kept = [
        pd.Series(c, frame.index, object, copy=False) if c.dtype == object else c for c in columns
    ]
    filled = pd.DataFrame(dict(enumerate(kept)), frame.index, copy=False)
    filled.columns = frame.columns
    return filled


def _fill(engine: CompleteEngine, rows: Rows, rng: np.random.Generator | None) -> np.ndarray:
    leaves, _ = to_leaves(engine.schema, rows)
    if rng is None:
        return engine.fill(leaves, rows)
    log_likelihoods = engine.draw_gaps(leaves, having_values(engine.schema), rng)
    fill_from_leaves(engine.schema, rows, leaves, {}, rng)
    return log_likelihoods


def having_values(schema: Schema) -> Evidence:
    """Evidence at the leaves that no variable is in the state of being empty."""
    likelihoods = {}
    for position, (variable, size) in enumerate(zip(schema, schema.leaves.sizes, strict=True)):
        if variable.has_missing and size > 1:
            empty = variable.code(MISSING) if isinstance(variable, Categorical) else size - 1
            likelihoods[position] = (np.arange(size) != empty).astype(float)
    return NO_EVIDENCE._replace(likelihoods=likelihoods)


def _as_written(variable: Continuous, cells: Any, numbers: np.ndarray) -> tuple[Any, Any]:
    """A column, and guesses in the form that its other cells have."""
    calendar = variable.calendar
    if not calendar:
        whole = is_integer_dtype(cells.dtype) or (
            variable.grid.is_whole and cells.dtype.kind == "O"
        )
        numbers = replace(variable, grid=Grid(1)).values(numbers.round()) if whole else numbers
        return cells, _with_unit(cells, numbers) if cells.dtype.kind in "OU" else numbers
    known = pd.Series(cells).dropna()
    example = known.iloc[0] if len(known) else None
    if isinstance(example, str):
        return cells, calendar.texts(numbers)
    guesses = pd.Series(calendar.values(numbers))
    if type(example) is datetime.date:
        guesses = guesses.dt.date
    elif cells.dtype.kind in "mM" or isinstance(cells.dtype, pd.PeriodDtype):
        return cells, guesses.astype(cells.dtype).array
    elif example is None:  # A column with no value has no type to keep.
        guesses = guesses.convert_dtypes()
        return guesses.array.take(np.full(len(cells), -1), allow_fill=True), guesses.array
    return cells, guesses.to_numpy(None if guesses.dtype.kind in "if" else object)


def _with_unit(cells: Any, numbers: np.ndarray) -> np.ndarray:
    """Numbers with the currency or percent sign of a column's text, if it has one."""
    units = (re.search(rf"(\d?)\s*([{UNITS}])", x) for x in cells[:1_000] if isinstance(x, str))
    if not (unit := next(filter(None, units), None)):
        return numbers
    form = "{}{:.15g}" + unit[2] if unit[1] else "{}" + unit[2] + "{:.15g}"
    return np.array([form.format("-" * (x < 0), abs(x)) for x in numbers.tolist()], object)


def _empty(variable: Variable, cells: Any, unobserved: np.ndarray) -> np.ndarray:
    """Those unobserved cells that hold nothing, or a mark such as "?". An unknown value stays."""
    plain = isinstance(cells, np.ndarray)  # Taking from one of pandas' arrays is slow.
    empty = pd.isna(cells.take(unobserved)) if plain else np.asarray(cells.isna())[unobserved]
    if empty.all():
        return unobserved
    positions, labels = pd.factorize(cells.take(unobserved[~empty]))
    marks = [label == MISSING or is_gap(variable, label) for label in labels]
    empty[~empty] = np.array(marks)[positions]
    return unobserved[empty]


def _with_states(cells: Any, gaps: np.ndarray, states: np.ndarray, codes: np.ndarray) -> Any:
    """`_with` the states that have these codes. Categories and text are filled by position."""
    if len(gaps) and isinstance(cells, pd.Categorical):
        places = {label: place for place, label in enumerate(cells.categories.tolist())}
        if (found := np.array([places.get(state, -1) for state in states]).take(codes)).min() >= 0:
            filled = cells.codes.copy()
            filled[gaps] = found
            return pd.Categorical.from_codes(filled, dtype=cells.dtype, validate=False)
    elif len(gaps) and isinstance(cells, pd.arrays.ArrowStringArray):
        text, sources = pa.table([cells], ["text"])[0], np.arange(len(cells))
        sources[gaps] = len(cells) + codes.astype(int)
        both = pa.chunked_array([*text.chunks, pa.array(map(str, states), text.type)])
        return pd.array(both.take(sources), cells.dtype)
    return _with(cells, gaps, states.take(codes))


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
