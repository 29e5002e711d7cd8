"""Handing a table back with cells filled in or columns added, and all else as it was written."""

from typing import Any

import numpy as np
import pandas as pd

from ppl_nbe.tables.formats.escapes import escaped
from ppl_nbe.tables.labels import as_number
from ppl_nbe.tables.reading import TableFile
from ppl_nbe.tables.writing import Destination, format_of, write_cells, write_table


def write_back(source: TableFile, result: pd.DataFrame, path: Destination) -> None:
    """Write `result`, which is `source.frame` with some cells changed or with more columns.

    A cell that has not changed keeps its spelling, so 007 stays 007. Delimited text keeps its
    separator and decimal mark, and gets no header if it had none.
    """
    if source.cells is None:
        return write_table(result, path)
    cells, width = source.cells(), source.frame.shape[1]
    typed = format_of(path) in ("xlsx", "parquet")
    table = result.set_axis(range(result.shape[1]), axis=1)
    for position, new in list(table.items()):
        if position >= width:
            as_text = source.separator and not typed
            table[position] = _spelled(new, source.decimal, {}) if as_text else new
            continue
        old, written = source.frame.iloc[:, position], cells.iloc[:, position]
        changed = changed_cells(old, new)
        if not source.separator:
            table[position] = np.where(changed, new.astype(object), written)
        elif not typed or written.str.match(r"\s*(0\d|-?\d{16,}$)").any():
            # A new value is spelled as the column already spells it.
            first = old.notna() & ~old.duplicated()
            known = dict(zip(old[first], written[first].str.strip(), strict=True))
            table[position] = written.mask(changed, _spelled(new[changed], source.decimal, known))
    table.columns = [*cells.columns, *result.columns[width:]]
    commas = source.separator == " " or (source.separator == "\t" and str(path).endswith(".csv"))
    write_cells(table, path, header=source.header, separator=None if commas else source.separator)


def changed_cells(old: pd.Series, new: pd.Series) -> pd.Series:
    """Whether each cell of a column has been given a value that it did not have."""
    differs = old.ne(new) if old.dtype == new.dtype else old.astype(object).ne(new.astype(object))
    return new.notna() & (old.isna() | differs.fillna(False))


def _spelled(values: pd.Series, decimal: str, known: dict[Any, str]) -> pd.Series:
    def spell(value: Any) -> str:
        text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
        is_number = as_number(text) is not None
        return known.get(value) or escaped(text.replace(".", decimal) if is_number else text)

    return values.astype(object).map(spell, na_action="ignore")
