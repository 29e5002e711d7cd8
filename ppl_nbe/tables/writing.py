"""Writing a table so that a spreadsheet shows text as text."""

import re

import pandas as pd
from pandas.api.types import is_numeric_dtype

from ppl_nbe.runtime.files import PathLike, replacing

_FORMULA = re.compile(r"'*(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$)[-+=@\t\r]")


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a CSV file atomically, without the index. Text never becomes a formula."""
    safe = frame.rename(columns=_as_text)
    for position, dtype in enumerate(frame.dtypes):
        if not is_numeric_dtype(dtype):
            safe.isetitem(position, frame.iloc[:, position].astype(object).map(_as_text))
    with replacing(path) as scratch:
        safe.to_csv(scratch, index=False)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
