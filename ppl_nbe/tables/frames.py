"""A user's table as a DataFrame, its columns as arrays, and which variable each column is."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.errors import InputError
from ppl_nbe.tables.labels import distinct_names
from ppl_nbe.tables.schema import Schema


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame as it is; a 2-D array or a list of rows with its columns numbered from 0."""
    if isinstance(table, pd.DataFrame):
        return table
    if hasattr(table, "tocsr"):
        raise InputError("sparse matrices are not supported: pass a DataFrame or a dense array")
    if hasattr(table, "to_pandas") and hasattr(table, "columns"):  # Polars, Arrow and the like.
        # As floats, long whole numbers beside an empty cell would be rounded.
        return table.to_pandas(**{"integer_object_nulls": True} if hasattr(table, "schema") else {})
    if isinstance(table, np.ndarray) and (np.ma.isMaskedArray(table) or table.dtype.names):
        return pd.DataFrame(table)
    cells = np.asarray(table, dtype=object if isinstance(table, list) else None)
    if cells.ndim != 2:
        raise InputError(
            f"expected a table of rows and columns, not a {cells.ndim}-D {type(table).__name__}. "
            "Reshape your data, or pass a DataFrame"
        )
    frame = pd.DataFrame(cells, copy=False)
    return frame.infer_objects() if cells.dtype == object else frame


def as_fitted_frame(table: Any, columns: pd.Index, estimator: str) -> pd.DataFrame:
    """Like `as_frame`. An array has no names, so it takes those of the columns that were fitted."""
    frame = as_frame(table)
    if hasattr(table, "columns") or not isinstance(frame.columns, pd.RangeIndex):
        return frame
    if frame.shape[1] != len(columns):
        raise InputError(
            f"X has {frame.shape[1]} features, but {estimator} is expecting "
            f"{len(columns)} features as input"
        )
    return frame.set_axis(columns, axis="columns")


def column_arrays(frame: pd.DataFrame) -> list[Any]:
    """The NumPy or pandas array that holds each column, for reading only."""
    first, *others = frame.dtypes.tolist() or [None]
    small = len(frame) < 30_000 and frame.size < 2**22
    if small and _is_plain(first) and all(dtype is first for dtype in others):
        return list(np.asfortranarray(frame.to_numpy()).T)  # Quicker than a Series for each.
    dtypes, series = (first, *others), (column for _, column in frame.items())
    return [x.values if _is_plain(t) else x.array for t, x in zip(dtypes, series, strict=False)]


def _is_plain(dtype: Any) -> bool:
    """Whether a column of this type is a NumPy array and no more."""
    return isinstance(dtype, np.dtype) and dtype.kind not in "mM"


def match_columns(schema: Schema, frame: pd.DataFrame) -> dict[int, int]:
    """For each variable that `frame` has, by its position: the position of its column."""
    names = frame.columns.tolist()
    if tuple(names) == schema.names:
        return {position: position for position in range(len(names))}
    names, exact = distinct_names(names), schema.positions.exact
    columns = {exact[name]: column for column, name in enumerate(names) if name in exact}
    loose: dict[int, int] = {}
    for column, name in enumerate(names):
        found = None if name in schema.ignored else schema.positions.find(name)
        if found is not None and found not in columns and loose.setdefault(found, column) != column:
            raise InputError(f"two columns are named {schema.names[found]!r}")
    return columns | loose
